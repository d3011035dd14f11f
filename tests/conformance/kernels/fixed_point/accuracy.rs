//! The error of a contraction in fixed point, against exact sums.

use cutensor::prelude::*;
use cutensor::{Complex64, Contractible};
use cutensor_tests::{Number, Outcome, Suite, Target, c64};
use cutlass_kernels::abi::MAX_PANEL_DEPTH;
use fastrand::Rng;
use gpu_sim_control::Simulator;

use super::exact::Dot;
use super::product::{ANY, Factors, PROVED};
use crate::kernels::capability;

pub fn register(suite: &mut Suite) {
    register_in::<f64>(suite);
    register_in::<Complex64>(suite);
}

fn register_in<T: Number + Contractible<T, T>>(suite: &mut Suite) {
    type Test = fn(&Device) -> Outcome;
    let tests: [(&str, Test); 9] = [
        ("ordinary_data_needs_no_native_sum", ordinary::<T>),
        ("factors_that_fit_give_a_result_that_is_rounded_once", fitting::<T>),
        ("exponents_may_spread", spread::<T>),
        ("large_numbers_may_meet_only_small_ones", opposed::<T>),
        ("terms_may_cancel", cancelling::<T>),
        ("lines_may_be_zero_or_at_either_end_of_the_range", extreme_lines::<T>),
        ("special_values_reach_their_own_rows_and_columns", special::<T>),
        ("a_sum_that_overflows_is_infinite", overflow::<T>),
        ("panels_keep_within_the_workspace_and_the_bound", panels::<T>),
    ];
    let full_name = |name| format!("kernels::fixed_point::{}::{name}", T::NAME);
    let has_int8 = |device: &Device| capability(device) >= 80;
    for (name, test) in suite.sample(tests) {
        suite.on_if(&[Target::Cutlass], has_int8, &full_name(name), move |it| test(&it.open()?));
    }
    // The simulator takes 10 s in f64, and twice that in complex numbers.
    let is_affordable = |device: &Device| match Simulator::loaded() {
        Some(_) => !T::COMPLEX && capability(device) == 86,
        None => has_int8(device),
    };
    let name = full_name("the_largest_sum_overflows_nothing");
    suite.on_if(&[Target::Cutlass], is_affordable, &name, |it| longest::<T>(&it.open()?));
}

/// Two patches, and every extent ragged.
const SIZE: [usize; 3] = [35, 9, 123];

fn signed(magnitude: f64, rng: &mut Rng) -> f64 {
    if rng.bool() { magnitude } else { -magnitude }
}

/// From 1 to 2, with every bit in use.
fn dense(rng: &mut Rng) -> f64 {
    1.0 + rng.f64()
}

/// From -1 to 1. Those near 0 have every bit in use too.
fn uniform(rng: &mut Rng) -> f64 {
    rng.i64(..) as f64 / i64::MAX as f64
}

fn over_decades(decades: f64) -> impl Fn(&mut Rng) -> f64 {
    move |rng| signed(10f64.powf(decades * (rng.f64() - 0.5)), rng)
}

fn scale(line: &mut [Complex64], factor: f64) {
    line.iter_mut().for_each(|x| *x *= factor);
}

fn ordinary<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let size = [35, 9, 500];
    let loads_of_zeros = Factors::new::<T>(size, |_| 0.0).multiply::<T>(device)?.loads;
    let mut scaled = Factors::new::<T>(size, uniform);
    let rng = &mut Rng::with_seed(0);
    scaled.a.iter_mut().chain(&mut scaled.b).for_each(|it| scale(it, over_decades(300.0)(rng)));
    let kinds = [
        ("uniform", Factors::new::<T>(size, uniform)),
        ("lines of any size", scaled),
        ("5 decades", Factors::new::<T>(size, over_decades(5.0))),
    ];
    for (kind, factors) in kinds {
        let product = factors.multiply::<T>(device)?;
        product.assert_within(PROVED, kind);
        assert_eq!(product.loads, loads_of_zeros, "{kind}");
    }
    Ok(())
}

fn fitting<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    for size in [SIZE, [1, 1, 2], [3, 130, 1]] {
        let factors = Factors::new::<T>(size, |rng| signed(dense(rng), rng));
        factors.multiply::<T>(device)?.assert_each(Dot::rounds_to, "from 1 to 2");
    }
    Ok(())
}

fn spread<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    for decades in [10.0, 20.0, 50.0, 300.0] {
        let factors = Factors::new::<T>(SIZE, over_decades(decades));
        let product = factors.multiply::<T>(device)?;
        product.assert_within(ANY, &format!("{decades} decades"));
        if decades == 20.0 {
            assert_eq!(product.bits(), factors.multiply::<T>(device)?.bits());
        }
    }
    Ok(())
}

