//! The vocabulary that the `cutensor` crate shares with its CPU kernels: element types, operators,
//! axes and problems. What `cutensor` does not export may change with any release.

pub mod axes;
mod element;
mod operator;
mod precision;
mod problem;

pub use axes::{A, Axes, Axis, B, C, D, volume};
pub use element::ElementType;
pub use operator::{Binary, Reduce, Unary};
pub use precision::Precision;
pub use problem::{ContractionProblem, ElementwiseProblem, Input, Problem, ReductionProblem};
