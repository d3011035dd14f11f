//! Reductions against the reference.

use cutensor::prelude::*;
use cutensor::{Complex64, bf16, f16};
use cutensor_tests::{
    Addend, Layout, Number, Outcome, Sample, Suite, assert_close, c64, for_each_type,
    random_extents, reference, shuffled,
};
use fastrand::Rng;
use ndarray::Array2;

pub fn register(suite: &mut Suite) {
    let types = for_each_type!(random as fn(&Device, u64) -> Outcome);
    for (seed, (name, test)) in
        suite.sample((0..150).zip(types.into_iter().flat_map(|test| [test; 25])))
    {
        suite.everywhere(&format!("reduction::random::{name}::{seed}"), move |device| {
            test(device, seed)
        });
    }
    suite.everywhere("reduction::starting_values_do_not_leak", starting_values_do_not_leak);
    for (name, test) in for_each_type!(extremes as fn(&Device) -> Outcome: f16, bf16, f32, f64) {
        suite.everywhere(&format!("reduction::extremes::{name}"), test);
    }
    suite.everywhere("reduction::no_elements", no_elements);
    suite.everywhere("reduction::nan_propagates", nan_propagates);
    suite.everywhere("reduction::long_sums_stay_accurate", long_sums_stay_accurate);
}

pub fn random<T: Number>(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let operators = [Reduce::Sum, Reduce::Sum, Reduce::Product, Reduce::Max, Reduce::Min];
    let operator = operators[rng.usize(..if T::COMPLEX { 3 } else { 5 })];
    let labels = &"abcde"[..rng.usize(..=5)];
    let mut extents = random_extents(labels, 12_000, rng);
    if matches!(operator, Reduce::Max | Reduce::Min) {
        extents.values_mut().for_each(|extent| *extent = (*extent).max(1));
    }
    let kept: String = shuffled(labels, rng).chars().filter(|_| rng.bool()).collect();

    let mut a = Sample::any_input::<T>(labels, &extents, rng);
    if operator == Reduce::Product {
        // Units, whose products neither overflow nor round.
        let units = [c64(1.0, 0.0), c64(-1.0, 0.0), c64(0.0, 1.0)];
        a.update(|_| units[rng.usize(..if T::COMPLEX { 3 } else { 2 })]);
    }
    let unary = [Unary::Identity, Unary::Identity, Unary::Conj, Unary::Neg, Unary::AbsSquared]
        [rng.usize(..5)];
    let (alpha, addend) = (T::random_scalar(rng), Addend::random::<T>(&kept, &extents, rng));
    let d = addend.initial(&Sample::new::<T>(&kept, &extents, Layout::any(rng), rng));

    let (input, mut output) = (a.load::<T>(device), d.load::<T>(device));
    let input = input.view();
    let reduction = Reduction::new(&input, operator).unary(unary).alpha(T::scalar(alpha));
    match &addend {
        Addend::None => reduction.write_to(&mut output.view_mut())?,
        Addend::Output(beta) => reduction.beta(T::scalar(*beta)).add_to(&mut output.view_mut())?,
        Addend::Tensor(beta, c) => {
            let c = c.load::<T>(device);
            reduction.beta(T::scalar(*beta)).plus(&c.view()).write_to(&mut output.view_mut())?;
        }
    }

    let read = |value| reference::unary(unary, T::COMPLEX, value);
    let exact = reference::reduce(&a, read, operator, addend.scaling(alpha, &d), &d);
    let expected: Vec<_> = exact.into_iter().map(T::round).collect();
    assert_close(&output.read_back()?, &expected, 0.0, &(operator, unary, alpha, &a, &addend, &d));
    Ok(())
}

fn reduce_all(a: &Tensor<f32>, operator: Reduce, unary: Unary) -> cutensor::Result<f32> {
    let mut result = a.device().from_vec("", [], vec![f32::NAN])?;
    Reduction::new(a, operator).unary(unary).write_to(&mut result)?;
    result.to_scalar()
}

/// Idle lanes must hold the identity of the reduction, and not its image under the operator.
pub fn starting_values_do_not_leak(device: &Device) -> Outcome {
    for len in [1, 3, 37, 1100] {
        let positive = device.from_vec("i", [len], (0..len).map(|i| (i + 2) as f32).collect())?;
        assert_eq!(reduce_all(&positive, Reduce::Min, Unary::Identity)?, 2.0);
        assert_eq!(reduce_all(&positive, Reduce::Max, Unary::Neg)?, -2.0);
        assert_eq!(reduce_all(&positive, Reduce::Max, Unary::Abs)?, (len + 1) as f32);
        let zeros = device.zeros("i", [len])?;
        assert_eq!(reduce_all(&zeros, Reduce::Sum, Unary::Exp)?, len as f32);
        let lowest = device.from_vec("i", [len], vec![f32::NEG_INFINITY; len])?;
        assert_eq!(reduce_all(&lowest, Reduce::Max, Unary::Identity)?, f32::NEG_INFINITY);
    }
    Ok(())
}

