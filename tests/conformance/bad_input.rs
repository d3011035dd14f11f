//! Bad input gets an error that names the cause, and leaves the output as it was.

use cutensor::prelude::*;
use cutensor::{Complex32, Error, MAX_RANK};
use cutensor_tests::{Outcome, Suite, Target, assert_refused, fail_each_allocation};
use gpu_sim_control::Simulator;
use ndarray::{Array2, ArrayD};

pub fn register(suite: &mut Suite) {
    suite.everywhere("bad_input::labels", labels);
    suite.everywhere("bad_input::options", options);
    suite.everywhere("bad_input::operators", operators);
    suite.everywhere("bad_input::layouts", layouts);
    suite.everywhere("bad_input::sizes", sizes);
    suite.everywhere("bad_input::placeholders", placeholders);
    suite.everywhere("bad_input::engines", engines);
    suite.on(Target::GPUS, "bad_input::host_and_gpu", host_and_gpu);
    suite.on_if(Target::GPUS, |_| Device::cuda_count() > 1, "bad_input::two_gpus", two_gpus);
    suite.on_simulator(Target::GPUS, "bad_input::each_allocation_failing", each_allocation_failing);
    suite.on_if(&[Target::Cpu], |_| Device::cuda_count() == 0, "bad_input::no_gpu", |_| no_gpu());
}

pub fn sevens(device: &Device, modes: &str, shape: &[usize]) -> cutensor::Result<Tensor<f32>> {
    device.from_vec(modes, shape, vec![7.0; shape.iter().product()])
}

pub fn assert_untouched(output: &Tensor<f32>) -> Outcome {
    assert!(output.to_vec()?.iter().all(|&value| value == 7.0), "{output}");
    Ok(())
}

fn labels(device: &Device) -> Outcome {
    let (a, b) = (sevens(device, "mhkn", &[2, 3, 6, 2])?, sevens(device, "ukvh", &[2, 7, 2, 3])?);
    let mut c = sevens(device, "munv", &[2; 4])?;
    let error = cutensor::contract(&a, &b, &mut c).unwrap_err();
    assert_eq!(error.to_string(), "mode k has extent 6 in a (mhkn) but 7 in b (ukvh)");
    assert!(matches!(error, Error::ExtentMismatch { extents: [6, 7], .. }));

    let b = b.view().slice('k', ..6)?;
    assert_refused(cutensor::contract(&a.at("mhxn"), &b, &mut c), "mode x is only in a (mhxn)");
    assert_refused(cutensor::contract(&a, &b.at("ukxh"), &mut c), "mode x is only in b (ukxh)");
    assert_refused(
        cutensor::contract(&a.view().index('n', 0)?, &b, &mut c),
        "mode n is only in the output (munv)",
    );
    assert_refused(
        cutensor::contract(&a, &b, &mut c.at_mut("munm")),
        "mode m is repeated in the output",
    );
    assert_refused(cutensor::contract(&a.at("mhk"), &b, &mut c), "a (mhk) has 4 axes but 3 labels");
    assert_refused(cutensor::contract(&a, &b, &mut c.at_mut("munvw")), "has 4 axes but 5 labels");
    assert_refused(
        cutensor::contract(&a.at("mhhn"), &b, &mut c),
        "mode h has extent 3 in a (mhhn) but 6",
    );
    assert_refused(
        Contraction::new(&a, &b).plus(&a).write_to(&mut c),
        "mode h is in c (mhkn) but not in",
    );
    assert_refused(
        cutensor::permute(&a, &mut c),
        "mode h is in a (mhkn) but not in the output (munv)",
    );
    assert_refused(
        cutensor::reduce(&a, Reduce::Sum, &mut c),
        "mode u is in the output (munv) but not in a",
    );
    assert_refused(
        cutensor::gemm(1.0, &a, &b, 0.0, &mut c),
        "mode 1 has extent 3 in a (0, 1, m, k) but 6",
    );
    assert_refused(device.tensor("i", &Array2::<f32>::zeros((2, 2))), "has 2 axes but 1 labels");
    assert_untouched(&c)
}

