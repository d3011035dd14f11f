//! `dot`, `norm`, `axpy` and `scale`.

use cutensor::prelude::*;
use cutensor::{Complex32, Complex64, axpy, bf16, dot, f16, norm, scale};
use cutensor_tests::{
    Layout, Number, Outcome, Sample, Suite, Target, assert_close, assert_refused, c64,
    for_each_type, random_extents, reference, shuffled,
};
use fastrand::Rng;

pub fn register(suite: &mut Suite) {
    let types = for_each_type!(random as fn(&Device, u64) -> Outcome);
    for (seed, (name, test)) in suite.sample((0..36).zip(types.into_iter().cycle())) {
        let name = format!("algebra::vectors::random::{name}::{seed}");
        suite.everywhere(&name, move |device| test(device, seed));
    }
    suite.everywhere("algebra::vectors::norms_at_every_scale", norms_at_every_scale);
    suite.everywhere("algebra::vectors::norms_of_odd_things", norms_of_odd_things);
    suite.on(&[Target::Cpu], "algebra::vectors::scaled_in_blocks", scaled_in_blocks);
    suite.everywhere("algebra::vectors::refusals", refusals);
}

fn random<T: Number<Scalar: Number>>(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let labels = &"abcd"[..rng.usize(..=4)];
    let extents = random_extents(labels, 3000, rng);
    let x = Sample::any_input::<T>(labels, &extents, rng);
    let y = Sample::new::<T>(&shuffled(labels, rng), &extents, Layout::any(rng), rng);
    let (loaded_x, mut loaded_y) = (x.load::<T>(device), y.load::<T>(device));

    let (mut overlap, mut squares) = (Complex64::ZERO, 0.0);
    reference::for_each_index(&[&x, &y], |at| {
        overlap += x.read(at[0]).conj() * y.read(at[1]);
        squares += x.read(at[0]).norm_sqr();
    });
    assert_eq!(dot(&loaded_x.view(), &loaded_y.view())?.to_c64(), overlap, "{x:?} {y:?}");
    let length: f64 = norm(&loaded_x.view())?.into();
    assert_close(&[length.into()], &[squares.sqrt().into()], T::Scalar::TOLERANCE, &x);

    let (alpha, beta) = (T::random_scalar(rng), T::random_scalar(rng));
    axpy(T::scalar(alpha), &loaded_x.view(), &mut loaded_y.view_mut())?;
    scale(T::scalar(beta), &mut loaded_y.view_mut())?;
    let expected = reference::map(&[&x, &y], |at| beta * (alpha * at[0] + at[1]), &y);
    assert_close(&loaded_y.read_back()?, &expected, 0.0, &(&x, &y));
    Ok(())
}

fn norms_at_every_scale(device: &Device) -> Outcome {
    fn check<T: Number>(device: &Device, exponents: &[i32]) -> Outcome {
        for &exponent in exponents {
            let unit = 2.0_f64.powi(exponent / 2) * 2.0_f64.powi(exponent - exponent / 2);
            let second = if T::COMPLEX { c64(0.0, -4.0) } else { c64(-4.0, 0.0) };
            let values = [c64(3.0, 0.0), Complex64::ZERO, second].map(|it| T::narrow(it * unit));
            let length: f64 = norm(&device.from_vec("i", [3], values.to_vec())?)?.into();
            assert!((length / unit - 5.0).abs() < 1e-6, "{}: {length:e} at 2^{exponent}", T::NAME);
        }
        Ok(())
    }
    let single = [-126, -80, -74, -64, -52, 0, 61, 62, 64, 125];
    let double = [-1074, -1022, -540, -537, -512, -486, 0, 509, 510, 512, 1021];
    check::<f16>(device, &[-14, 0, 13])?;
    check::<bf16>(device, &single)?;
    check::<f32>(device, &single)?;
    check::<f32>(device, &[-149])?;
    check::<Complex32>(device, &single)?;
    check::<f64>(device, &double)?;
    check::<Complex64>(device, &double)
}

fn norms_of_odd_things(device: &Device) -> Outcome {
    let of = |values: &[Complex64]| norm(&device.from_vec("i", [values.len()], values.to_vec())?);
    assert_eq!(of(&[])?, 0.0);
    assert_eq!(of(&[Complex64::ZERO; 3])?, 0.0);
    assert_eq!(of(&[Complex64::ONE, f64::INFINITY.into()])?, f64::INFINITY);
    assert_eq!(of(&[f64::MAX.into(); 2])?, f64::INFINITY);
    assert!(of(&[f64::INFINITY.into(), c64(0.0, f64::NAN)])?.is_nan());

    // As in every operation, a repeated mode stands for the diagonal.
    let unit = 2.0_f32.powi(100);
    let matrix =
        device.from_vec("ii", [2, 2], [3.0, 9.0, 9.0, 4.0].map(|it| it * unit).to_vec())?;
    assert_eq!(norm(&matrix)?, 5.0 * unit);

    let widest: Vec<_> = (0..cutensor::MAX_RANK).collect();
    assert_eq!(norm(&device.from_vec(&widest, [1; 64], vec![c64(3.0, 4.0)])?)?, 5.0);
    Ok(())
}

fn scaled_in_blocks(device: &Device) -> Outcome {
    let unit = 2.0_f32.powi(-100);
    let x = device.from_fn("ij", [1100, 1200], |at| if at[0] == at[1] { unit } else { 0.0 })?;
    let view = x.view().reverse('i')?.slice('j', 11..)?;
    assert_eq!(norm(&view)?, 33.0 * unit);
    Ok(())
}

fn refusals(device: &Device) -> Outcome {
    let x = device.from_vec("i", [2], vec![1.0, 2.0])?;
    let mut y = device.from_vec("ij", [2, 1], vec![3.0, 4.0])?;
    assert_refused(dot(&x, &y), "mode j is only in b (ij)");
    assert_refused(axpy(1.0, &x, &mut y), "mode j is in y (ij) but not in x (i)");
    assert_refused(axpy(1.0, &x.at("ij"), &mut y), "x (ij) has 1 axes but 2 labels");
    assert_refused(scale(2.0, &mut y.at_mut("i")), "2 axes but 1 labels");
    assert_refused(norm(&y.at("ii")), "mode i has extent 2");
    assert_refused(norm(&device.placeholder::<f64>(x.descriptor())?), "placeholder");
    assert_eq!(y.to_vec()?, [3.0, 4.0]);
    Ok(())
}
