//! Small steps that share launches on a GPU, and the epilogue of an einsum.

use cases::brick_wall;
use cutensor::prelude::*;
use cutensor::{Complex64, Network, NetworkPlan, NetworkRun, Result, f16, operands};
use cutensor_tests::{Number, Outcome, Suite, Target, c64};
use fastrand::Rng;
use gpu_sim_control::{Observation, Simulator};

pub fn register(suite: &mut Suite) {
    let on_the_simulator = [
        ("rings_and_chains", rings_and_chains as fn(&Device, Simulator) -> Outcome),
        ("circuits", circuits),
        ("slices_and_gradients", slices_and_gradients),
        ("the_last_step_has_the_epilogue", the_last_step_has_the_epilogue),
    ];
    for (name, test) in on_the_simulator {
        suite.on_simulator(&[Target::Cutlass], &format!("network::launches::{name}"), test);
    }
    suite.everywhere("network::epilogue::f32", epilogue::<f32>);
    suite.everywhere("network::epilogue::f16", epilogue::<f16>);
    suite.everywhere("network::epilogue::out_of_range", epilogue_out_of_range);
    suite.everywhere("network::epilogue::refusals", epilogue_refusals);
}

/// A network, with random operands on the CPU and on a GPU.
struct Case {
    network: Network,
    operands: [Vec<Tensor<Complex64>>; 2],
}

impl Case {
    fn new(
        inputs: &[Vec<usize>],
        output: &[usize],
        extent: impl Fn(usize) -> usize,
        gpu: &Device,
    ) -> Result<Self> {
        let rng = &mut Rng::with_seed(inputs.len() as u64);
        let mut random = |modes: &Vec<usize>| {
            let shape: Vec<_> = modes.iter().map(|&mode| extent(mode)).collect();
            let len: usize = shape.iter().product();
            let size = 2.0 / (len as f64).powf(0.25);
            let values = (0..len).map(|_| c64(rng.f64() - 0.5, rng.f64() - 0.5) * size).collect();
            Device::cpu().from_vec(modes, shape, values)
        };
        let on_cpu = inputs.iter().map(&mut random).collect::<Result<Vec<_>>>()?;
        let on_gpu = on_cpu.iter().map(|it| it.to_device(gpu)).collect::<Result<_>>()?;
        let extents = inputs.iter().flatten().map(|&mode| (mode, extent(mode)));
        let network = Network::new(inputs, output, extents)?.effort(0);
        Ok(Self { network, operands: [on_cpu, on_gpu] })
    }

    /// Compares two runs on the GPU with the CPU's, and returns the second one's launches.
    fn run(
        &self,
        gpu: &Device,
        simulator: Simulator,
    ) -> Result<(NetworkPlan<Complex64>, Observation)> {
        let [on_cpu, on_gpu] = &self.operands;
        let plan = self.network.plan(gpu)?;
        let first = plan.run(on_gpu)?.to_vec()?;
        let (second, observed) = simulator.observe(|| plan.run(on_gpu));
        assert_eq!(first, second?.to_vec()?);
        assert_agree(&first, &self.network.plan(&Device::cpu())?.run(on_cpu)?.to_vec()?);
        Ok((plan, observed))
    }
}

fn assert_agree(actual: &[Complex64], expected: &[Complex64]) {
    let largest = expected.iter().map(|it| it.norm()).fold(0.0, f64::max);
    let error = actual.iter().zip(expected).map(|(x, y)| (x - y).norm()).fold(0.0, f64::max);
    assert!(largest > 0.0 && error <= 1e-10 * largest, "off by {error:e} of {largest:e}");
}

