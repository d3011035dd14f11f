//! Tensors as vectors, and operators that act on them in place.

mod gate;
mod norm;
mod vector;

pub use gate::{Gate, apply};
pub(crate) use norm::euclidean_norm;
pub use norm::norm;
pub use vector::{axpy, dot, scale};
