//! f64 on integer tensor cores: how accurate it is, when it is chosen, and who passes it on.

mod accuracy;
mod exact;
mod product;

use cutensor::prelude::*;
use cutensor::{Complex64, Contractible, Einsum, Network, Result, WorkspacePreference};
use cutensor_tests::{Outcome, Suite, Target};
use gpu_sim_control::Simulator;

use super::capability;

pub fn register(suite: &mut Suite) {
    accuracy::register(suite);
    let name = "kernels::fixed_point::is_chosen_only_where_it_pays";
    suite.on(&[Target::Cutlass], name, |it| choice::<f64>(it).and(choice::<Complex64>(it)));
    // cuTENSOR is otherwise asked first.
    suite.on(&[Target::Cutensor], name, choice::<f64>);
    let can_observe = |device: &Device| has_slow_f64(device) && Simulator::loaded().is_some();
    let name = "kernels::fixed_point::front_ends_pass_the_permission_on";
    suite.on_if(&[Target::Cutlass], can_observe, name, |_| front_ends(&Device::cuda(0)?));
}

/// Of the cards that have the kernels.
fn has_slow_f64(device: &Device) -> bool {
    !matches!(capability(device), 0..=80 | 90 | 100)
}

fn choice<T: Element + Contractible<T, T>>(device: &Device) -> Outcome {
    use WorkspacePreference::{Default, Min};
    let is_emulated = |device: &Device, [m, n, k]: [usize; 3], precision, workspace| {
        let operand =
            |labels, shape| device.placeholder::<T>(&TensorDescriptor::row_major(labels, shape)?);
        let (a, b, d) = (operand("ik", [m, k])?, operand("kj", [k, n])?, operand("ij", [m, n])?);
        let plan = Contraction::new(&a, &b).precision(precision).workspace(workspace).plan(&d)?;
        Result::<_>::Ok(plan.kernel().contains("int8"))
    };
    let small = device.with_workspace_limit(64 << 20);
    for (device, size) in [(device, [1024; 3]), (&small, [4096; 3]), (&small, [256, 256, 1 << 20])]
    {
        let is_chosen = is_emulated(device, size, Precision::FixedPoint, Default)?;
        assert_eq!(is_chosen, has_slow_f64(device), "{size:?}");
    }
    for size in [[32; 3], [4096, 1, 4096], [4096, 4096, 4], [2, 2, 1 << 20]] {
        assert!(!is_emulated(&small, size, Precision::FixedPoint, Default)?, "{size:?}");
    }
    assert!(!is_emulated(device, [1024; 3], Precision::Full, Default)?);
    assert!(!is_emulated(device, [1024; 3], Precision::FixedPoint, Min)?);
    Ok(())
}

/// Asserts that `work` multiplies on integer tensor cores.
#[track_caller]
fn emulated<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    let (outcome, seen) = Simulator::loaded().expect("the test asks for it").observe(work);
    assert!(seen.launches.iter().any(|launch| launch.kernel.starts_with("int8")));
    outcome
}

fn front_ends(device: &Device) -> Outcome {
    let shape = [256, 256];
    let a = device.from_vec("ik", shape, vec![0.5; 256 * 256])?;
    let allowed = Precision::FixedPoint;
    let einsum = Einsum::new("ik,jk->ij", &[&a, &a]).precision(allowed);
    assert_eq!(emulated(|| einsum.to_tensor()?.to_vec())?, [64.0; 256 * 256]);
    let network = Network::einsum("ik,jk->ij", &[&shape, &shape])?.precision(allowed);
    let plan = network.plan::<f64>(device)?;
    assert_eq!(emulated(|| plan.run(&[&a, &a])?.to_vec())?, [64.0; 256 * 256]);
    #[cfg(feature = "linalg")]
    {
        let svd = cutensor::Svd::new(&a, "i", 'x').max_extent(1).method(cutensor::SvdMethod::Gram);
        let values = emulated(|| svd.precision(allowed).values()?.s.to_vec())?;
        assert!((values[0] - 128.0).abs() < 1e-10, "{values:?}");
    }
    Ok(())
}
