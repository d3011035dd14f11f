//! Programs of several passes that the planner keeps for large problems, pinned here on small ones.

use cutensor::prelude::*;
use cutensor::{Complex32, Complex64, Contractible, bf16, f16};
use cutensor_tests::{Addend, ContractionCase, Layout, Number, Outcome, Suite, Target, c64};
use fastrand::Rng;

pub fn register(suite: &mut Suite) {
    type Test = fn(&Device) -> Outcome;
    let tests: [(&str, Test); 3] = [
        ("a_ragged_end_has_a_pass_of_its_own", ragged_end),
        ("a_result_is_finished_from_the_workspace", staged_result),
        ("inputs_are_rounded_as_they_are_copied", rounded_inputs),
    ];
    for (name, test) in tests {
        suite.on(&[Target::Cutlass], &format!("kernels::passes::{name}"), test);
    }
    let has_cp_async = |device: &Device| super::capability(device) >= 80;
    let name = "kernels::passes::a_ragged_sum_is_padded_with_zeros";
    suite.on_if(&[Target::Cutlass], has_cp_async, name, |target| padded_sum(&target.open()?));
}

/// A copy of NaN first goes through the workspace, so padding that was left unwritten would show.
fn padded_sum(device: &Device) -> Outcome {
    let (kernel, extents) =
        ("tensor_f16_64x64x32_k_k_w8", [('a', 20), ('b', 24), ('i', 3), ('j', 13)]);
    let nan = device.from_vec("ak", [40, 63], vec![f16::NAN; 40 * 63])?;
    Contraction::new(&nan, &nan.at("bk"))
        .kernel(kernel)
        .write_to(&mut device.zeros::<f16>("ab", [40, 40])?)?;
    Pinned { device, kernel, labels: ["aij", "jbi", "ab"], extents: &extents }
        .check::<f16>(Unary::Identity)?;
    // B needs no copy, and its rows past the end are masked.
    let kernel = "tensor_f16_64x64x32_k_mn_w8";
    Pinned { device, kernel, labels: ["aij", "jib", "ab"], extents: &extents }
        .check::<f16>(Unary::Identity)
}

fn ragged_end(device: &Device) -> Outcome {
    let (labels, extents) = (["a"; 3], [('a', 1003)]);
    let run = |kernel| Pinned { device, kernel, labels, extents: &extents };
    run("stream_f32_w8 + stream_f32_w1").check::<f16>(Unary::Identity)?;
    run("stream_f32_w4 + stream_f32_w1").check::<f32>(Unary::Identity)?;
    run("stream_c32_w2 + stream_c32_w1").check::<Complex32>(Unary::Identity)
}

fn staged_result(device: &Device) -> Outcome {
    let (labels, extents) = (["lak", "lkb", "abl"], [('l', 33), ('a', 15), ('b', 17), ('k', 5)]);
    let run = |kernel| Pinned { device, kernel, labels, extents: &extents };
    run("plain_f32_64x64x16_w1 + transpose_f32_w1").check::<f16>(Unary::Identity)?;
    run("plain_c32_64x64x16_w1 + transpose_c32_w1").check::<Complex32>(Unary::Identity)?;
    // Only `fold` applies an activation.
    run("plain_f32_64x64x16_w1 + fold_f32_w1").check::<f32>(Unary::Relu)
}

/// The inputs have every bit of their type, so the result shows what they were rounded to.
fn rounded_inputs(device: &Device) -> Outcome {
    // These kernels take no other type than the narrow one. With tensor cores there are some for 16 bits.
    if super::capability(device) >= 80 {
        rounded::<f32, f16>(device, Precision::F16, "tensor_f16_64x64x32_k_k_w8")?;
        rounded::<f32, bf16>(device, Precision::Bf16, "tensor_bf16_64x64x32_k_k_w8")?;
    }
    rounded::<f64, f32>(device, Precision::F32, "plain_f32_64x64x16_w1")?;
    rounded::<Complex64, Complex32>(device, Precision::F32, "plain_c32_64x64x16_w1")
}

fn rounded<T: Number + Contractible<T, T>, Narrow: Number>(
    device: &Device,
    precision: Precision,
    kernel: &'static str,
) -> Outcome {
    const SIDE: usize = 24;
    let tensor = |labels, value: &dyn Fn(usize) -> Complex64| {
        device.from_vec(labels, [SIDE; 2], (0..SIDE * SIDE).map(|i| T::narrow(value(i))).collect())
    };
    let x = |i: usize| T::round(c64(1.0 + i as f64 / 7.0, i as f64 / 3.0));
    let identity = |i: usize| f64::from(i.is_multiple_of(SIDE + 1)).into();
    let (a, b, mut d) = (tensor("ik", &x)?, tensor("jk", &identity)?, tensor("ij", &x)?);
    Contraction::new(&a, &b).precision(precision).kernel(kernel).add_to(&mut d)?;
    let expected = (0..SIDE * SIDE).map(|i| T::narrow(Narrow::round(x(i)) + x(i)));
    assert_eq!(d.to_vec()?, expected.collect::<Vec<_>>(), "{precision:?}");
    Ok(())
}

struct Pinned<'a> {
    device: &'a Device,
    kernel: &'static str,
    labels: [&'a str; 3],
    extents: &'a [(char, usize)],
}

impl Pinned<'_> {
    /// Checks it with each kind of addend.
    fn check<T: Number + Contractible<T, T>>(&self, activation: Unary) -> Outcome {
        let (extents, rng) = (self.extents.iter().copied().collect(), &mut Rng::with_seed(0));
        let plain =
            ContractionCase::new::<T, T, T>(self.labels, &extents, [Layout::Packed; 3], rng);
        let (alpha, beta, kernel) = (c64(-0.5, 0.0), c64(2.0, 0.0), Some(self.kernel));
        for addend in [Addend::None, Addend::Output(beta), Addend::Tensor(beta, plain.d.clone())] {
            let case = ContractionCase { alpha, addend, activation, kernel, ..plain.clone() };
            case.check::<T, T, T>(self.device)?;
        }
        Ok(())
    }
}
