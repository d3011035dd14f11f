//! Gates in place, against a contraction into a second state.

use cutensor::prelude::*;
use cutensor::{Complex32, Complex64, Contractible, Gate, apply, f16};
use cutensor_tests::{
    Extents, Layout, Number, Outcome, Sample, Suite, Target, assert_close, assert_refused,
    reference, shuffled,
};
use fastrand::Rng;

pub fn register(suite: &mut Suite) {
    type Test = fn(&Device, u64) -> Outcome;
    let types: [(&str, Test); 5] = [
        ("f16", random::<f16, f16>),
        ("f32", random::<f32, f32>),
        ("c64", random::<Complex32, Complex32>),
        ("c128", random::<Complex64, Complex64>),
        ("f64_on_c128", random::<f64, Complex64>),
    ];
    for (seed, (name, test)) in suite.sample((0..60).zip(types.into_iter().cycle())) {
        let name = format!("algebra::gates::random::{name}::{seed}");
        suite.everywhere(&name, move |device| test(device, seed));
    }
    suite.everywhere("algebra::gates::order_of_modes", order_of_modes);
    suite.on(&[Target::Cpu], "algebra::gates::same_bits_on_any_pool", same_bits_on_any_pool);
    suite.everywhere("algebra::gates::refusals", refusals);
    suite.on(Target::GPUS, "algebra::gates::in_a_graph", in_a_graph);
}

/// Any layout, targets and control, with so little workspace that most states take several blocks.
fn random<G: Number + Contractible<T, T>, T: Number>(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let device = &device.with_workspace_limit([0, 16 << 10, 1 << 20][rng.usize(..3)]);
    let mut extents: Extents = "abcd".chars().map(|mode| (mode, rng.usize(1..=4))).collect();
    extents.insert('e', if seed == 7 { 0 } else { rng.usize(20..=90) });
    let order = shuffled("abcd", rng);
    let outputs = &order[..rng.usize(..=3)];
    let inputs = outputs.to_uppercase();
    let primed: Vec<_> = inputs.chars().zip(outputs.chars().map(|mode| extents[&mode])).collect();
    extents.extend(primed);
    let control = order.chars().last().filter(|_| rng.bool());
    let control = control.map(|mode| (mode, rng.usize(..extents[&mode])));
    let is_diagonal = seed % 4 == 3;

    let labels = if is_diagonal { outputs.to_owned() } else { [outputs, &inputs].concat() };
    let values = Sample::any_input::<G>(&labels, &extents, rng);
    let modes = shuffled("abcde", rng);
    let state = Sample::new::<T>(&modes, &extents, Layout::any(rng), rng);
    let (loaded, mut actual) = (values.load::<G>(device), state.load::<T>(device));
    let view = loaded.view();
    let gate = if is_diagonal { Gate::diagonal(&view, outputs) } else { Gate::new(&view, outputs) };
    let gate = control.into_iter().fold(gate, |gate, (mode, at)| gate.controlled_by(mode, at));
    gate.apply_to(&mut actual.view_mut())?;

    let is_summed = |mode| !is_diagonal && outputs.contains(mode);
    let summed = |mode: char| if is_summed(mode) { mode.to_ascii_uppercase() } else { mode };
    let layout = &state.descriptor;
    let summed: String = modes.chars().map(summed).collect();
    let descriptor = TensorDescriptor::strided(summed, layout.extents(), layout.strides())?;
    let before = Sample { descriptor, ..state.clone() };
    let mut expected = reference::sum_of_products(&[values.clone(), before], &state);
    if let Some((mode, index)) = control {
        // Along the control, the position in this sample is the index.
        let indices = Sample::new::<T>(&mode.to_string(), &extents, Layout::Packed, rng);
        reference::for_each_index(&[&state, &indices], |at| {
            if at[1] != index {
                expected[at[0]] = state.buffer[at[0]];
            }
        });
    }
    assert_close(&actual.read_back()?, &expected, 0.0, &(values, &state, control));
    Ok(())
}

fn controlled_not(device: &Device) -> cutensor::Result<Tensor<f32>> {
    let is_taken_there = |at: &[usize]| at[0] == at[2] && at[1] == at[2] ^ at[3];
    device.from_fn("CTct", [2; 4], |at| is_taken_there(at).into())
}

