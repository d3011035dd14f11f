//! `A = U S Vᴴ`, truncated on request.

use std::marker::PhantomData;

use super::Route;
use super::options::{builder, svd_options};
use super::truncated::{RawSvd, Truncated};
use crate::api::tensor::Marker;
use crate::lower::operand::{RawTensor, RawView};
use crate::{AsView, IntoModes, Mode, Number, Result, Tensor, TensorDescriptor};

/// The thin singular value decomposition of `a`, as a matrix from the other modes to `rows`.
///
/// For a block-sparse `a`, the bond has a section for each sector that keeps a value. It leaves `u`, which
/// is neutral, and enters `vh`.
///
/// ```
/// use cutensor::prelude::*;
///
/// let a = Device::best().from_vec("ij", [2, 2], vec![0.0_f64, 2.0, -3.0, 0.0])?;
/// let f = cutensor::svd(&a, "i", 'k')?; // u is "ik", s is "k" and vh is "kj"
/// let values = f.s.to_vec()?;
/// assert!((values[0] - 3.0).abs() < 1e-14 && (values[1] - 2.0).abs() < 1e-14);
/// # Ok::<(), cutensor::Error>(())
/// ```
///
/// # Errors
///
/// As for [`Svd::run`].
pub fn svd<T: Number, K>(
    a: &impl AsView<T, K>,
    rows: impl IntoModes,
    bond: impl Into<Mode>,
) -> Result<SvdFactors<T, K>> {
    Svd::new(a, rows, bond).run()
}

/// The `s` of [`svd()`] alone, which takes less time.
///
/// # Errors
///
/// As for [`Svd::run`].
#[doc(alias = "svdvals")]
pub fn singular_values<T: Number, K>(
    a: &impl AsView<T, K>,
    rows: impl IntoModes,
    bond: impl Into<Mode>,
) -> Result<Tensor<T::Magnitude>> {
    Svd::new(a, rows, bond).values().map(|spectrum| spectrum.s)
}

/// [`svd()`], with truncation and other options.
///
/// A value is dropped if any rule drops it. In a batch, every matrix keeps as many values as the one
/// that keeps most. The sectors of a block-sparse tensor are truncated as one list of values, so the
/// result is the best of its size.
///
/// ```
/// use cutensor::prelude::*;
/// use cutensor::{Absorb, Svd};
///
/// let theta = Device::best().from_vec("st", [2, 2], vec![0.8_f64, 0.0, 0.0, 0.6])?;
/// let f = Svd::new(&theta, "s", 'k').max_extent(1).absorb(Absorb::Right).run()?;
/// assert_eq!(f.u.shape(), [2, 1]);
/// assert!((f.discarded_weight - 0.36).abs() < 1e-14);
/// # Ok::<(), cutensor::Error>(())
/// ```
#[must_use = "a builder does nothing until `run` or `values`"]
pub struct Svd<'a, T, K = TensorDescriptor> {
    pub(super) raw: RawSvd<'a>,
    types: Marker<T, K>,
}

builder!(Svd);

/// The result of [`Svd`] and of [`GateSplit`](crate::GateSplit).
#[derive(Debug)]
#[non_exhaustive]
pub struct SvdFactors<T: Number, K = TensorDescriptor> {
    /// The batch, the rows and the bond.
    pub u: Tensor<T, K>,
    /// The batch and the bond, along which the values descend. For blocks, they do so in each section.
    pub s: Tensor<T::Magnitude>,
    /// The batch, the bond and the columns.
    pub vh: Tensor<T, K>,
    /// `|A − U S Vᴴ|² / |A|²` before any normalising. In a batch it is the largest.
    pub discarded_weight: f64,
    /// Whether the extents left no choice but to cut where `keep_degenerate` would not.
    pub splits_multiplet: bool,
    /// Where they were computed.
    pub route: Route,
}

/// The result of [`Svd::values`]. Its fields are those of [`SvdFactors`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Spectrum<T: Number> {
    /// The singular values.
    pub s: Tensor<T::Magnitude>,
    /// The share of the squared norm that they leave out.
    pub discarded_weight: f64,
    /// Whether the extents left no choice but to cut where `keep_degenerate` would not.
    pub splits_multiplet: bool,
    /// Where they were computed.
    pub route: Route,
}

impl<'a, T: Number, K> Svd<'a, T, K> {
    /// The modes that are not `rows` are the columns, and `bond` is the new mode.
    pub fn new(a: &'a impl AsView<T, K>, rows: impl IntoModes, bond: impl Into<Mode>) -> Self {
        let (a, rows, (options, svd)) =
            (RawView::whole(a.slot()), rows.to_modes().to_vec(), Default::default());
        Self {
            raw: RawSvd { a, rows, bond: bond.into(), options, svd, start: None },
            types: PhantomData,
        }
    }

    svd_options!();

    /// Has [`SvdMethod::Randomized`](crate::SvdMethod::Randomized) start from the `u` or the `vh` of a similar
    /// tensor, as from the last sweep. It has the same bond, of any extent, and may have absorbed the values.
    ///
    /// Its vectors replace as many of the random ones, so fewer `power_iterations` are needed, and often none.
    pub fn start_from(mut self, earlier: &'a impl AsView<T, K>) -> Self {
        self.raw.start = Some(RawView::whole(earlier.slot()));
        self
    }

    /// Computes the factors, on the operand's device.
    ///
    /// # Errors
    ///
    /// If a named mode is missing or named twice, the bond is not new, the options contradict each
    /// other, the operand holds a NaN or an infinity, or the pinned engine cannot do the work.
    pub fn run(&self) -> Result<SvdFactors<T, K>> {
        self.raw.record(&|| self.raw.a.slot().name()).map(SvdFactors::new)
    }

    /// Computes the values alone.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn values(&self) -> Result<Spectrum<T>> {
        let Truncated { s, discarded_weight, splits_multiplet, route } =
            self.raw.record_values()?;
        Ok(Spectrum { s: Tensor::new(s), discarded_weight, splits_multiplet, route })
    }
}

impl<T: Number, K> SvdFactors<T, K> {
    pub(super) fn new(([u, vh], truncated): ([RawTensor; 2], Truncated)) -> Self {
        let Truncated { s, discarded_weight, splits_multiplet, route } = truncated;
        let (u, s, vh) = (Tensor::new(u), Tensor::new(s), Tensor::new(vh));
        Self { u, s, vh, discarded_weight, splits_multiplet, route }
    }
}
