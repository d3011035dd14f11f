//! The rules of the decompositions without a tape, for the Python package's torch operators.
//!
//! Each operand is a stack of matrices, whose last two axes are the rows and the columns. Each `magnitude`
//! is the largest cotangent of orthonormal vectors that the backward pass has met, and is updated.

use super::options::{Options, SvdOptions};
use super::recorded::{WholeSvd, pull_qr};
use super::truncated::Truncated;
use super::{Absorb, Eigh, Route, Svd, SvdFactors};
use crate::api::gradient::rules::linalg::{self as rules, Spectral};
use crate::api::tensor::AsView;
use crate::lower::operand::RawView;
use crate::{Error, Mode, Number, Result, Tensor, View};

/// `None` for an output that the loss does not use.
type Cotangent<'a, T> = Option<&'a View<'a, T>>;

/// The result of `svd` as on a tape, and the whole decomposition that its rule needs.
///
/// # Errors
///
/// As for [`Svd::run`], or if there are no values.
pub fn svd_for_gradient<T: Number>(svd: &Svd<'_, T>) -> Result<[SvdFactors<T>; 2]> {
    let WholeSvd { factors, truncated, whole } = svd.raw.whole(&|| svd.raw.a.slot().name())?;
    let ([u, s, vh], _) = whole.ok_or_else(empty)?;
    let all = Truncated { s, route: truncated.route.clone(), ..truncated };
    Ok([SvdFactors::new((factors, truncated)), SvdFactors::new(([u, vh], all))])
}

/// The cotangent of a matrix whose whole SVD is `u`, `s` and `vh`, from those of the truncated one.
///
/// # Errors
///
/// If the shapes do not fit, or the gradient does not exist.
pub fn svd_gradient<T: Number>(
    (u, s, vh): (&View<'_, T>, &View<'_, T::Magnitude>, &View<'_, T>),
    (extent, absorb, normalize): (usize, Option<Absorb>, bool),
    (of_u, of_s, of_vh): (Cotangent<'_, T>, Cotangent<'_, T::Magnitude>, Cotangent<'_, T>),
    magnitude: &mut f64,
) -> Result<Tensor<T>> {
    let (u, vh) = (stack(u, "ik")?, stack(vh, "kj")?);
    let options = SvdOptions { absorb, normalize, ..SvdOptions::default() }.for_rule();
    let spectral = spectral([&vh, &u, &s.raw], options, Some(extent), of_s.map(|it| &it.raw))?;
    let [of_u, of_vh] =
        [(of_u, "ik"), (of_vh, "kj")].map(|(g, last)| g.map(|g| stack(g, last)).transpose());
    let (of_u, of_vh) = (of_u?, of_vh?);
    let cotangents = [of_u.as_ref(), of_s.map(|it| &it.raw), of_vh.as_ref()];
    spectral
        .pull([u.slot(), vh.slot()], cotangents.map(|it| it.map(RawView::slot)), magnitude)
        .map(Tensor::new)
}

/// The values and the vectors of `eigh` as on a tape, and the vectors that its rule needs. Nothing is truncated.
///
/// # Errors
///
/// As for [`Eigh::run`], or if there are no values.
#[allow(clippy::type_complexity, reason = "they are three tensors")]
pub fn eigh_for_gradient<T: Number>(
    eigh: &Eigh<'_, T>,
) -> Result<(Tensor<T::Magnitude>, [Tensor<T>; 2], Route)> {
    let ((vectors, truncated, _), whole) = eigh.raw.whole()?;
    let ([whole, _], _) = whole.ok_or_else(empty)?;
    Ok((Tensor::new(truncated.s), [vectors, whole].map(Tensor::new), truncated.route))
}

/// The cotangent of a Hermitian matrix, from those of its eigenvalues and eigenvectors.
///
/// # Errors
///
/// If the shapes do not fit, or the gradient does not exist.
pub fn eigh_gradient<T: Number>(
    (values, whole): (&View<'_, T::Magnitude>, &View<'_, T>),
    (of_values, of_vectors): (Cotangent<'_, T::Magnitude>, Cotangent<'_, T>),
    magnitude: &mut f64,
) -> Result<Tensor<T>> {
    let (u, of_vectors) = (stack(whole, "ik")?, of_vectors.map(|g| stack(g, "ik")).transpose()?);
    let options = rules::Options { is_hermitian: true, ..rules::Options::default() };
    let spectral = spectral([&u, &u, &values.raw], options, None, of_values.map(|it| &it.raw))?;
    let cotangents =
        [of_vectors.as_ref(), of_values.map(|it| &it.raw)].map(|it| it.map(RawView::slot));
    spectral.pull_hermitian(u.slot(), &['j'.into()], cotangents, magnitude).map(Tensor::new)
}

/// The cotangent of Q R, from those of its factors.
///
/// # Errors
///
/// If the shapes do not fit, or the gradient does not exist.
pub fn qr_gradient<T: Number>(
    [q, r]: [&View<'_, T>; 2],
    [of_q, of_r]: [Cotangent<'_, T>; 2],
    magnitude: &mut f64,
) -> Result<Tensor<T>> {
    let (q, r) = (stack(q, "ik")?, stack(r, "kj")?);
    let (of_q, of_r) =
        (of_q.map(|g| stack(g, "ik")).transpose()?, of_r.map(|g| stack(g, "kj")).transpose()?);
    let options =
        Options { batch: q.slot().modes()[..q.descriptor.rank() - 2].to_vec(), engine: None };
    let cotangents = [&of_q, &of_r].map(|g| g.as_ref().map(RawView::slot));
    pull_qr([q.slot(), r.slot()], cotangents, &options, magnitude).map(Tensor::new)
}

/// `x` with numbers for its batch, and the two `last` modes.
fn stack<'a, T: Number>(x: &View<'a, T>, last: &str) -> Result<RawView<'a>> {
    let batch_rank = x
        .shape()
        .len()
        .checked_sub(2)
        .filter(|_| !x.raw.descriptor.is_empty())
        .ok_or_else(empty)?;
    let modes = (0..batch_rank).map(Mode::from).chain(last.chars().map(Mode::from));
    Ok(x.raw.clone().with_modes(modes.collect()))
}

/// Checks the shapes that no contraction of the rule will.
fn spectral(
    [other, u, s]: [&RawView<'_>; 3],
    options: rules::Options,
    extent: Option<usize>,
    of_values: Option<&RawView<'_>>,
) -> Result<Spectral> {
    let (shape, batch_rank) = (u.descriptor.extents(), u.descriptor.rank() - 2);
    let fits =
        |x: &RawView<'_>, last| *x.descriptor.extents() == [&shape[..batch_rank], &[last]].concat();
    let (all, kept) = (shape[batch_rank + 1], extent.unwrap_or(shape[batch_rank + 1]));
    if !(1..=all).contains(&kept) || !fits(s, all) || of_values.is_some_and(|g| !fits(g, kept)) {
        return Err(Error::Layout {
            detail: format!("the values do not fit vectors of shape {shape:?}"),
        });
    }
    Spectral::new([other.slot(), u.slot(), s.slot()], batch_rank, options, &mut |_| extent)
}

fn empty() -> Error {
    Error::Layout { detail: "an empty matrix has no gradient".to_owned() }
}
