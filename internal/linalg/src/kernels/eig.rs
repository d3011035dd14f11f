//! A V = V Λ for any square matrix, through its Schur form Z T Zᴴ, in `Complex64` for every type.
//! See sections 7.4 to 7.6 of Golub and Van Loan, "Matrix Computations".

use std::ops::RangeInclusive;

use num_complex::Complex64;

use super::Result;
use super::field::Field;
use super::machine::Machine;
use super::matrix::{Matrix, Mut, Ref};
use super::reflectors::{Reflectors, reflect, reflector};
use super::vectors::{axpy, scale, squares};

/// The most sweeps for one value. Every tenth has an odd shift, which ends any cycle.
const MAX_SWEEPS: usize = 300;

/// Writes the values by descending modulus, and their unit vectors. Returns whether they converged.
pub(super) fn factorise<T: Field>(
    machine: &mut Machine,
    a: Ref<'_, T>,
    mut v: Mut<'_, T>,
    values: &mut [T],
) -> Result<bool> {
    let (size, mut t, mut largest) = (a.rows, Matrix::zeros(a.rows, a.rows)?, 0.0_f64);
    for index in 0..size {
        for (to, from) in t.column_mut(index).iter_mut().zip(a.column(index)) {
            (*to, largest) = (from.widen(), largest.max(from.widen().l1_norm()));
        }
    }
    let noise = (f64::EPSILON * largest).max(f64::MIN_POSITIVE);
    let mut z = hessenberg(machine, &mut t)?;
    let has_converged = triangularise(&mut t, &mut z, noise / 4.0);

    let mut order = Vec::from_iter(0..size);
    order.sort_by(|&x, &y| t.column(y)[y].square().total_cmp(&t.column(x)[x].square()));
    let mut x = Matrix::zeros(size, size)?;
    for (index, &own) in order.iter().enumerate() {
        let (value, x) = (t.column(own)[own], &mut x.column_mut(index)[..=own]);
        (values[index], x[own]) = (T::narrow(value), Complex64::ONE);
        for row in (0..=own).rev() {
            if row < own {
                let gap = t.column(row)[row] - value;
                x[row] = x[row].over(if gap.l1_norm() < noise { noise.into() } else { gap });
            }
            // The vector of a defective value grows by 1 / ε at each step.
            if x[row].l1_norm() > 1e50 {
                scale(x[row].l1_norm().recip().into(), x);
            }
            axpy(machine.set, -x[row], &t.column(row)[..row], &mut x[..row]);
        }
    }
    let vectors = machine.product(z.view(), x.view())?;
    for index in 0..size {
        let length = squares(machine.set, vectors.column(index)).sqrt();
        let entries = v.column_mut(index).iter_mut().zip(vectors.column(index));
        entries.for_each(|(to, from)| *to = T::narrow(from.unscale(length)));
    }
    Ok(has_converged)
}

/// Replaces `a` by Zᴴ A Z, which has one diagonal below the main one, and returns Z.
fn hessenberg(machine: &mut Machine, a: &mut Matrix<Complex64>) -> Result<Matrix<Complex64>> {
    let (set, size, mut taus) = (machine.set, a.rows, Vec::new());
    for k in 1..size {
        let [mut done, mut rest] = a.view_mut().split(k);
        let x = &mut done.column_mut(k - 1)[k..];
        let tau = reflector(set, x).unwrap_or(0.0);
        reflect(set, tau, x, rest.part_mut(k.., ..));
        let (v, mut image) = ([Complex64::ONE].iter().chain(&x[1..]), vec![Complex64::ZERO; size]);
        v.clone().enumerate().for_each(|(index, &v)| axpy(set, v, rest.column(index), &mut image));
        v.enumerate()
            .for_each(|(index, v)| axpy(set, -tau * v.conj(), &image, rest.column_mut(index)));
        taus.push(tau);
    }
    let mut z = Matrix::identity(size)?;
    Reflectors { basis: a.part(1.., ..), taus: &taus }.apply(
        machine,
        z.part_mut(1.., 1..),
        true,
    )?;
    (2..size).for_each(|row| a.column_mut(row - 2)[row..].fill(Complex64::ZERO));
    Ok(z)
}

/// QR iteration on the Hessenberg matrix `h`. Entries up to `negligible` count as 0.
fn triangularise(h: &mut Matrix<Complex64>, z: &mut Matrix<Complex64>, negligible: f64) -> bool {
    let (mut last, mut sweeps) = (h.rows - 1, 0);
    while last > 0 && sweeps < MAX_SWEEPS {
        let entry = |row: usize, column| h.column(column)[row];
        let falls_apart = |&at: &usize| {
            let beside = entry(at - 1, at - 1).l1_norm() + entry(at, at).l1_norm();
            entry(at, at - 1).l1_norm() <= negligible.max(f64::EPSILON * beside)
        };
        let first = (1..=last).rfind(falls_apart).unwrap_or(0);
        // Wilkinson's shift is the value of the last 2 × 2 block that is nearer to its corner.
        let (corner, below) = (entry(last, last), entry(last, last - 1));
        let (half, product) =
            ((entry(last - 1, last - 1) - corner) / 2.0, below * entry(last - 1, last));
        let root = (half * half + product).sqrt();
        let divisor = if (half.conj() * root).re < 0.0 { half - root } else { half + root };
        let shift = match sweeps % 10 {
            9 => corner + Complex64::cis(sweeps as f64) * 0.75 * below.l1_norm(),
            _ if divisor == Complex64::ZERO => corner,
            _ => corner - product.over(divisor),
        };
        if first > 0 {
            h.column_mut(first - 1)[first] = Complex64::ZERO;
        }
        if first == last {
            (last, sweeps) = (last - 1, 0);
        } else {
            sweep(h, z, first..=last, shift);
            sweeps += 1;
        }
    }
    last == 0
}

/// H − shift = Q R, and then H = R Q + shift, on one diagonal `block`. Both go column by column.
fn sweep(
    h: &mut Matrix<Complex64>,
    z: &mut Matrix<Complex64>,
    block: RangeInclusive<usize>,
    shift: Complex64,
) {
    let (first, last) = (*block.start(), *block.end());
    let rotate = |[c, s]: [Complex64; 2], x, y| (c * x + s * y, c.conj() * y - s.conj() * x);
    block.clone().for_each(|at| h.column_mut(at)[at] -= shift);
    let mut rotations: Vec<[Complex64; 2]> = Vec::with_capacity(last - first);
    for index in first..h.columns {
        let column = h.column_mut(index);
        for (at, &[c, s]) in (first..).zip(&rotations) {
            (column[at], column[at + 1]) = rotate([c.conj(), s.conj()], column[at], column[at + 1]);
        }
        if index < last {
            // The entry below the diagonal is not negligible, so the length is not 0.
            let (x, y) = (column[index], std::mem::take(&mut column[index + 1]));
            let length = (x.square() + y.square()).sqrt();
            column[index] = length.into();
            rotations.push([x.unscale(length), y.unscale(length)]);
        }
    }
    for (at, rotation) in (first..).zip(rotations) {
        for (matrix, rows) in [(&mut *h, at + 2), (&mut *z, usize::MAX)] {
            let [left, right] = matrix.columns_mut([at, at + 1]);
            left.iter_mut()
                .zip(right)
                .take(rows)
                .for_each(|(x, y)| (*x, *y) = rotate(rotation, *x, *y));
        }
    }
    block.for_each(|at| h.column_mut(at)[at] += shift);
}
