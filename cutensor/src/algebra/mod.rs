//! Tensors as vectors, and operators that act on them in place.

mod norm;
mod vector;

pub use norm::norm;
pub use vector::{axpy, dot, scale};
