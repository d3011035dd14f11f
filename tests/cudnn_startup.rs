//! How the cuDNN engine starts, or says why it cannot, on the simulated GPU.
//!
//! A process loads cuDNN once, so each scenario runs in a child: this program again, which prints
//! the plan of a convolution.

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use cutensor::prelude::*;
use cutensor_double::cudnn::{self, DOUBLES, Double};
use cutensor_double::{Ledger, run};
use gpu_sim_control::Simulator;
use libtest_mimic::{Arguments, Trial};

const CHILD: &str = "--child";
const FILE: &str = "CUTENSOR_CUDNN_LIBRARY";
const ROOT: &str = "CUTENSOR_CUDNN_ROOT";

/// A variable that changes what the double reports, and the reason that must follow.
const REFUSALS: [(&str, &str, &str); 5] = [
    ("CUDNN_DOUBLE_VERSION", "8801", "it is cuDNN 8.8.1, and only 8.9 and 9.x are supported"),
    ("CUDNN_DOUBLE_CUDA", "99000", "it was built for CUDA 99.0, but the driver only supports"),
    ("CUDNN_DOUBLE_CUDA", "9000", "but needs libcublasLt.so.9, which was not found"),
    ("CUDNN_DOUBLE_MAX_DEVICE", "750", "to sm_75"),
    ("CUDNN_DOUBLE_REFUSES_GPU", "1", "cudnnCreate returned CUDNN_STATUS_NOT_SUPPORTED"),
];

fn main() -> Result<ExitCode> {
    if std::env::args().any(|argument| argument == CHILD) {
        return convolve().map(|()| ExitCode::SUCCESS);
    }
    let mut trials = vec![
        trial("missing".to_owned(), || falls_back(child().env(FILE, "/no/cudnn"), "not found")),
        trial("real::incomplete".to_owned(), || {
            falls_back(child().env(ROOT, cudnn::root()?), "which was not found")
        }),
        trial("an_unusable_copy_hides_no_other".to_owned(), an_unusable_copy_hides_no_other),
        trial("later_part_missing".to_owned(), || {
            let mut command = child();
            command.env(ROOT, DOUBLES[1].build()?).env("CUDNN_DOUBLE_VERSION", "92900");
            falls_back(&mut command, "but needs libcudnn_engines_tensor_ir.so.9")
        }),
        trial("code_serves_its_major_version".to_owned(), || {
            let plan =
                run(child().env(ROOT, DOUBLES[1].build()?).env("CUDNN_DOUBLE_MAX_DEVICE", "800"))?;
            ensure!(plan.starts_with("cuDNN"), plan);
            Ok(())
        }),
        trial("real::front_alone".to_owned(), the_real_front_alone),
    ];
    for double in DOUBLES {
        let name = |scenario: &str| format!("{}::{scenario}", double.version);
        trials.push(trial(name("one_handle"), move || one_handle(double)));
        trials.push(trial(name("each_part_missing"), move || each_part_missing(double)));
        trials.extend(REFUSALS.map(|(variable, value, reason)| {
            trial(name(&format!("{variable}={value}")), move || {
                falls_back(child().env(ROOT, double.build()?).env(variable, value), reason)
            })
        }));
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    let can_run = Simulator::loaded().is_some() && cudnn::root().is_ok_and(|root| root.is_dir());
    Trial::test(name, || Ok(test()?)).with_ignored_flag(!can_run)
}

fn child() -> Command {
    let mut command = Command::new(std::env::current_exe().expect("a test has a file"));
    command.arg(CHILD).env_remove(FILE).env_remove(ROOT);
    command
}

/// Checks a convolution on two streams, and prints its plan and what a double has recorded.
fn convolve() -> Result<()> {
    for device in [Device::cuda(0)?, Device::cuda(0)?] {
        let x = device.from_vec("t", [2], vec![3.0_f32, 4.0])?;
        let mut y = device.zeros("t", [1])?;
        let plan = Convolution::new(&x, &x).plan(&y)?;
        plan.run(&x, &x, &mut y)?;
        assert_eq!(y.to_vec()?, [25.0]);
        assert_eq!(device.with_engine(Engine::Cudnn).is_ok(), plan.engine() == Engine::Cudnn);
        println!("{plan}");
    }
    if let Some(file) = std::env::var_os("CUDNN_DOUBLE_LEDGER") {
        let ledger = Ledger::of(file.as_ref(), "cudnnGetVersion").context("it is no double")?;
        println!("{} handle, {} objects left", ledger.handles_made(), ledger.undestroyed());
    }
    Ok(())
}

fn falls_back(child: &mut Command, reason: &str) -> Result<()> {
    let plan = run(child)?;
    ensure!(!plan.starts_with("cuDNN") && plan.contains(reason), "no {reason:?} in {plan}");
    Ok(())
}

/// cuDNN and cuBLAS lie as pip leaves them, out of the loader's sight.
fn one_handle(double: Double) -> Result<()> {
    let site = double.build()?;
    let file = site.join(format!("nvidia/cudnn/lib/libcudnn.so.{}", double.major));
    let report = run(child().env(ROOT, &site).env("CUDNN_DOUBLE_LEDGER", file))?;
    ensure!(report.starts_with("cuDNN") && report.ends_with("1 handle, 0 objects left\n"), report);
    // With no setting, a cuDNN of the system's may come first.
    let unaided = run(child().env("PYTHONPATH", &site))?;
    ensure!(unaided.starts_with("cuDNN") || unaided.contains("refuses this GPU"), unaided);
    Ok(())
}

/// A folder with copies of the files of `folder` for which `keep` holds.
fn copy_of(folder: &Path, keep: impl Fn(&str) -> bool) -> Result<tempfile::TempDir> {
    let copy = tempfile::tempdir()?;
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(&keep) {
            std::fs::copy(entry.path(), copy.path().join(entry.file_name()))?;
        }
    }
    Ok(copy)
}

