//! Everyday algebra: new tensors, allocated results, vectors and terms of every kind.

mod making;
mod results;
mod terms;
mod vectors;

use cutensor_tests::Suite;

pub fn register(suite: &mut Suite) {
    making::register(suite);
    results::register(suite);
    terms::register(suite);
    vectors::register(suite);
}
