//! The CPU's further methods, which are reached only when the first goes wrong.

use cutensor::{Complex64, Qr};
use cutensor_linalg::{Job, Kind, Method, Shape};
use cutensor_tests::{Suite, Target};
use fastrand::Rng;

use super::matrices::*;

pub fn register(suite: &mut Suite) {
    // faer's blocked reflections lose accuracy on most large constant matrices.
    suite.on(&[Target::Cpu], "linalg::sturdy::the_probe_asks_for_it", |device| {
        let mut was_redone = false;
        for shape in [(140, 140), (199, 199), (297, 108), (212, 137)] {
            let a = Matrix::from_elem(shape, 0.3.into());
            let factors = Qr::new(&load::<f64>(device, "ij", &a)?, "i", 'k').run()?;
            assert_near(&read(&factors.q)?.dot(&read(&factors.r)?), &a, 3e-14);
            assert_isometry(&read(&factors.q)?, 3e-14);
            was_redone |= factors.route.redone;
        }
        assert!(was_redone);
        Ok(())
    });
    suite.on(&[Target::Cpu], "linalg::sturdy::the_last_resort", |_| {
        let mut rng = Rng::with_seed(0);
        notorious().iter().for_each(|a| check::<f64>(Kind::Svd, a));
        for family in Family::ALL {
            for kind in [Kind::Qr, Kind::Svd] {
                check::<f32>(kind, &family.matrix::<f32>((90, 41), &mut rng));
                check::<Complex64>(kind, &family.matrix::<Complex64>((50, 41), &mut rng));
            }
            check::<f32>(Kind::Eigh, &family.hermitian::<f32>(41, &mut rng));
            check::<Complex64>(Kind::Eigh, &family.hermitian::<Complex64>(41, &mut rng));
        }
        Ok(())
    });
}

fn check<T: Scalar>(kind: Kind, a: &Matrix) {
    let (rows, columns) = a.dim();
    let matrices: Vec<T> = a.t().iter().map(|&entry| T::narrow(entry)).collect();
    let mut left = vec![T::default(); rows * columns];
    let mut right = vec![T::default(); if kind == Kind::Eigh { 0 } else { columns * columns }];
    let mut values = vec![0.0; if kind == Kind::Qr { 0 } else { columns }];
    let job = Job {
        kind,
        first: Method::Sturdy,
        shape: Shape { batch: 1, rows, columns, kept: columns },
        matrices: &matrices,
        left: &mut left,
        values: &mut values,
        right: &mut right,
    };
    assert_eq!((T::routines().factorise)(job, 1), Ok(Method::Sturdy));

    let unpacked = |entries: &[T], rows| {
        Matrix::from_shape_fn((rows, columns), |(i, j)| entries[i + rows * j].to_c64())
    };
    let left = unpacked(&left, rows);
    let product = match kind {
        Kind::Qr => left.dot(&unpacked(&right, columns)),
        Kind::Eigh => scaled(&left, &values).dot(&adjoint(&left)),
        _ => scaled(&left, &values).dot(&adjoint(&unpacked(&right, columns))),
    };
    assert_near(&product, a, 100.0 * T::ROUNDING);
    assert_isometry(&left, 100.0 * T::ROUNDING);
}
