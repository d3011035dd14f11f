//! Householder reflections H = I − τ v vᴴ, with a real τ and v₀ = 1.

use cutensor_cpu::{InstructionSet, Vector};

use super::Result;
use super::field::Field;
use super::machine::Machine;
use super::matrix::{Matrix, Mut, Ref};
use super::vectors::{RUN, Simd, axpy, dot, scale, squares, vectorized};
use crate::Method;

/// Finds the reflection that takes `x` to β e₀. Returns τ, and replaces `x` by β and the rest of v.
///
/// Returns `None`, and changes nothing, if `x` is so small that its squares underflow.
pub(super) fn reflector<T: Field>(set: InstructionSet, x: &mut [T]) -> Option<f64> {
    let (head, tail) = x.split_first_mut()?;
    let (first, rest) = (head.square(), squares(set, tail));
    if first + rest < T::TINY {
        return None;
    } else if rest == 0.0 {
        return Some(0.0);
    }
    let (norm, phase) = ((first + rest).sqrt(), head.phase());
    let pivot = norm + first.sqrt();
    *head = T::narrow(-phase * norm);
    scale(T::narrow(phase.conj() / pivot), tail);
    Some(pivot / norm)
}

vectorized! {
    /// Applies the reflection whose v is `stored`, but with a 1 for its first element.
    pub(super) fn reflect<'a, T>(simd: Simd<T>, tau: f64, stored: &'a [T], target: Mut<'a, T>) {
        let tail = match stored.len().div_ceil(simd.width()) {
            1 => return reflect_from_registers::<_, _, 1>(simd, tau, stored, target),
            2 => return reflect_from_registers::<_, _, 2>(simd, tau, stored, target),
            3 => return reflect_from_registers::<_, _, 3>(simd, tau, stored, target),
            4 => return reflect_from_registers::<_, _, 4>(simd, tau, stored, target),
            _ => &stored[1..],
        };
        for index in 0..target.columns {
            let (head, rest) = target.column_mut(index).split_first_mut().expect("v has a first row");
            let along = if tail.len() > RUN { dot(simd.set, tail, rest) } else { simd.dot(tail, rest) };
            let step = T::of(-tau) * (*head + along);
            *head += step;
            simd.axpy(step, tail, rest);
        }
    }
}

/// As [`reflect`], for a v that takes `VECTORS` vectors. Each column is loaded once, and takes no branch.
#[inline(always)]
fn reflect_from_registers<V: Vector, T: Field, const VECTORS: usize>(
    simd: Simd<V, T>,
    tau: f64,
    stored: &[T],
    mut target: Mut<'_, T>,
) {
    let (width, zero) = (simd.width(), simd.splat(0.0));
    let mut v = simd.load_all::<VECTORS>(stored);
    v[0] = simd.load_first(&[T::of(1.0)], v[0]);
    for index in 0..target.columns {
        let column = &mut target.column_mut(index)[..stored.len()];
        let (x, mut sum) = (simd.load_all::<VECTORS>(column), [zero; 2]);
        for at in 0..VECTORS {
            sum = simd.accumulate(sum, v[at], x[at]);
        }
        let step = simd.factor(T::of(-tau) * simd.total(sum));
        for at in 0..VECTORS {
            simd.store_first(simd.mul_add(v[at], step, x[at]), &mut column[at * width..]);
        }
    }
}

/// How many of `count` reflections to apply at once to a target of so many `rows` and `columns`.
pub(super) fn block_size<T: Field>(
    method: Method,
    rows: usize,
    count: usize,
    columns: usize,
) -> usize {
    let (narrow, bytes) = (count.min(columns), rows * columns * size_of::<T>());
    match narrow {
        _ if method == Method::Sturdy || narrow < 16 || bytes <= 24 << 10 => 1,
        ..96 => 16,
        96..768 => 32,
        _ => 64,
    }
}

/// The unitary matrix Q = H₀ H₁ ….
pub(super) struct Reflectors<'a, T> {
    /// Each v but its 1, below the diagonal.
    pub basis: Ref<'a, T>,
    pub taus: &'a [f64],
}

impl<T: Field> Reflectors<'_, T> {
    /// Replaces `target` by Q times it. If `is_diagonal`, it has only zeros off the diagonal, and a
    /// third of the work is saved.
    pub fn apply(
        &self,
        machine: &mut Machine,
        mut target: Mut<'_, T>,
        is_diagonal: bool,
    ) -> Result<()> {
        let count = self.taus.len();
        let size = block_size::<T>(machine.method, target.rows, count, target.columns);
        for start in (0..count).step_by(size).rev() {
            let end = count.min(start + size);
            let block = Reflectors {
                basis: self.basis.part(start.., start..end),
                taus: &self.taus[start..end],
            };
            let first_column = if is_diagonal { start } else { 0 };
            block.apply_at_once(machine, target.part_mut(start.., first_column..), false)?;
        }
        Ok(())
    }

    /// Applies Q or its adjoint in the form I − V T Vᴴ, of Schreiber and Van Loan (1989).
    pub fn apply_at_once(
        &self,
        machine: &mut Machine,
        target: Mut<'_, T>,
        adjoint: bool,
    ) -> Result<()> {
        let set = machine.set;
        if target.columns == 0 || self.taus.iter().all(|&tau| tau == 0.0) {
            return Ok(());
        } else if let [tau] = *self.taus {
            reflect(set, tau, self.basis.column(0), target);
            return Ok(());
        }
        let mut v = Matrix::copy_of(self.basis)?;
        for index in 0..v.columns {
            v.column_mut(index)[..index].fill(T::of(0.0));
            v.column_mut(index)[index] = T::of(1.0);
        }
        let adjoint_v = Matrix::adjoint_of(v.view())?;
        let overlaps = machine.product(adjoint_v.view(), v.view())?;
        let mut t = Matrix::zeros(v.columns, v.columns)?;
        for (index, &tau) in self.taus.iter().enumerate() {
            let [done, mut rest] = t.view_mut().split(index);
            let column = rest.column_mut(0);
            for (earlier, &overlap) in overlaps.column(index)[..index].iter().enumerate() {
                axpy(set, T::of(-tau) * overlap, done.column(earlier), column);
            }
            column[index] = T::of(tau);
        }
        let along = machine.product(adjoint_v.view(), target.view())?;
        let t = if adjoint { Matrix::adjoint_of(t.view())? } else { t };
        let steps = machine.product(t.view(), along.view())?;
        machine.add_product(-1.0, v.view(), steps.view(), target)
    }
}
