//! Linear systems and least squares.

use cutensor::prelude::*;
use cutensor::{Solve, least_squares, solve};
use cutensor_tests::{Outcome, Suite, Target, assert_refused, c64};
use fastrand::Rng;

use super::matrices::*;
use super::{everywhere, for_each_type};

pub fn register(suite: &mut Suite) {
    for_each_type!(suite, "solving::square", (), square);
    for_each_type!(suite, "solving::least_squares", (), shortest_and_nearest);
    everywhere(suite, "solving::by_labels", by_labels);
    suite.on(&[Target::Cpu], "linalg::solving::hard_systems", hard_systems);
}

fn square<T: Scalar>(device: &Device, (): ()) -> Outcome {
    let mut rng = Rng::with_seed(0);
    for size in if device.is_gpu() { vec![5] } else { vec![1, 2, 17, 90] } {
        let (a, x) = (dense::<T>((size, size), &mut rng), dense::<T>((size, 3), &mut rng));
        let b = load::<T>(device, "ir", &a.dot(&x))?;
        let found = read(&solve(&load::<T>(device, "ij", &a)?, &b)?)?;
        assert_near(&a.dot(&found), &a.dot(&x), 100.0 * T::ROUNDING);

        let singular = a.slice(ndarray::s![.., 1..]).dot(&a.slice(ndarray::s![1.., ..]));
        let cause = format!("is singular: its rank is {} of {size}", size - 1);
        assert_refused(solve(&load::<T>(device, "ij", &singular)?, &b), &cause);
    }
    Ok(())
}

fn shortest_and_nearest<T: Scalar>(device: &Device, (): ()) -> Outcome {
    let values = [2.0, 1.0, 0.25];
    for shape in [(8, 3), (3, 7), (6, 6)] {
        // The same seed gives the same vectors, and so the pseudo-inverse.
        let with = |values: &[f64]| with_values::<T>(shape, values, &mut Rng::with_seed(1));
        let b = dense::<T>((shape.0, 2), &mut Rng::with_seed(2));
        let (of_a, of_b) = (load::<T>(device, "ij", &with(&values))?, load::<T>(device, "ir", &b)?);
        let expected = adjoint(&with(&values.map(f64::recip))).dot(&b);
        assert_near(&read(&least_squares(&of_a, &of_b)?)?, &expected, 200.0 * T::ROUNDING);

        let cut = Solve::new(&of_a, &of_b).least_squares().relative_cutoff(0.2).run()?;
        assert_eq!(cut.rank, 2);
        assert_near(&read(&cut.x)?, &adjoint(&with(&[0.5, 1.0, 0.0])).dot(&b), 200.0 * T::ROUNDING);
    }
    Ok(())
}

fn by_labels(device: &Device) -> Outcome {
    let mut rng = Rng::with_seed(0);
    let a = random(device, "pizjq", &[3, 2, 2, 3, 2], &mut rng)?;
    let b = random(device, "jrzi", &[3, 4, 2, 2], &mut rng)?;
    let solution = Solve::new(&a, &b).batch("z").run()?;
    assert_eq!((labels(&solution.x).as_str(), solution.rank), ("zpqr", 6));
    Ok(assert_same(&Contraction::new(&a, &solution.x).to_tensor("jrzi")?, &b)?)
}

fn hard_systems(device: &Device) -> Outcome {
    // Wilkinson's matrix is well conditioned, but its entries double at each step of LU.
    let growing = Matrix::from_shape_fn((80, 80), |(i, j)| match (i == j || j == 79, i > j) {
        (true, _) => c64(1.0, 0.0),
        (_, is_below) => c64(-f64::from(is_below), 0.0),
    });
    let x = dense::<f64>((80, 1), &mut Rng::with_seed(0));
    for factor in [1.0, 1e300, 1e-305] {
        let [a, b] = [("ij", growing.clone()), ("ir", growing.dot(&x))]
            .map(|(modes, m)| load::<f64>(device, modes, &(m * factor)));
        assert_near(&read(&solve(&a?, &b?)?)?, &x, 1e-12);
    }
    let [tiny, huge] = [("ij", 1e-300), ("ir", 1e300)]
        .map(|(modes, entry)| device.from_vec(modes, [1, 1], vec![entry]));
    assert_refused(solve(&tiny?, &huge?), "the solution is too large");
    Ok(())
}