/// The longest has more operands than one launch has room for addresses.
fn rings_and_chains(device: &Device, simulator: Simulator) -> Outcome {
    for (count, side, is_ring, rescale) in
        [(700, 2, true, true), (90, 3, false, false), (60, 7, false, true)]
    {
        let end = if is_ring { count } else { usize::MAX };
        let inputs: Vec<_> = (0..count).map(|site| vec![site, (site + 1) % end]).collect();
        let output = if is_ring { vec![] } else { vec![0, count] };
        let mut case = Case::new(&inputs, &output, |_| side, device)?;
        case.network = case.network.rescale(rescale);
        if !rescale {
            case.network = case.network.path([Vec::from_iter(0..count)]);
        }
        let (_, observed) = case.run(device, simulator)?;
        assert!(
            10 * observed.launches.len() <= count,
            "{} launches for {count}",
            observed.launches.len()
        );
        assert_eq!(observed.usage.synchronizations, 0);
    }
    Ok(())
}

fn circuits(device: &Device, simulator: Simulator) -> Outcome {
    // A tail that sums over a long mode is a large step amid the small ones.
    for (qubits, layers, tail) in [(8, 12, 1), (12, 7, 1), (6, 9, 9000)] {
        let mut inputs = brick_wall(qubits, layers);
        let long = inputs.iter().flatten().max().unwrap() + 1;
        inputs[0].push(long);
        inputs.push(vec![long]);
        let case = Case::new(&inputs, &[], |mode| if mode == long { tail } else { 2 }, device)?;
        let (plan, observed) = case.run(device, simulator)?;
        let mut depths = vec![0; inputs.len()];
        for step in plan.steps() {
            depths.push(1 + step.inputs.iter().map(|&it| depths[it]).max().unwrap());
        }
        let (launches, depth) = (observed.launches.len(), depths[depths.len() - 1]);
        assert!(launches <= depth + usize::from(tail > 1), "{launches} launches, {depth} deep");
    }
    Ok(())
}

/// Mode 20 has a short block if it is sliced.
fn slices_and_gradients(device: &Device, simulator: Simulator) -> Outcome {
    let mut case =
        Case::new(&brick_wall(6, 7), &[], |mode| if mode == 20 { 3 } else { 2 }, device)?;
    let whole = case.network.clone();
    case.network = case.network.min_slices(20);
    let (plan, observed) = case.run(device, simulator)?;
    assert!(plan.slices() >= 20);
    let (launches, slices) = (observed.launches.len() as u64, plan.slices());
    assert!(launches <= 8 * slices, "{launches} launches for {slices} slices");

    let gradients = |network: Network, operands: &[Tensor<Complex64>]| -> Result<Vec<_>> {
        let device = operands[0].device();
        let plan = network.differentiate([0, 8, 15]).plan(device)?;
        let cotangent = device.from_vec("", [], vec![Complex64::I])?;
        let (_, gradients) = NetworkRun::new(&plan, operands).gradients(&cotangent)?;
        gradients.iter().map(Tensor::to_vec).collect()
    };
    let [on_cpu, on_gpu] = &case.operands;
    let expected = gradients(whole.clone(), on_cpu)?;
    for network in [whole, case.network.clone()] {
        gradients(network, on_gpu)?.iter().zip(&expected).for_each(|(x, y)| assert_agree(x, y));
    }
    Ok(())
}

/// Whole numbers of at most 1, so that short sums are exact in any type.
fn signs<T: Number>(
    device: &Device,
    modes: &str,
    shape: &[usize],
    rng: &mut Rng,
) -> Result<Tensor<T>> {
    let values = (0..shape.iter().product()).map(|_| T::narrow(c64(rng.i8(-1..=1).into(), 0.0)));
    device.from_vec(modes, shape, values.collect())
}

/// With the terms of a sum, which are too many for a small step in the last.
const LAYERS: [(&str, usize); 5] = [
    ("no->on", 3),
    ("nio->on", 3),
    ("ni,io->on", 5),
    ("ni,ir,ro->on", 4),
    ("ni,ir,ro->on", 20_000),
];

fn layer<T: Number>(device: &Device, (expression, terms): (&str, usize)) -> Result<Vec<Tensor<T>>> {
    let (rng, inputs) = (&mut Rng::with_seed(3), expression.split_once("->").unwrap().0);
    let extent = |mode| {
        [('n', 3), ('o', 2), ('r', 2)].iter().find(|it| it.0 == mode).map_or(terms, |it| it.1)
    };
    inputs
        .split(',')
        .map(|modes| signs(device, modes, &Vec::from_iter(modes.chars().map(extent)), rng))
        .collect()
}

