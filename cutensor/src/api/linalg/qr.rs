//! `A = Q R`.

use std::marker::PhantomData;

use cutensor_linalg::Routine;

use super::Route;
use super::context::{Context, Subject};
use super::decompose::decompose;
use super::factors::Factors;
use super::options::{Options, builder};
use super::partition::Partition;
use super::unfolding::{Side, Unfolding};
use crate::api::tensor::Marker;
use crate::lower::operand::{RawTensor, RawView};
use crate::{AsView, IntoModes, Mode, Number, Result, Tensor, TensorDescriptor};

/// Splits `a` into an isometry `q`, with the modes `rows` and then `bond`, and `r`, with `bond` and
/// then the rest.
///
/// `r` is upper triangular, with a real diagonal that is not negative. For an LQ decomposition,
/// name the other modes as the rows.
///
/// For a block-sparse `a`, the bond has a section for each sector. It leaves `q`, which is neutral, and
/// enters `r`.
///
/// ```
/// use cutensor::prelude::*;
///
/// let a = Device::best().from_vec("asb", [2, 1, 1], vec![3.0_f64, -4.0])?;
/// let (q, r) = cutensor::qr(&a, "as", 'k')?; // "ask" and "kb"
/// assert_eq!(q.shape(), [2, 1, 1]);
/// assert!((r.to_scalar()? - 5.0).abs() < 1e-14);
/// # Ok::<(), cutensor::Error>(())
/// ```
///
/// # Errors
///
/// As for [`Qr::run`].
pub fn qr<T: Number, K>(
    a: &impl AsView<T, K>,
    rows: impl IntoModes,
    bond: impl Into<Mode>,
) -> Result<(Tensor<T, K>, Tensor<T, K>)> {
    Qr::new(a, rows, bond).run().map(|factors| (factors.q, factors.r))
}

/// [`qr()`], with options.
#[must_use = "a builder does nothing until `run`"]
pub struct Qr<'a, T, K = TensorDescriptor> {
    raw: RawQr<'a>,
    types: Marker<T, K>,
}

builder!(Qr);

/// The result of [`Qr`].
#[derive(Debug)]
#[non_exhaustive]
pub struct QrFactors<T: Number, K = TensorDescriptor> {
    /// The batch, the rows and the bond.
    pub q: Tensor<T, K>,
    /// The batch, the bond and the columns.
    pub r: Tensor<T, K>,
    /// Where they were computed.
    pub route: Route,
}

impl<'a, T: Number, K> Qr<'a, T, K> {
    /// The modes that are not `rows` are the columns, and `bond` is the new mode.
    pub fn new(a: &'a impl AsView<T, K>, rows: impl IntoModes, bond: impl Into<Mode>) -> Self {
        let (a, rows) = (RawView::whole(a.slot()), rows.to_modes().to_vec());
        Self {
            raw: RawQr { a, rows, bond: bond.into(), options: Options::default() },
            types: PhantomData,
        }
    }

    /// Computes the factors, on the operand's device.
    ///
    /// # Errors
    ///
    /// If a named mode is missing or named twice, the bond is not new, the operand holds a NaN or an
    /// infinity, or the pinned engine cannot do the work.
    pub fn run(&self) -> Result<QrFactors<T, K>> {
        let ([q, r], route) = self.raw.record()?;
        Ok(QrFactors { q: Tensor::new(q), r: Tensor::new(r), route })
    }
}

#[derive(Clone, Debug)]
pub(super) struct RawQr<'a> {
    pub a: RawView<'a>,
    pub rows: Vec<Mode>,
    pub bond: Mode,
    pub options: Options,
}

impl RawQr<'_> {
    pub fn run(&self, subject: Subject<'_>) -> Result<([RawTensor; 2], Route)> {
        let (a, context) = (self.a.slot(), Context { engine: self.options.engine, subject });
        let unfolding =
            Unfolding::new(a, Partition::new(a, &self.options.batch, &self.rows, self.bond)?, 0)?;
        let Factors { task, left, right, route, .. } = decompose(
            unfolding.task(Routine::Qr, usize::MAX),
            unfolding.packed()?.slot(),
            context,
        )?;
        let extents = unfolding.ranks();
        let fold =
            |side, vectors| unfolding.fold(side, self.bond, (&task, vectors), &extents, None);
        Ok(([fold(Side::Rows, left)?, fold(Side::Columns, right)?], route))
    }
}
