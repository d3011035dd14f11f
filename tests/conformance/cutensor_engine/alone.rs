//! The random cases of the other modules, without CUTLASS to take what cuTENSOR finds awkward.

use cutensor::prelude::*;
use cutensor::{Complex32, Complex64, bf16, f16};
use cutensor_tests::{Number, Outcome, Suite, assert_close, for_each_type};

use super::{pinned, version};
use crate::reduction::extremes;
use crate::{contraction, elementwise, limits, permutation, reduction};

type Property = fn(&Device, u64) -> Outcome;

const SEEDS: u64 = 60;

/// A smaller sample says nothing of the share of cases that run.
const FEWEST_SEEDS: u64 = 10;

pub fn register(suite: &mut Suite) {
    for (element, properties) in
        for_each_type!(in_one_type as fn() -> [(&'static str, Property); 4])
    {
        for (operation, property) in properties() {
            add(suite, &format!("{operation}::{element}"), property);
        }
    }
    let mixed: [(&str, Property); 8] = [
        ("contraction::bf16_into_f32", contraction::random::<bf16, bf16, f32>),
        ("permutation::bf16_to_f32", permutation::random::<bf16, f32>),
        ("contraction::f32_by_c64", contraction::random::<f32, Complex32, Complex32>),
        ("contraction::c128_by_f64", contraction::random::<Complex64, f64, Complex64>),
        ("permutation::f32_to_c64", permutation::random::<f32, Complex32>),
        ("permutation::c128_to_f64", permutation::random::<Complex64, f64>),
        ("permutation::c64_to_f32", permutation::random::<Complex32, f32>),
        ("permutation::f64_to_c128", permutation::random::<f64, Complex64>),
    ];
    mixed.into_iter().for_each(|(name, property)| add(suite, name, property));
    let converting: [(&str, Property); 7] = [
        ("permutation::f16_to_f64", permutation::random::<f16, f64>),
        ("permutation::bf16_to_f16", permutation::random::<bf16, f16>),
        ("permutation::c64_to_f64", permutation::random::<Complex32, f64>),
        ("contraction::f16_into_f32", contraction::random::<f16, f16, f32>),
        ("permutation::f32_to_f16", permutation::random::<f32, f16>),
        ("permutation::f64_to_f32", permutation::random::<f64, f32>),
        ("permutation::c64_to_c128", permutation::random::<Complex32, Complex64>),
    ];
    for (name, property) in converting {
        let seeds = seeds(suite);
        pinned(suite, &format!("alone::{name}"), move |device| {
            let converts = version(device)? >= [1, 6, 2];
            let share = share_run(device, property, &seeds)?;
            assert!(if converts { share > 0.5 } else { share < 0.5 }, "{share} of the cases ran");
            Ok(())
        });
    }
    pinned(suite, "alone::offsets_beyond_31_bits", limits::offsets_beyond_31_bits::<bf16>);
    pinned(suite, "alone::nan_propagates", reduction::nan_propagates);
    pinned(suite, "alone::starting_values", reduction::starting_values_do_not_leak);
    pinned(suite, "alone::no_elements", reduction::no_elements);
    for (name, test) in for_each_type!(extremes as fn(&Device) -> Outcome: f16, bf16, f32, f64) {
        pinned(suite, &format!("alone::extremes::{name}"), test);
    }
    pinned(suite, "alone::special_values", elementwise::special_values);
    pinned(suite, "alone::infinities_are_not_taken_for_nan", infinities_are_not_taken_for_nan);
    pinned(suite, "alone::every_real_operator", every_real_operator);
    pinned(suite, "alone::parts_in_place", parts_in_place);
}

fn in_one_type<T: Number>() -> [(&'static str, Property); 4] {
    [
        ("contraction", contraction::random::<T, T, T>),
        ("permutation", permutation::random::<T, T>),
        ("elementwise", elementwise::random::<T>),
        ("reduction", reduction::random::<T>),
    ]
}

fn seeds(suite: &Suite) -> Vec<u64> {
    let sample = suite.sample(0..SEEDS);
    if sample.len() < FEWEST_SEEDS as usize { (0..FEWEST_SEEDS).collect() } else { sample }
}

fn add(suite: &mut Suite, name: &str, property: Property) {
    let seeds = seeds(suite);
    pinned(suite, &format!("alone::{name}"), move |device| {
        let share = share_run(device, property, &seeds)?;
        assert!(share > 0.2, "only {share} of the cases ran");
        Ok(())
    });
}

/// Checks that each case is right, or is refused for a type or an operator that cuTENSOR lacks.
/// No layout is refused. Returns the share of cases that ran.
fn share_run(
    device: &Device,
    property: Property,
    seeds: &[u64],
) -> Result<f64, libtest_mimic::Failed> {
    const LACKS: [&str; 4] = [
        "cannot convert",
        "has no division for Complex",
        "would round an intermediate result to f16",
        "would round an intermediate result to bf16",
    ];
    let mut ran = 0;
    for &seed in seeds {
        match property(device, seed).map_err(|failure| failure.message().unwrap_or("").to_owned()) {
            Ok(()) => ran += 1,
            Err(message) if LACKS.iter().any(|lack| message.contains(lack)) => {}
            Err(message) => return Err(format!("seed {seed}: {message}").into()),
        }
    }
    Ok(f64::from(ran) / seeds.len() as f64)
}

fn infinities_are_not_taken_for_nan(device: &Device) -> Outcome {
    let (nan, top) = (f32::NAN, f32::INFINITY);
    let a = device.from_vec("ij", [3, 2], vec![top, -top, -top, 0.0, nan, top])?;
    let assert_is = |tensor: &Tensor<f32>, expected: &[f32]| {
        let widen = |values: &[f32]| values.iter().map(|x| x.to_c64()).collect::<Vec<_>>();
        assert_close(&widen(&tensor.to_vec()?), &widen(expected), 0.0, &tensor);
        Ok(())
    };
    let mut rows = device.zeros("i", [3])?;
    cutensor::reduce(&a, Reduce::Max, &mut rows)?;
    assert_is(&rows, &[top, 0.0, nan])?;

    let mut d = a.try_clone()?;
    Permutation::new(&a).unary(Unary::Relu).write_to(&mut d)?;
    assert_is(&d, &[top, 0.0, 0.0, 0.0, nan, top])?;
    cutensor::elementwise(&a, Binary::Min, &rows, &mut d)?;
    assert_is(&d, &[top, -top, -top, 0.0, nan, nan])?;

    // The NaN comes from the operator, and is in no input.
    Reduction::new(&a, Reduce::Min).unary(Unary::Sqrt).write_to(&mut rows)?;
    assert_is(&rows, &[nan; 3])
}

/// Each is the library's operator of the same name, up to the first that needs 2.0.
fn every_real_operator(device: &Device) -> Outcome {
    let outcome = permutation::every_operator::<f64>(device);
    if version(device)? >= [2, 0, 0] {
        return outcome;
    }
    let failure = outcome.expect_err("1.x has no Softplus");
    assert!(failure.message().is_some_and(|message| message.contains("has no Softplus for f64")));
    Ok(())
}

/// Writing the real parts must not spoil the imaginary ones.
fn parts_in_place(device: &Device) -> Outcome {
    let z = Complex64::new;
    let mut d = device.from_vec("i", [2], vec![z(1.0, 2.0), z(3.0, 4.0)])?;
    Elementwise::new(Term::output().unary(Unary::Real).scale(z(2.0, -1.0))).write_to(&mut d)?;
    assert_eq!(d.to_vec()?, [z(2.0, -1.0), z(6.0, -3.0)]);
    Ok(())
}
