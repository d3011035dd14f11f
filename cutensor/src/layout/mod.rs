//! The labels, extents and strides of a tensor.

mod descriptor;
mod mode;

pub use descriptor::{MAX_RANK, TensorDescriptor};
pub use mode::{IntoModes, Mode};

pub(crate) use descriptor::{Reach, Strides};
pub(crate) use mode::Modes;
