//! The fast truncated SVDs keep their promises, and state their error.

use cutensor::prelude::*;
use cutensor::{Complex64, Svd, SvdMethod};
use cutensor_tests::{Outcome, Suite, Target, c64};
use fastrand::Rng;

use super::for_each_type;
use super::matrices::*;

pub fn register(suite: &mut Suite) {
    for method in [SvdMethod::Gram, SvdMethod::Randomized] {
        for_each_type!(suite, format!("low_rank::{method:?}"), method, states_its_error);
        suite.on(
            &[Target::Cpu],
            &format!("linalg::low_rank::{method:?}::any_scale"),
            move |device| any_scale(device, method),
        );
    }
    suite.on(&[Target::Cpu], "linalg::low_rank::power_iterations", power_iterations);
}

fn states_its_error<T: Scalar>(device: &Device, method: SvdMethod) -> Outcome {
    let mut rng = Rng::with_seed(0);
    let (families, shape, kept) = match device.is_gpu() {
        true => (&[Family::Graded][..], (14, 17), 3),
        false => (&Family::ALL[..], (60, 75), 15),
    };
    for &family in families {
        let a = family.matrix::<T>(shape, &mut rng);
        let tensor = load::<T>(device, "ij", &a)?;
        let svd = Svd::new(&tensor, "i", 'k').max_extent(kept);
        let (best, fast) = (svd.values()?.discarded_weight.sqrt(), svd.method(method));
        let factors = fast.run()?;
        let (u, s, vh) = (read(&factors.u)?, read_values(&factors.s)?, read(&factors.vh)?);
        assert_isometry(&u, 50.0 * T::ROUNDING);
        assert_isometry(&adjoint(&vh), 50.0 * T::ROUNDING);
        assert_values(&read_values(&fast.values()?.s)?, &s, 50.0 * T::ROUNDING * length(&a));

        let error = length(&(scaled(&u, &s).dot(&vh) - &a)) / length(&a);
        assert_values(&[factors.discarded_weight.sqrt()], &[error], 50.0 * T::ROUNDING);
        let limit = match method {
            SvdMethod::Gram => best + 2.0 * T::ROUNDING.sqrt(),
            _ => 1.05 * best + 50.0 * T::ROUNDING,
        };
        assert!(
            s.len() == kept && error <= limit,
            "{family:?}: {error:e} where {best:e} is the least"
        );
    }
    Ok(())
}

/// The Gram matrix of these would overflow or vanish. The signs are those of the full method.
fn any_scale(device: &Device, method: SvdMethod) -> Outcome {
    let a = with_values::<Complex64>((30, 20), &[3.0, 2.0, 1.0], &mut Rng::with_seed(0));
    let expected = Svd::new(&load::<Complex64>(device, "ij", &a)?, "i", 'k').max_extent(2).run()?;
    for factor in [1e300, 1e-300] {
        let tensor = load::<Complex64>(device, "ij", &(&a * c64(factor, 0.0)))?;
        let factors = Svd::new(&tensor, "i", 'k').max_extent(2).method(method).run()?;
        assert_values(&factors.s.to_vec()?, &[3.0 * factor, 2.0 * factor], 1e-13 * factor);
        assert_values(&[factors.discarded_weight], &[1.0 / 14.0], 1e-14);
        assert_same(&factors.u, &expected.u)?;
        assert_same(&factors.vh, &expected.vh)?;
    }
    let zeros = device.zeros::<f64>("ij", [30, 20])?;
    let factors = Svd::new(&zeros, "i", 'k').max_extent(2).method(method).run()?;
    assert_eq!((factors.s.to_vec()?, factors.discarded_weight), (vec![0.0; 2], 0.0));
    Ok(())
}

fn power_iterations(device: &Device) -> Outcome {
    let a = load::<f64>(device, "ij", &dense::<f64>((50, 50), &mut Rng::with_seed(0)))?;
    let svd = Svd::new(&a, "i", 'k').max_extent(10);
    let lost = |count| {
        svd.clone()
            .method(SvdMethod::Randomized)
            .power_iterations(count)
            .run()
            .map(|f| f.discarded_weight)
    };
    assert!(lost(0)? > lost(1)? && lost(1)? > lost(4)?);
    assert_values(&[lost(40)?], &[svd.run()?.discarded_weight], 1e-12);
    Ok(())
}
