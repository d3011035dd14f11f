//! Convolutions and their gradients, against plain loops and against PyTorch.

mod cudnn;
mod edges;
mod padding;
mod pytorch;
mod refusals;

use cutensor::prelude::*;
use cutensor::{WorkspacePreference, bf16, f16};
use cutensor_tests::{
    ConvolutionCase, Geometry, Layout, Number, Outcome, Pass, Suite, Target, for_each_type,
};
use fastrand::Rng;

/// The most multiplications in one case, which the unoptimised reference has to repeat.
const BUDGET: usize = 30_000;
const SEEDS: u64 = 240;

pub fn register(suite: &mut Suite) {
    let types = for_each_type!(random as fn(&Device, u64) -> Outcome: f16, bf16, f32, f64);
    for seed in suite.sample(0..SEEDS) {
        let (name, test) = types[seed as usize % types.len()];
        let name = format!("convolution::random::{name}::{seed}");
        suite.on(Target::CONVOLVING, &name, move |device| test(device, seed));
    }
    cudnn::register(suite);
    edges::register(suite);
    padding::register(suite);
    pytorch::register(suite);
    refusals::register(suite);
}

/// Any pass, rank, settings, layouts and options.
fn random<T: Number>(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::with_seed(seed);
    let pass = Pass::ALL[rng.usize(..3)];
    let layouts = match rng.u8(..4) {
        0 => [Layout::Packed; 3],
        1 => [Layout::ChannelsLast; 3],
        _ => Pass::ALL.map(|computed| match rng.u8(..5) {
            0 if computed != pass => Layout::Aliased,
            _ => Layout::any(rng),
        }),
    };
    let mut case = ConvolutionCase::new(pass, Geometry::random(BUDGET, rng), layouts, rng);
    if rng.u8(..3) == 0 {
        let mut choices = rng.fork();
        case = case.plus(|_| choices.bool(), rng);
    }
    if rng.u8(..4) == 0 {
        case.workspace = WorkspacePreference::Min;
    }
    if T::NAME == "f32" && rng.u8(..4) == 0 {
        case.precision = Precision::Tf32;
    }
    case.check::<T>(device)
}
