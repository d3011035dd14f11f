//! Long element-wise operations, constants, and operands of another type.

use cutensor::prelude::*;
use cutensor::{Complex32, Complex64, f16};
use cutensor_tests::{
    Layout, Number, Outcome, Sample, Suite, assert_close, assert_refused, c64, for_each_type,
    random_extents, reference, shuffled,
};
use fastrand::Rng;

pub fn register(suite: &mut Suite) {
    let chains = for_each_type!(chain as fn(&Device, u64) -> Outcome: f32, Complex64);
    for (seed, (name, test)) in suite.sample((0..24).zip(chains.into_iter().cycle())) {
        let name = format!("algebra::terms::chain::{name}::{seed}");
        suite.everywhere(&name, move |device| test(device, seed));
    }
    for seed in suite.sample(0..12) {
        let name = format!("algebra::terms::real_reduction::{seed}");
        suite.everywhere(&name, move |device| real_reduction(device, seed));
    }
    suite.everywhere("algebra::terms::other_types", other_types);
    suite.everywhere("algebra::terms::refusals", refusals);
}

/// One to eight terms, each a tensor, a real tensor, a constant or the output.
fn chain<T: Number>(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let extents = random_extents("abc", 500, rng);
    let some_labels = |rng: &mut Rng| shuffled("abc", rng)[rng.usize(..=3)..].to_owned();
    let own = Sample::any_input::<T>(&some_labels(rng), &extents, rng);
    let real = Sample::any_input::<f64>(&some_labels(rng), &extents, rng);
    let d = Sample::new::<T>("abc", &extents, Layout::any(rng), rng);
    let constant = T::random_scalar(rng);
    let operators = [Binary::Add, Binary::Sub, Binary::Mul];
    let steps: Vec<_> = (0..=seed / 2 % 8)
        .map(|_| (operators[rng.usize(..3)], rng.usize(..4), [1.0, -2.0][rng.usize(..2)]))
        .collect();

    let (loaded_own, loaded_real) = (own.load::<T>(device), real.load::<f64>(device));
    let (own_view, real_view) = (loaded_own.view(), loaded_real.view());
    let kinds = [
        Term::new(&own_view),
        Term::converted(&real_view),
        Term::output(),
        Term::constant(T::narrow(constant)),
    ];
    let term = |(_, kind, scalar): (Binary, usize, f64)| kinds[kind].scale(T::real_scalar(scalar));
    let start = Elementwise::new(term(steps[0]));
    let mut output = d.load::<T>(device);
    let builder = steps[1..].iter().fold(start, |builder, &step| builder.then(step.0, term(step)));
    builder.write_to(&mut output.view_mut())?;

    let combine = |at: &[Complex64]| {
        let term =
            |(_, kind, scalar): (Binary, usize, f64)| scalar * at.get(kind).unwrap_or(&constant);
        steps[1..]
            .iter()
            .fold(term(steps[0]), |sum, &step| reference::binary(step.0, sum, term(step)))
    };
    let expected = reference::map(&[&own, &real, &d], combine, &d);
    assert_close(&output.read_back()?, &expected, 0.0, &steps);
    Ok(())
}

fn real_reduction(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let extents = random_extents("abc", 2000, rng);
    let a = Sample::any_input::<Complex32>("abc", &extents, rng);
    let d = Sample::new::<f32>(
        &shuffled("abc", rng)[rng.usize(..=3)..],
        &extents,
        Layout::any(rng),
        rng,
    );
    let unary = [Unary::AbsSquared, Unary::AbsSquared, Unary::Imag][seed as usize % 3];
    let (input, mut output) = (a.load::<Complex32>(device), d.load::<f32>(device));
    Reduction::converted(&input.view(), Reduce::Sum).unary(unary).add_to(&mut output.view_mut())?;

    let mut expected = d.buffer.clone();
    reference::for_each_index(&[&a, &d], |at| {
        expected[at[1]] += reference::unary(unary, true, a.read(at[0]));
    });
    assert_close(&output.read_back()?, &expected, 0.0, &(&a, &d));
    Ok(())
}

fn other_types(device: &Device) -> Outcome {
    let z = device.from_vec("i", [2], vec![c64(3.0, 4.0), c64(0.0, -12.0)])?;
    let largest = Reduction::<f64>::converted(&z, Reduce::Max).unary(Unary::Abs).to_tensor("")?;
    assert_eq!(largest.to_scalar()?, 12.0);
    let modulus = Elementwise::new(Term::converted(&z).unary(Unary::Abs));
    let shifted = modulus.then(Binary::Add, Term::constant(4.0).unary(Unary::Sqrt));
    assert_eq!(shifted.to_tensor("i")?.to_vec()?, [7.0_f64, 14.0]);

    let large = device.from_vec("i", [2], vec![f16::MAX; 2])?;
    let sum = Reduction::<f32>::converted(&large, Reduce::Sum).to_tensor("")?;
    assert_eq!(sum.to_scalar()?, 131_008.0);
    Ok(())
}

fn refusals(device: &Device) -> Outcome {
    let z = device.zeros::<Complex64>("i", [2])?;
    let x = device.from_vec("i", [2], vec![1.0, 2.0])?;
    let mut y = x.try_clone()?;
    let lost = "would drop the imaginary part";
    assert_refused(Elementwise::new(Term::converted(&z)).write_to(&mut y), lost);
    assert_refused(Reduction::converted(&z, Reduce::Sum).write_to(&mut y), lost);
    let squares = Reduction::converted(&z, Reduce::Sum).unary(Unary::AbsSquared);
    assert_refused(squares.plan(&y), "a plan takes an input of its output's type");
    assert_refused(Elementwise::new(Term::constant(1.0)).plan(&y), "as a tensor of rank 0");

    // The last term is at fault, after a pass that was fine.
    let stray = x.at("j");
    let sum = (0..3).fold(Elementwise::new(&x), |sum, _| sum.then(Binary::Add, Term::output()));
    assert_refused(sum.then(Binary::Add, &stray).write_to(&mut y), "mode j is in");
    assert_eq!(y.to_vec()?, [1.0, 2.0]);
    Ok(())
}