fn epilogue<T: Number>(device: &Device) -> Outcome {
    let real = |tensor: &Tensor<T>| -> Result<Vec<f64>> {
        Ok(tensor.to_vec()?.iter().map(|it| it.to_c64().re).collect())
    };
    let number = |value: f64| T::narrow(c64(value, 0.0));
    let bias = device.from_vec("n", [3], [1.0, -2.0, 3.0].map(number).to_vec())?;
    for case @ (expression, _) in LAYERS {
        let factors = layer::<T>(device, case)?;
        let einsum = Einsum::new(expression, &operands(&factors));
        let value = real(&einsum.to_tensor()?)?;
        let with_bias =
            value.iter().zip([1.0, -2.0, 3.0].iter().cycle()).map(|(x, bias)| (x + bias).max(0.0));
        let mut result = einsum.clone().plus(&bias).activation(Unary::Relu).to_tensor()?;
        let expected: Vec<_> = with_bias.collect();
        assert_eq!(real(&result)?, expected, "{case:?}");

        einsum.activation(Unary::Neg).add_to(&mut result)?;
        let sums: Vec<_> = value.iter().zip(expected).map(|(x, y)| -x - y).collect();
        assert_eq!(real(&result)?, sums, "{case:?}");
    }
    Ok(())
}

fn the_last_step_has_the_epilogue(device: &Device, simulator: Simulator) -> Outcome {
    let bias = device.from_vec("o", [2], vec![1.0_f32, -2.0])?;
    for case @ (expression, _) in LAYERS.into_iter().skip(2) {
        let factors = layer::<f32>(device, case)?;
        let plain = Einsum::new(expression, &operands(&factors));
        let [without, with] =
            [plain.clone(), plain.plus(&bias).activation(Unary::Relu)].map(|einsum| {
                einsum.to_tensor().unwrap();
                let (_, observed) = simulator.observe(|| einsum.to_tensor().unwrap());
                (observed.launches.len(), observed.usage.synchronizations)
            });
        assert_eq!(with, without, "{case:?}");
    }
    Ok(())
}

/// In any order of the factors, an intermediate overflows or underflows.
fn epilogue_out_of_range(device: &Device) -> Outcome {
    let bias = device.from_vec("", [], vec![-1.0_f32])?;
    for length in [4, 20_000] {
        let power = |bits: i32| device.from_vec("i", [length], vec![2_f32.powi(bits); length]);
        let (large, small) = (power(100)?, power(-100)?);
        for factors in [[&large, &large, &small, &small], [&large, &small, &small, &large]] {
            let sum = Einsum::new("i,i,i,i->", &operands(&factors)).plus(&bias).beta(3.0);
            assert_eq!(sum.activation(Unary::Neg).to_tensor()?.to_scalar()?, 3.0 - length as f32);
        }
    }
    Ok(())
}

fn epilogue_refusals(device: &Device) -> Outcome {
    let (x, z) = (device.zeros::<f32>("ij", [2, 3])?, device.zeros::<Complex64>("i", [2])?);
    let (long, mut output) = (device.zeros::<f32>("i", [3])?, device.zeros::<f32>("i", [2])?);
    let (rows, bias) = (Einsum::new("ij,ij->i", &[&x, &x]), output.try_clone()?);
    for (outcome, cause) in [
        (rows.clone().plus(&x).to_tensor().map(drop), "is in the addend"),
        (rows.clone().plus(&long).to_tensor().map(drop), "the addend"),
        (rows.clone().plus(&bias).add_to(&mut output), "one addend"),
        (rows.activation(Unary::Relu).plan().map(drop), "a plan keeps no"),
        (
            Einsum::new("i,i,i->i", &[&z, &z, &z]).activation(Unary::Neg).to_tensor().map(drop),
            "real output",
        ),
    ] {
        let message = outcome.expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}
