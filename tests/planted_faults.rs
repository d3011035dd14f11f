//! Faults that are planted in the simulator and the doubles never reach a caller's result.
//!
//! A process sets faulty code aside for good, so each scenario runs in a child: this program again,
//! which checks its results and prints its plans.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use cutensor::interop::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cutensor::prelude::*;
use cutensor::{Error, Status, einsum, f16, interop};
use cutensor_double::{DOUBLES, RELEASES, cudnn, run};
use gpu_sim_control::Simulator;
use libtest_mimic::{Arguments, Trial};
use ndarray::{Array2, ArrayD, IxDyn};

const SCENARIO: &str = "CUTENSOR_TEST_SCENARIO";
const TRIALS: &str = "CUTENSOR_KNOWN_ANSWERS";

/// Each fault, and what a plan's reason has to say of it.
const FAULTS: [(&str, &str); 3] = [
    ("wrong", "known numbers wrong"),
    ("zeros", "known numbers wrong"),
    ("refuse", "its trial was refused"),
];

fn main() -> Result<ExitCode> {
    if let Ok(scenario) = std::env::var(SCENARIO) {
        let device = Device::cuda(0)?;
        match scenario.as_str() {
            "product" => product(&device, false),
            "autotuned" => product(&device, true),
            "graph" => graph(&device),
            "network" => network(&device),
            "pinned" => pinned(&device),
            "in_place" => in_place(&device),
            "global_capture" => global_capture(&device),
            "convolution" => convolution::<f32>(&device, &[9], Precision::Full),
            "3d_f16" => convolution::<f16>(&device, &[3, 4, 5], Precision::Full),
            _ => convolution::<f32>(&device, &[3, 4, 5], Precision::Tf32),
        }?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut trials = Vec::new();
    let mut add = |name: String, test: Box<dyn FnOnce() -> Result<()> + Send>| {
        let can_run = Simulator::loaded().is_some() && RELEASES.iter().all(|it| it.is_installed());
        trials.push(Trial::test(name, || Ok(test()?)).with_ignored_flag(!can_run));
    };
    for (fault, reason) in FAULTS {
        add(format!("kernel::{fault}"), Box::new(move || kernel_is_set_aside(fault, reason, "on")));
        add(
            format!("cutensor::{fault}"),
            Box::new(move || {
                prints(
                    &mut on_cutensor("product", fault)?,
                    &["CUTLASS on", "the contraction of f32 is set aside", reason],
                )
            }),
        );
        add(
            format!("cudnn::{fault}"),
            Box::new(move || {
                prints(
                    &mut on_cudnn("convolution", fault)?,
                    &["CUTLASS on", "is set aside", reason],
                )
            }),
        );
    }
    let refused = "was refused at launch";
    add(
        "kernel::refused_later".into(),
        Box::new(move || kernel_is_set_aside("refuse", refused, "off")),
    );
    for scenario in ["product", "autotuned", "graph", "network", "pinned", "in_place"] {
        add(
            format!("cutensor::refused_later::{scenario}"),
            Box::new(move || {
                let fault = if scenario == "in_place" { "fail" } else { "refuse" };
                let words: &[_] = if scenario == "product" || scenario == "autotuned" {
                    &["CUTLASS on", refused]
                } else {
                    &[]
                };
                prints(on_cutensor(scenario, fault)?.env(TRIALS, "off"), words)
            }),
        );
    }
    add(
        "cudnn::refused_later".into(),
        Box::new(move || {
            prints(on_cudnn("convolution", "refuse")?.env(TRIALS, "off"), &["CUTLASS on", refused])
        }),
    );
    add(
        "a_trial_spoils_no_capture".into(),
        Box::new(|| prints(&mut child("global_capture")?, &[])),
    );
    add(
        "without_trials_the_fault_is_real".into(),
        Box::new(|| {
            let failure = run(on_cutensor("product", "wrong")?.env(TRIALS, "off")).err();
            ensure!(
                failure.is_some_and(|error| format!("{error:#}").contains("the product is wrong"))
            );
            Ok(())
        }),
    );
    add(
        "a_bad_setting_is_an_error".into(),
        Box::new(|| {
            let failure = run(child("product")?.env(TRIALS, "maybe")).err();
            ensure!(
                failure.is_some_and(|error| format!("{error:#}").contains("neither on nor off"))
            );
            Ok(())
        }),
    );
    for (scenario, versions) in
        [("3d_f16", [90700, 90800, 91400, 91500]), ("3d_tf32", [91001, 91002, 91501, 91600])]
    {
        add(
            format!("cudnn::known_faults::{scenario}"),
            Box::new(move || {
                versions.into_iter().zip([false, true, true, false]).try_for_each(
                    |(version, is_faulty)| {
                        let words: &[_] = if is_faulty {
                            &["CUTLASS on", "give wrong 3-D results"]
                        } else {
                            &["cuDNN on"]
                        };
                        prints(
                            on_cudnn(scenario, "none")?
                                .env("CUDNN_DOUBLE_VERSION", version.to_string()),
                            words,
                        )
                    },
                )
            }),
        );
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn child(scenario: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.env(SCENARIO, scenario).env_remove("CUTENSOR_LIBRARY").env_remove(TRIALS);
    Ok(command)
}

fn on_cutensor(scenario: &str, fault: &str) -> Result<Command> {
    let ([.., newest], mut command) = (DOUBLES, child(scenario)?);
    command.env("CUTENSOR_LIBRARY", newest.build()?);
    command.env("CUTENSOR_DOUBLE_FAULT", format!("{fault}:contraction"));
    Ok(command)
}

fn on_cudnn(scenario: &str, fault: &str) -> Result<Command> {
    let ([.., newest], mut command) = (cudnn::DOUBLES, child(scenario)?);
    command.env("CUTENSOR_CUDNN_ROOT", newest.build()?);
    command.env("CUDNN_DOUBLE_FAULT", format!("{fault}:convolution"));
    Ok(command)
}

fn prints(child: &mut Command, words: &[&str]) -> Result<()> {
    let printed = run(child)?;
    ensure!(words.iter().all(|word| printed.contains(word)), "not all of {words:?} in {printed}");
    Ok(())
}

/// Plants the fault in whichever kernel a sound card would use.
fn kernel_is_set_aside(fault: &str, reason: &str, trials: &str) -> Result<()> {
    let kernels =
        |printed: String| Some(printed.split("; kernel ").nth(1)?.split(',').next()?.to_owned());
    let usual = kernels(run(&mut child("product")?)?).context("the plan names no kernel")?;
    let faulty = usual.split_whitespace().next().context("the name is empty")?;
    let printed = run(child("product")?
        .env("GPU_SIM_FAULT", format!("{fault}:{faulty}"))
        .env(TRIALS, trials))?;
    ensure!(printed.contains(faulty) && printed.contains(reason), printed);
    ensure!(kernels(printed).is_some_and(|used| !used.contains(faulty)));
    Ok(())
}

fn factors(device: &Device) -> Result<([Tensor<f32>; 3], ArrayD<f32>)> {
    let x = Array2::from_shape_fn((70, 41), |(i, k)| ((3 * i + k) % 7) as f32 - 3.0);
    let y = Array2::from_shape_fn((41, 67), |(k, j)| ((k + 2 * j) % 5) as f32 - 2.0);
    let tensors =
        [device.tensor("ik", &x)?, device.tensor("kj", &y)?, device.zeros("ij", [70, 67])?];
    Ok((tensors, x.dot(&y).into_dyn()))
}

/// Adds twice, so that a run that was repeated in part would show.
fn product(device: &Device, autotune: bool) -> Result<()> {
    let ([a, b, mut d], expected) = factors(device)?;
    let builder = Contraction::new(&a, &b).autotune(autotune);
    let plan = builder.plan(&d)?;
    plan.run_scaled(1.0, &a, &b, 1.0, &mut d)?;
    builder.add_to(&mut d)?;
    ensure!(d.to_ndarray()? == expected * 2.0, "the product is wrong");
    println!("{plan}");
    Ok(())
}

fn graph(device: &Device) -> Result<()> {
    let ([a, b, mut d], expected) = factors(device)?;
    device.capture(|| Contraction::new(&a, &b).add_to(&mut d))?.replay()?;
    ensure!(d.to_ndarray()? == expected, "the product is wrong");
    Ok(())
}

fn network(device: &Device) -> Result<()> {
    let ([a, b, _], expected) = factors(device)?;
    let squares = einsum("ik,kj,il,lj->", &[&a, &b, &a, &b])?.to_scalar()?;
    ensure!(squares == (&expected * &expected).sum(), "the product is wrong");
    Ok(())
}

fn pinned(device: &Device) -> Result<()> {
    let ([a, b, mut d], _) = factors(device)?;
    let error = Contraction::new(&a, &b).engine(Engine::Cutensor).write_to(&mut d).unwrap_err();
    assert!(matches!(error, Error::Backend { .. }), "{error}");
    // CUTENSOR_STATUS_NOT_SUPPORTED
    assert_eq!(error.status(), Some(Status::Cutensor(15)));
    Ok(())
}

/// A failed call may have written a part of the sum that it adds to, so that run is an error.
fn in_place(device: &Device) -> Result<()> {
    let ([a, b, mut d], expected) = factors(device)?;
    let error = Contraction::new(&a, &b).add_to(&mut d).unwrap_err();
    // CUTENSOR_STATUS_EXECUTION_FAILED
    assert_eq!(error.status(), Some(Status::Cutensor(13)));
    d.fill(0.0)?;
    Contraction::new(&a, &b).add_to(&mut d)?;
    ensure!(d.to_ndarray()? == expected, "the product is wrong");
    Ok(())
}

/// The first plan is made inside a capture that forbids every thread to wait.
fn global_capture(device: &Device) -> Result<()> {
    let ([a, b, mut d], expected) = factors(&device.with_workspace_limit(0))?;
    let stream = interop::stream(device).context("a GPU has a stream")?;
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    cutensor::contract(&a, &b, &mut d)?;
    stream.end_capture(CUgraphInstantiate_flags(0))?.context("it captured work")?.launch()?;
    ensure!(d.to_ndarray()? == expected, "the product is wrong");
    Ok(())
}

/// Ones, with a filter of 2 along each spatial mode, and a bias.
fn convolution<T: Element + From<u8>>(
    device: &Device,
    extents: &[usize],
    precision: Precision,
) -> Result<()> {
    let filled = |leading: &str, sizes: [usize; 2], spatial: Vec<usize>| {
        let shape = [&sizes[..], &spatial].concat();
        device.tensor(
            format!("{leading}{}", &"dhw"[..extents.len()]),
            &ArrayD::from_elem(IxDyn(&shape), T::from(1)),
        )
    };
    let x = filled("nc", [2, 3], extents.to_vec())?;
    let w = filled("kc", [4, 3], vec![2; extents.len()])?;
    let mut y = filled("nk", [2, 4], extents.iter().map(|extent| extent - 1).collect())?;
    let bias = device.from_vec("k", [4], vec![T::from(5); 4])?;
    let plan = Convolution::new(&x, &w).plus(&bias).precision(precision).plan(&y)?;
    plan.run_plus(&x, &w, &bias, &mut y)?;
    let expected = T::from((3 << extents.len()) + 5);
    ensure!(y.to_vec()?.iter().all(|&value| value == expected), "the convolution is wrong");
    println!("{plan}");
    Ok(())
}