fn options(device: &Device) -> Outcome {
    let (a, mut c) = (sevens(device, "i", &[2])?, sevens(device, "i", &[2])?);
    let product = || Contraction::new(&a, &a);
    assert_refused(product().beta(2.0).write_to(&mut c), "beta has nothing to scale");
    assert_refused(product().plus(&a).add_to(&mut c), "there can be one addend");
    assert_refused(
        product().precision(Precision::F32).write_to(&mut c),
        "precision F32 does not apply to f32",
    );
    let sum =
        Elementwise::new(&a).then(Binary::Add, &a).then(Binary::Add, &a).then(Binary::Add, &a);
    assert_refused(sum.plan(&c), "at most 3 terms, not 4");
    assert_refused(cutensor::gemm(1.0, &a, &a, 0.0, &mut c), "gemm needs matrices");
    assert_untouched(&c)
}

fn operators(device: &Device) -> Outcome {
    let z = device.zeros::<Complex32>("i", [2])?;
    let (mut complex, mut real) = (z.try_clone()?, sevens(device, "i", &[2])?);
    assert_refused(
        cutensor::reduce(&z, Reduce::Max, &mut complex),
        "Max is not defined for Complex32",
    );
    assert_refused(
        cutensor::elementwise(&z, Binary::Min, &z, &mut complex),
        "Min is not defined for Complex32",
    );
    assert_refused(
        Permutation::new(&z).unary(Unary::Relu).write_to(&mut complex),
        "Relu is not defined",
    );
    assert_refused(
        Contraction::new(&z, &z).activation(Unary::Relu).write_to(&mut complex),
        "needs a real output",
    );
    assert_refused(Permutation::new(&z).write_to(&mut real), "would drop the imaginary part");
    let nothing = device.zeros("ij", [2, 0])?;
    assert_refused(cutensor::reduce(&nothing, Reduce::Min, &mut real), "mode j has extent 0");
    assert_untouched(&real)
}

fn layouts(device: &Device) -> Outcome {
    let mut t = sevens(device, "ij", &[3, 4])?;
    let strided = |strides: [isize; 2]| TensorDescriptor::strided("ij", [3, 4], strides);
    assert_refused(t.view_as(0, &strided([5, 1])?), "span 14 elements, but the buffer has 12");
    assert_refused(t.view_as(1, &strided([-4, 1])?), "reaches outside its buffer");
    assert_refused(t.view_as(13, &strided([0, 0])?), "offset 13 is outside its buffer");
    assert_refused(t.view_mut_as(0, &strided([0, 1])?), "may overlap itself along mode i");
    assert_refused(t.view_mut_as(0, &strided([3, -1])?), "may overlap itself");
    assert_refused(View::from_slice(&[0.0; 11], &strided([4, 1])?), "reaches outside its buffer");
    assert_refused(ViewMut::from_slice(&mut [0.0; 12], &strided([1, 1])?), "may overlap itself");
    assert_refused(TensorDescriptor::strided("ij", [3, 4], [1]), "2 extents but 1 strides");

    assert_refused(t.view().slice('j', 2..5), "mode j has extent 4, so 2..5 is out of range");
    assert_refused(t.view().slice('j', ..=usize::MAX), "is out of range");
    assert_refused(t.view().index('i', 3), "index 3 is out of range");
    assert_refused(t.view().step('i', 0), "cannot be stepped by 0");
    assert_refused(t.view_mut().split_at('k', 1), "mode k is not in the tensor (ij)");
    assert_refused(t.at("i").reverse('i'), "has 2 axes but 1 labels");
    assert_refused(t.view().slice('j', 1..)?.reshape("x", [9]), "without a copy");
    assert_refused(t.reshape_in_place("x", [11]), "cannot reshape [3, 4], of 12 elements, to [11]");
    assert_refused(t.to_scalar(), "is not a scalar");
    assert_refused(t.copy_from(&Array2::zeros((4, 3))), "shape [4, 3] into one of shape [3, 4]");
    assert_refused(device.from_vec("i", [3], vec![0.0; 2]), "has 3 elements, but the vector has 2");
    assert_untouched(&t)
}