fn order_of_modes(device: &Device) -> Outcome {
    let mut state = device.from_vec([3, 7], [2, 2], vec![0.0, 1.0, 2.0, 3.0])?;
    apply(&controlled_not(device)?, [3, 7], &mut state)?;
    assert_eq!(state.to_vec()?, [0.0, 1.0, 3.0, 2.0]);
    apply(&controlled_not(device)?, [7, 3], &mut state)?;
    assert_eq!(state.to_vec()?, [0.0, 2.0, 3.0, 1.0]);
    Ok(())
}

/// The state has many blocks and a short one. The last gate is larger than a usual block.
fn same_bits_on_any_pool(device: &Device) -> Outcome {
    let state = device.random::<f64>("abcd", [2, 75, 301, 2], 1)?;
    for (targets, outputs, result) in
        [("a", "A", "Abcd"), ("da", "DA", "AbcD"), ("ab", "AB", "ABcd")]
    {
        let sides = targets.chars().map(|mode| state.extent(mode));
        let shape = sides.collect::<cutensor::Result<Vec<_>>>()?.repeat(2);
        let gate = device.random::<f64>([outputs, targets].concat(), shape, 2)?;
        let mut results = Vec::new();
        for threads in [1, 2, 5] {
            let mut changed = state.try_clone()?;
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
            pool.install(|| apply(&gate, targets, &mut changed))?;
            results.push(changed.to_vec()?);
        }
        assert!(results.iter().all(|it| *it == results[0]), "on {targets}");
        let expected = Contraction::<f64>::new(&gate, &state).to_tensor(result)?.to_vec()?;
        assert!(
            results[0].iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-11),
            "on {targets}"
        );
    }
    Ok(())
}

fn in_a_graph(device: &Device) -> Outcome {
    let device = &device.with_workspace_limit(8 << 10);
    let mut state = device.from_fn("ab", [2, 1500], |at| at[0] as f32)?;
    let shear = device.from_vec("oi", [2, 2], vec![1.0, 1.0, 0.0, 1.0])?;
    let mut graph = device.capture(|| apply(&shear, "a", &mut state))?;
    (0..3).try_for_each(|_| graph.replay())?;
    assert_eq!(state.to_vec()?, [[3.0; 1500], [1.0; 1500]].concat());
    Ok(())
}

fn refusals(device: &Device) -> Outcome {
    let mut state = device.from_fn("abc", [2, 2, 3], |at| at[2] as f32)?;
    let before = state.to_vec()?;
    let (two, one) = (controlled_not(device)?, device.identity::<f32>("oi", [2, 2])?);
    let matrix = two.view().reshape("oi", [4, 4])?;
    let mut refuse = |gate: Gate<'_, f32>, cause| assert_refused(gate.apply_to(&mut state), cause);
    refuse(Gate::new(&one, "z"), "mode z is not in");
    refuse(Gate::new(&one, "c"), "modes ['c'] of the state (abc) has the shape [3, 3], not [2, 2]");
    refuse(Gate::new(&one, "ab"), "has the shape [2, 2, 2, 2], not [2, 2]");
    refuse(Gate::new(&matrix, "ab"), "not [4, 4]; `reshape` a view of it");
    refuse(Gate::diagonal(&one, "a"), "has the shape [2], not [2, 2]");
    refuse(Gate::new(&two, "aa"), "mode a is repeated among");
    refuse(Gate::new(&one, "a").controlled_by('a', 1), "mode a is repeated among");
    refuse(Gate::new(&one, "a").controlled_by('b', 2), "index 2 is out of range");
    refuse(Gate::new(&one, "a").precision(Precision::F32), "does not apply to f32");
    refuse(Gate::new(&device.placeholder(one.descriptor())?, "a"), "the gate is a placeholder");
    if device.is_gpu() {
        refuse(Gate::new(&ndarray::Array2::eye(2), "a"), "the gate is on cpu");
    }
    assert_refused(apply(&one, "a", &mut state.at_mut("aac")), "mode a is repeated in the state");
    assert_eq!(state.to_vec()?, before);
    Ok(())
}
