//! The public operations and their builders.

mod contraction;
mod convolution;
mod elementwise;
mod gemm;
mod permutation;
mod reduction;
mod shared;
mod tensordot;
mod term;

pub use contraction::{Contraction, Plan, contract};
pub use convolution::{Convolution, ConvolutionPlan, convolve};
pub use elementwise::{Elementwise, ElementwisePlan, elementwise};
pub use gemm::gemm;
pub use permutation::{Permutation, PermutationPlan, permute};
pub use reduction::{Reduction, ReductionPlan, reduce};
pub use tensordot::tensordot;
pub use term::Term;

pub(crate) use shared::engine_options;
