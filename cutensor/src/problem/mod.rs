//! What an engine is asked to compute.

mod convolution;

pub(crate) use convolution::{ConvolutionProblem, MAX_PADDED_EXTENT, Pass, Spatial};
pub(crate) use cutensor_core::{
    A, Axes, Axis, B, C, ContractionProblem, D, ElementType, ElementwiseProblem, Input, Problem,
    ReductionProblem, axes, volume,
};

/// The work of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "as for `Problem`")]
pub(crate) enum Task {
    Single(Problem),
    Convolution(Box<ConvolutionProblem>),
}

impl Task {
    pub fn flops(&self) -> f64 {
        match self {
            Self::Single(problem) => problem.flops(),
            Self::Convolution(problem) => problem.flops(),
        }
    }

    pub fn bytes(&self, with_addend: bool) -> u64 {
        match self {
            Self::Single(problem) => problem.bytes(with_addend),
            Self::Convolution(problem) => problem.bytes(),
        }
    }

    pub fn output(&self) -> ElementType {
        match self {
            Self::Single(problem) => problem.output(),
            Self::Convolution(problem) => problem.element,
        }
    }

    /// The type in `slot`, if that holds an operand of its own and not the output once more.
    pub fn own_element(&self, slot: usize) -> Option<ElementType> {
        match self {
            Self::Single(problem) => {
                problem.elements()[slot].filter(|_| !problem.is_in_place(slot))
            }
            Self::Convolution(problem) => (slot != C).then_some(problem.element),
        }
    }

    /// The extent and the stride of each axis of `slot`.
    pub fn layout(&self, slot: usize) -> Vec<(usize, isize)> {
        match self {
            Self::Single(problem) => {
                problem.axes().map(|axis| (axis.extent, axis.strides[slot])).collect()
            }
            Self::Convolution(problem) => {
                problem.layouts[slot].axes().map(|(_, extent, stride)| (extent, stride)).collect()
            }
        }
    }
}

impl From<Problem> for Task {
    fn from(problem: Problem) -> Self {
        Self::Single(problem)
    }
}