fn sizes(device: &Device) -> Outcome {
    assert_refused(device.zeros::<f32>("ij", [usize::MAX, 2]), "overflows");
    assert_refused(device.zeros::<f32>("ijk", [0, 1 << 40, 1 << 40]), "overflows");
    assert_refused(device.zeros::<f64>("i", [1 << 61]), "overflows");
    assert_refused(TensorDescriptor::strided("i", [3], [isize::MIN]), "overflows");
    assert_refused(device.zeros::<f32>("i", [1 << 55]), "out of memory");

    let one = sevens(device, "", &[])?;
    let broadcast = one.view_as(0, &TensorDescriptor::strided("i", [1 << 55], [0])?)?;
    assert_refused(broadcast.try_clone(), "out of memory");
    assert_refused(broadcast.to_vec(), "out of memory");

    let modes: Vec<usize> = (0..=MAX_RANK).collect();
    assert_refused(
        device.zeros::<f32>(&modes, [1; MAX_RANK + 1]),
        "rank 65, above the limit of 64",
    );
    let deep = ArrayD::<f32>::zeros(vec![1; MAX_RANK + 1]);
    let mut sum = ndarray::arr0(0.0);
    assert_refused(cutensor::reduce(&deep.at(&modes), Reduce::Sum, &mut sum.at_mut("")), "rank 65");
    Ok(())
}

fn placeholders(device: &Device) -> Outcome {
    let mut c = sevens(device, "i", &[2])?;
    let absent = device.placeholder::<f32>(&c.descriptor().clone())?;
    assert_refused(cutensor::permute(&absent, &mut c), "a (i) is a placeholder");
    assert_refused(Permutation::new(&absent).plan(&c)?.run(&absent, &mut c), "is a placeholder");
    assert_refused(c.copy_from(&absent), "is a placeholder");
    assert_refused(absent.to_vec(), "is a placeholder");
    assert_refused(absent.to_device(&Device::cpu()), "is a placeholder");
    assert!(absent.as_ndarray().is_none());

    let overlapping = device.placeholder::<f32>(&TensorDescriptor::strided("i", [2], [0])?)?;
    assert_refused(Permutation::new(&absent).plan(&overlapping), "may overlap itself");
    assert_untouched(&c)
}

fn engines(device: &Device) -> Outcome {
    let (a, mut c) = (sevens(device, "i", &[2])?, sevens(device, "i", &[2])?);
    let (foreign, why) = match device.is_gpu() {
        true => (Engine::Cpu, "CPU: it cannot reach GPU memory"),
        false => (Engine::Cutlass, "CUTLASS: it needs a GPU"),
    };
    assert_refused(Contraction::new(&a, &a).engine(foreign).write_to(&mut c), why);
    assert_refused(device.with_engine(foreign), why);
    assert!(!device.engines().contains(&foreign));
    assert!(matches!(Device::cuda(usize::MAX), Err(Error::Unavailable { .. })));
    assert_untouched(&c)
}

fn host_and_gpu(device: &Device) -> Outcome {
    let (a, mut c) = (sevens(device, "i", &[2])?, sevens(device, "i", &[2])?);
    let host = ndarray::arr1(&[1.0, 2.0]);
    assert_refused(
        cutensor::contract(&a, &host.at("i"), &mut c),
        "b (i) is on cpu but the output (i) is on cuda:0",
    );
    assert_refused(cutensor::contract(&a, &host.at("i"), &mut c), "device.tensor(");
    let host_plan = Permutation::new(&host.at("i")).plan(&host.at("i"))?;
    assert_refused(host_plan.run(&a, &mut c), "it was made for cpu");
    assert_untouched(&c)
}

fn two_gpus(target: Target) -> Outcome {
    let (first, second) = (target.open()?, Device::cuda(1)?);
    let (a, mut c) = (sevens(&second, "i", &[2])?, sevens(&first, "i", &[2])?);
    assert_ne!(first, second);
    assert_refused(cutensor::contract(&a, &a, &mut c), "a (i) is on cuda:1");
    assert_untouched(&c)?;
    let moved = a.to_device(&first)?;
    cutensor::contract(&moved, &moved, &mut c)?;
    assert_eq!(c.to_vec()?, [49.0; 2]);
    Ok(())
}

/// A long sum may want a workspace, and a complex alpha wants a copy of the real operand.
fn each_allocation_failing(device: &Device, simulator: Simulator) -> Outcome {
    let failures = fail_each_allocation(device, &|granted, call| {
        simulator.failing_allocations(granted, call)
    })?;
    assert!(failures >= 4, "only {failures} allocations were made to fail");
    Ok(())
}

fn no_gpu() -> Outcome {
    assert!(matches!(Device::cuda(0), Err(Error::Unavailable { .. })));
    assert_eq!(Device::best(), Device::cpu());
    Ok(())
}