fn each_part_missing(double: Double) -> Result<()> {
    let site = double.build()?;
    double.parts.iter().try_for_each(|part| {
        let missing = format!("libcudnn_{part}.so.{}", double.major);
        let copy = copy_of(&site.join("nvidia/cudnn/lib"), |name| name != missing)?;
        let reason = format!("but needs {missing}, which was not found");
        falls_back(child().env(ROOT, copy.path()).env("PYTHONPATH", &site), &reason)
    })
}

/// The real parts never unload, and find their base by its name. The first copy here is built for a
/// CUDA that no driver has, and the second fails unless its parts meet their own base.
fn an_unusable_copy_hides_no_other() -> Result<()> {
    let (site, folder) = (DOUBLES[1].build()?, tempfile::tempdir()?);
    let sites = ["newer", "usable"].map(|name| folder.path().join(name));
    for (own, cuda) in sites.iter().zip([99_000, 12_020]) {
        let lib = own.join("nvidia/cudnn/lib");
        std::fs::create_dir_all(&lib)?;
        let compile = |part: &str, code: String, flags: &[&str]| {
            let (name, source) = (format!("libcudnn_{part}.so.9"), folder.path().join("part.c"));
            std::fs::write(&source, code)?;
            let mut cc = Command::new("cc");
            cc.current_dir(&lib).args([
                "-shared",
                "-fPIC",
                "-o",
                &name,
                &format!("-Wl,-z,nodelete,-soname,{name}"),
            ]);
            run(cc.arg(source).args(flags))
        };
        let base = format!(
            "long cudnnGetVersion() {{ return 92700; }} long cudnnGetCudartVersion() {{ return {cuda}; }} \
             int only_in_{cuda};"
        );
        compile("graph", base, &[])?;
        compile(
            "ops",
            format!("extern int only_in_{cuda}; int *used = &only_in_{cuda};"),
            &["libcudnn_graph.so.9"],
        )?;
        for entry in site.join("nvidia/cudnn/lib").read_dir()? {
            let entry = entry?;
            if !lib.join(entry.file_name()).exists() {
                std::fs::copy(entry.path(), lib.join(entry.file_name()))?;
            }
        }
    }
    let plan = run(child().env("PYTHONPATH", std::env::join_paths(sites.iter().chain([&site]))?))?;
    ensure!(plan.starts_with("cuDNN"), plan);
    Ok(())
}

/// Any call into this file, even for its version, would abort the process.
fn the_real_front_alone() -> Result<()> {
    let copy = copy_of(&cudnn::root()?.join("lib"), |name| name == "libcudnn.so.9")?;
    falls_back(child().env(ROOT, copy.path()), "but needs libcudnn_graph.so.9")
}
