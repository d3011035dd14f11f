//! What an engine that decomposes on a GPU is asked.

use cutensor_core::ElementType;

use crate::memory::Address;

/// One of LAPACK's routines, for m × n matrices with k the lesser of m and n. Each overwrites them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Routine {
    /// Leaves R with the reflections below it, whose k factors go to `values`, in the element type.
    Reflect,
    /// For m ≥ n. Makes Q of what [`Reflect`](Self::Reflect) left in n columns and in `values`.
    FormQ,
    /// For m = n. Leaves the eigenvectors of the lower triangle, and writes `values`.
    Eigh,
    /// For m ≥ n, as are the next two. Writes `values`, U to `left` and V to `right`.
    PolarSvd,
    /// Writes `values`, U to `left` and Vᴴ to `right`.
    IterativeSvd,
    /// Writes `values`.
    SingularValues,
}

/// A batch of packed column-major matrices, none of whose sizes is 0, and room for their factors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Factorisation {
    pub routine: Routine,
    pub element: ElementType,
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub matrices: Address,
    /// k real numbers for each matrix.
    pub values: Address,
    /// m × k for each.
    pub left: Address,
    /// n × k for each.
    pub right: Address,
}
