//! What a call costs beside its arithmetic, and whether that grows with the number of shapes in use.
//!
//! `cargo bench -p benches --bench overhead` prints the least time of a call over several rounds.

use std::time::Instant;

use cutensor::prelude::*;
use cutensor::{Result, contract};

const ROUNDS: usize = 30;
const CALLS: usize = 20_000;
/// Each extent is at most this, which gives more shapes than any cycle has.
const LONGEST: usize = 18;

fn main() -> Result<()> {
    let [a, b, mut d] = operands(2)?;
    let plan = Contraction::<f64>::new(&a, &b).plan(&d)?;
    println!("2 x 2 x 2 through a plan   {:6.0} ns", nanoseconds(|_| plan.run(&a, &b, &mut d))?);
    println!("2 x 2 x 2 through contract {:6.0} ns", nanoseconds(|_| contract(&a, &b, &mut d))?);

    // In a random order, every cycle has about the same arithmetic for each call.
    let extents = |index: usize| [0, 1, 2].map(|axis| index / LONGEST.pow(axis) % LONGEST + 1);
    let mut shapes: Vec<_> = (0..LONGEST.pow(3)).map(extents).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut shapes);
    let (few, many) = (cycle(&shapes[..1000])?, cycle(&shapes[..5000])?);
    println!(
        "Cycling through 1,000 shapes {few:4.0} ns, and 5,000 {many:4.0} ns: {:.2}",
        many / few
    );
    Ok(())
}

fn operands(side: usize) -> Result<[Tensor<f64>; 3]> {
    let ones = |modes| Device::cpu().from_vec(modes, [side; 2], vec![1.0; side * side]);
    Ok([ones("mk")?, ones("kn")?, ones("mn")?])
}

/// The time of a product, when each of `shapes` comes in turn. All are views of the same data, so
/// that only the plans take more room in the processor's caches.
fn cycle(shapes: &[[usize; 3]]) -> Result<f64> {
    let [a, b, mut d] = operands(LONGEST)?;
    nanoseconds(|call| {
        let [m, n, k] = shapes[call % shapes.len()];
        let a = a.view().slice('m', ..m)?.slice('k', ..k)?;
        let b = b.view().slice('k', ..k)?.slice('n', ..n)?;
        contract(&a, &b, &mut d.view_mut().slice('m', ..m)?.slice('n', ..n)?)
    })
}

fn nanoseconds(mut call: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    (0..ROUNDS).try_fold(f64::INFINITY, |least, _| {
        let start = Instant::now();
        (0..CALLS).try_for_each(&mut call)?;
        Ok(least.min(1e9 * start.elapsed().as_secs_f64() / CALLS as f64))
    })
}
