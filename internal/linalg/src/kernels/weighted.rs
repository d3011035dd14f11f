//! Least squares with weights that may differ by any factor.
//!
//! The rounding errors of a heavy row can outweigh a light one. So the rows are taken from the heaviest
//! down, and what is left of one that depends on those before it is set to exactly 0. See Hough and
//! Vavasis, "Complete orthogonal decomposition for weighted least squares" (1997).

use bytemuck::cast_slice_mut;
use cutensor_core::ElementType;
use cutensor_cpu::{InstructionSet, thread_count};

use super::field::{Field, with_field};
use super::machine::Machine;
use super::matrix::{Matrix, Mut};
use super::reflectors::{reflect, reflector};
use super::vectors::squares;
use super::{Result, lu};
use crate::Method;

/// Replaces the orthonormal columns U by D² U (Uᴴ D² U)⁻¹, whose adjoint takes b to the x with the least
/// |D (U x − b)|. D is 2 to the minus `exponents`, and the entries of U are accurate to `noise`.
pub fn weighted_dual(
    set: InstructionSet,
    element: ElementType,
    basis: &mut [u8],
    exponents: &[i32],
    noise: f64,
) -> Result<()> {
    let machine = &mut Machine::new(set, thread_count(), Method::Fast);
    with_field!(element, T => dual::<T>(machine, Mut::packed(cast_slice_mut(basis), exponents.len()), exponents, noise))
}

fn dual<T: Field>(
    machine: &mut Machine,
    mut u: Mut<'_, T>,
    exponents: &[i32],
    noise: f64,
) -> Result<()> {
    // The rows that remain have a total square of at least 1, so not all of them are this small.
    let (set, noise) = (machine.set, noise.min(0.1 / (u.rows as f64).sqrt()));
    // Reflected to a staircase and weighted, this has the row space of Uᴴ D², and is well scaled.
    let mut stairs = Matrix::adjoint_of(u.view())?;
    for step in 0..stairs.rows {
        let mut rest = stairs.part_mut(step.., ..);
        let (mut pivot, mut heaviest, mut pivot_length) = (0, f64::NEG_INFINITY, 1.0);
        for (index, &exponent) in exponents.iter().enumerate() {
            let length = squares(set, rest.column(index)).sqrt();
            let weight = length.log2() - f64::from(exponent);
            if length <= noise {
                rest.column_mut(index).fill(T::of(0.0));
            } else if weight > heaviest {
                (pivot, heaviest, pivot_length) = (index, weight, length);
            }
        }
        let mut v = rest.column(pivot).to_vec();
        let tau = reflector(set, &mut v).unwrap_or(0.0);
        reflect(set, tau, &v, rest.view_mut());
        rest.column_mut(pivot)[1..].fill(T::of(0.0));
        for (index, exponent) in exponents.iter().enumerate() {
            // Only a row that is 0 by now can be much heavier than the pivot.
            let weight = 4.0_f64.powi((exponents[pivot] - exponent).min(56)) / pivot_length;
            let entry = &mut rest.column_mut(index)[0];
            *entry = T::narrow(entry.widen() * weight);
        }
    }
    let (mut overlaps, mut pivots) =
        (machine.product(stairs.view(), u.view())?, vec![0; u.columns]);
    lu::factorise(machine, overlaps.view_mut(), &mut pivots)?;
    lu::solve(machine, overlaps.view(), &pivots, stairs.view_mut())?;
    u.copy_adjoint(stairs.view());
    Ok(())
}