/// Infinities are told from the last finite numbers, whatever a fold starts from.
pub fn extremes<T: Number>(device: &Device) -> Outcome {
    let number = |value: f64| T::narrow(c64(value, 0.0));
    let finite = [f16::MAX.to_f64(), bf16::MAX.to_f64(), f32::MAX.into(), f64::MAX];
    let greatest = finite.into_iter().rfind(|&value| T::round(c64(value, 0.0)).re.is_finite());
    let (last, infinity) = (greatest.ok_or("every type holds the first")?, f64::INFINITY);
    let rows = [[infinity, infinity], [infinity, last], [-infinity, infinity], [0.5, infinity]];
    let least = [infinity, last, -infinity, 0.5];
    for (operator, unary, sign) in [
        (Reduce::Min, Unary::Identity, 1.0),
        (Reduce::Max, Unary::Neg, 1.0),
        (Reduce::Max, Unary::Identity, -1.0),
        (Reduce::Min, Unary::Neg, -1.0),
    ] {
        let values = rows.as_flattened().iter().map(|value| number(sign * value)).collect();
        let (a, mut d) = (device.from_vec("ij", [4, 2], values)?, device.zeros("i", [4])?);
        Reduction::new(&a, operator).unary(unary).write_to(&mut d)?;
        let sign = if operator == Reduce::Min { 1.0 } else { -1.0 };
        assert_eq!(
            d.to_vec()?,
            least.map(|value| number(sign * value)),
            "{operator:?} of {unary:?}"
        );
    }
    Ok(())
}

pub fn no_elements(device: &Device) -> Outcome {
    let nothing = device.zeros("ij", [3, 0])?;
    assert_eq!(reduce_all(&nothing, Reduce::Sum, Unary::Exp)?, 0.0);
    assert_eq!(reduce_all(&nothing, Reduce::Product, Unary::Neg)?, 1.0);

    let mut rows = device.from_vec("i", [3], vec![Complex64::i(); 3])?;
    Reduction::new(&device.zeros("ij", [3, 0])?, Reduce::Product).beta(2.0).add_to(&mut rows)?;
    assert_eq!(rows.to_vec()?, [c64(1.0, 2.0); 3]);
    Ok(())
}

/// Along the contiguous mode and across it, with the NaN first, in the middle and last.
pub fn nan_propagates(device: &Device) -> Outcome {
    let mut values = Array2::<f32>::ones((4, 301));
    (values[(0, 0)], values[(1, 150)], values[(2, 300)]) = (f32::NAN, f32::NAN, f32::NAN);
    for a in [device.tensor("ij", &values)?, device.tensor("ji", &values.t())?] {
        for operator in [Reduce::Sum, Reduce::Product, Reduce::Max, Reduce::Min] {
            let mut rows = device.zeros("i", [4])?;
            cutensor::reduce(&a, operator, &mut rows)?;
            let is_nan: Vec<_> = rows.to_vec()?.into_iter().map(f32::is_nan).collect();
            assert_eq!(is_nan, [true, true, true, false], "{operator:?} of {a:?}");
        }
    }
    Ok(())
}

/// Added one at a time, 2^18 tenths in f32 are off by 2 parts in a thousand.
fn long_sums_stay_accurate(device: &Device) -> Outcome {
    let len = 1 << 18;
    let tenths = device.from_vec("x", [2 * len], vec![0.1_f32; 2 * len])?;
    for layout in
        [TensorDescriptor::row_major("ij", [2, len])?, TensorDescriptor::row_major("ji", [len, 2])?]
    {
        let mut sums = device.zeros("i", [2])?;
        cutensor::reduce(&tenths.view_as(0, &layout)?, Reduce::Sum, &mut sums)?;
        let error = f64::from(sums.to_vec()?[1]) / (f64::from(0.1_f32) * len as f64) - 1.0;
        assert!(error.abs() < 1e-5, "the relative error is {error} for {layout:?}");
    }

    let mut count = device.zeros("", [])?;
    cutensor::reduce(
        &device.from_vec("i", [4096], vec![f16::ONE; 4096])?,
        Reduce::Sum,
        &mut count,
    )?;
    assert_eq!(count.to_scalar()?.to_f32(), 4096.0);
    Ok(())
}