/// Every term is near 1, however far its factors are from their lines' largest. Each row is further
/// than the last, so that some are just within what the integers hold, and some just beyond.
fn opposed<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let mut factors = Factors::new::<T>([35, 35, 40], dense);
    for (bits, (row, column)) in (0..).zip(factors.a.iter_mut().zip(&mut factors.b)) {
        scale(&mut row[..20], 2f64.powi(-2 * bits));
        scale(&mut column[20..], 2f64.powi(-2 * bits));
    }
    factors.multiply::<T>(device)?.assert_within(ANY, "opposed");
    // A column of the identity picks one number out of each row, which must come back whole.
    for (j, column) in factors.b.iter_mut().enumerate() {
        column.fill(c64(0.0, 0.0));
        column[j] = c64(1.0, 0.0);
    }
    factors.multiply::<T>(device)?.assert_each(Dot::rounds_to, "identity");
    Ok(())
}

fn cancelling<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let mut factors = Factors::new::<T>([35, 9, 60], uniform);
    for row in &mut factors.a {
        row.extend_from_within(..);
    }
    for column in &mut factors.b {
        column.extend_from_within(..);
        scale(&mut column[60..], -1.0);
    }
    assert!(factors.multiply::<T>(device)?.values.iter().all(|&sum| sum == c64(0.0, 0.0)));
    factors.b.iter_mut().for_each(|column| column[7] *= 1.0 + 1e-13);
    factors.multiply::<T>(device)?.assert_within(PROVED, "all but one term cancel");
    Ok(())
}

fn extreme_lines<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let mut factors = Factors::new::<T>(SIZE, uniform);
    let sizes = [0.0, -0.0, 5e-324, 1e-320, 1e-310, 3e-308, 1e-160, 1e290, 1e304];
    factors.a.iter_mut().zip(sizes).for_each(|(row, size)| scale(row, size));
    factors.b.iter_mut().zip(&sizes[..7]).for_each(|(column, &size)| scale(column, size));
    factors.multiply::<T>(device)?.assert_within(PROVED, "extreme lines");
    Ok(())
}

fn special<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let mut factors = Factors::new::<T>(SIZE, uniform);
    let Factors { a, b } = &mut factors;
    (a[1][5].re, a[2][122].re, a[34][0].re) = (f64::NAN, f64::INFINITY, f64::NEG_INFINITY);
    (b[3][7].re, b[4][7].re, b[4][90].re) = (f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY);
    scale(&mut a[6], 0.0);
    factors.multiply::<T>(device)?.assert_within(PROVED, "special values");
    Ok(())
}

fn overflow<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let line = |x: f64| vec![c64(x, 0.0); 4];
    let factors = Factors {
        a: vec![line(f64::MAX), line(f64::MIN)],
        b: vec![line(0.25), line(0.5), line(f64::MAX)],
    };
    let product = factors.multiply::<T>(device)?;
    let expected = [1.0, -1.0].map(|sign| [1.0, 2.0, 2.0].map(|it| c64(sign * it * f64::MAX, 0.0)));
    assert_eq!(product.values, expected.as_flattened());
    Ok(())
}

fn panels<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let limit = if T::COMPLEX { 1_000_000 } else { 460_000 };
    let small = device.with_workspace_limit(limit);
    // Cutting the rows changes no bit.
    let factors = Factors::new::<T>([260, 3, 60], uniform);
    let (whole, cut) = (factors.multiply::<T>(device)?, factors.multiply::<T>(&small)?);
    assert!(cut.workspace_bytes <= limit && limit < whole.workspace_bytes);
    assert_eq!(cut.bits(), whole.bits());
    // The sum's panels are compensated, so positive terms gather no error. One has to go natively.
    let mut factors = Factors::new::<T>([3, 5, 700], |rng| uniform(rng).abs());
    factors.multiply::<T>(&small)?.assert_within(PROVED + 2, "positive terms");
    (factors.a[1][200].re, factors.a[2][300].re) = (1e30, f64::INFINITY);
    factors.b[2][200] = c64(0.0, 0.0);
    factors.multiply::<T>(&small)?.assert_within(ANY, "outliers");
    Ok(())
}

/// A whole panel of the largest integers, with either sign, comes closest to the product of the moduli.
fn longest<T: Number + Contractible<T, T>>(device: &Device) -> Outcome {
    let top = 2f64.next_down();
    let line = |re, im| vec![T::round(c64(re, im)); MAX_PANEL_DEPTH];
    let factors = Factors { a: vec![line(top, top)], b: vec![line(top, top), line(-top, top)] };
    factors.multiply::<T>(device)?.assert_each(Dot::rounds_to, "the largest sum");
    Ok(())
}
