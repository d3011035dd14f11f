//! The rule of A = Q R.
//!
//! Let E pick the first columns of R, so that R₁ = R Eᴴ is square and triangular. Let N = Qᴴ ΔQ − ΔR Rᴴ,
//! and let L be the lower triangle of N − Nᴴ, with half its diagonal. Then
//!
//! ```text
//! ΔA = Q ΔR + (Q L + ΔQ − Q Qᴴ ΔQ) R₁⁻ᴴ E
//! ```
//!
//! L is 0 if the loss is unchanged by Q → Q W, R → Wᴴ R. Unless A is tall, R₁ may then be singular.

use super::bond::{Bond, upload};
use super::solve::Solver;
use super::{Algebra, Matrix, Rounding, add, adjoint, largest_entry, no_gradient};
use crate::api::gradient::rules::algebra::unused;
use crate::lower::operand::{RawTensor, Slot};
use crate::{Complex64, Result};

/// The cotangent of A, with the batch, the rows and the columns. A is not empty, and `magnitude` is as for
/// a tape's backward pass.
pub(crate) fn pull(
    [q, r]: [Slot<'_>; 2],
    [of_q, of_r]: [Option<Slot<'_>>; 2],
    batch_rank: usize,
    solve: Solver<'_>,
    magnitude: &mut f64,
) -> Result<RawTensor> {
    let (space, bond) = (Bond::of(q, batch_rank)?, r.modes()[batch_rank]);
    let other = unused(&[q, r]).next().expect("tensors have finitely many modes");
    let (inward, outward) = (space.modes(&[other, bond]), space.modes(&[bond, other]));
    let download = |matrix: Option<Result<RawTensor>>| {
        space.download(&space, matrix.transpose()?.as_ref().map(RawTensor::slot))
    };
    let left = q.renamed(bond, other);
    let projections = download(of_q.map(|g| left.adjoint_times(&g, &inward)))?;
    let products = download(of_r.map(|g| g.times_adjoint(&r.renamed(bond, other), &outward)))?;
    let triangles = if r.blocks.is_none() && r.descriptor.len() == space.square_len() {
        space.download(&space, Some(r))?
    } else {
        let picker = first_columns(r, &space, |_| true)?;
        download(Some(r.times_adjoint(&picker.renamed(bond, other), &outward)))?
    };

    let (rounding, lengths) = (Rounding::of(q.element), space.lengths(q, bond)?);
    let (mut rotations, mut divisors, mut is_invertible) = (Vec::new(), Vec::new(), Vec::new());
    for (sector, (projection, triangle)) in projections.iter().zip(&triangles).enumerate() {
        let (side, size) =
            (triangle.nrows(), largest_entry(projection).max(largest_entry(&products[sector])));
        *magnitude = magnitude.max(size);
        let n = |i, j| projection[(i, j)] - products[sector][(i, j)];
        let lower = Matrix::from_shape_fn((side, side), |(i, j)| match i.cmp(&j) {
            std::cmp::Ordering::Less => Complex64::ZERO,
            std::cmp::Ordering::Equal => Complex64::I * n(i, i).im,
            std::cmp::Ordering::Greater => n(i, j) - n(j, i).conj(),
        });
        let is_lost = |j: usize| {
            triangle[(j, j)].norm() <= rounding.of_value(largest_entry(triangle.column(j)))
        };
        let is_singular = (0..side).any(is_lost);
        let is_tall = lengths[sector] > side && of_q.is_some();
        if is_singular
            && (is_tall || largest_entry(&lower) > rounding.of_cotangent(size, *magnitude))
        {
            return no_gradient(
                "the columns of a QR decomposition depend on one another, so some of Q is arbitrary; \
                 an SVD with a `relative_cutoff` leaves that part out",
            );
        }
        rotations.push(lower - projection);
        divisors.push(if is_singular { Matrix::eye(side) } else { adjoint(triangle) });
        is_invertible.push(!is_singular);
    }

    let modes = [&q.modes()[..q.modes().len() - 1], &r.modes()[batch_rank + 1..]].concat();
    let mut y = left.product(&space.upload(&space, [other, bond], &rotations)?, q.modes())?;
    if let Some(g) = of_q {
        y = add(y, 1.0, &g)?;
    }
    let picker = first_columns(r, &space, |sector| is_invertible[sector])?;
    let divisor = space.upload(&space, [other, bond], &divisors)?;
    let inverse = solve(divisor.slot(), picker.renamed(bond, other).slot())?;
    let gradient = y.product(&inverse, &modes)?;
    match of_r {
        Some(g) => add(gradient, 1.0, &q.product(&g, &modes)?),
        None => Ok(gradient),
    }
}

/// E in each sector that `is_picked` and 0 in the others, with the layout of `r`. The columns of a
/// block-sparse sector are in the order of its blocks.
fn first_columns(
    r: Slot<'_>,
    space: &Bond,
    is_picked: impl Fn(usize) -> bool,
) -> Result<RawTensor> {
    let (len, sectors) = (r.descriptor.len(), space.extents.len());
    let pieces = match r.blocks.map(|blocks| &blocks.layout) {
        Some(it) => {
            Vec::from_iter(it.filled().map(|at| (it.coordinates(at)[0] as usize, it.range(at))))
        }
        None => Vec::from_iter(
            (0..sectors).map(|at| (at, len / sectors * at..len / sectors * (at + 1))),
        ),
    };
    let (mut numbers, mut passed) = (vec![Complex64::ZERO; len], vec![0; sectors]);
    for (sector, range) in pieces.into_iter().filter(|piece| is_picked(piece.0)) {
        let (rows, first) = (space.extents[sector], passed[sector]);
        let columns = range.len() / rows;
        for row in first..rows.min(first + columns) {
            numbers[range.start + row * columns + row - first] = Complex64::ONE;
        }
        passed[sector] += columns;
    }
    Ok(upload(numbers, &r.descriptor.packed()?, r.element, r.place.device)?.with_blocks_of(r))
}
