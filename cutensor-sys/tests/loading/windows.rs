//! The search on Windows, among faked DLLs. `cargo xtask test windows` runs the child under Wine.
//!
//! A path is absolute there only with its drive, which for the sandbox is Z.

use std::{env, fs};

use anyhow::Result;
use libtest_mimic::Trial;

use crate::cusolver;
use crate::discovery::{Test, named};
use crate::sandbox::{Sandbox, cutensor_source, driver_source};

pub fn trials() -> Vec<Trial> {
    let has_mingw = env::var("CUTENSOR_TEST_CC").is_ok_and(|compiler| compiler.contains("mingw"));
    let tests = named![
        each_kind_of_installation_is_found,
        the_driver_picks_the_build,
        a_missing_import_is_named_or_found,
        cusolver_finds_what_its_imports_import,
        other_files_are_refused,
    ];
    let trial = |(name, test): (&str, Test)| {
        crate::trial(format!("windows::{name}"), has_mingw, move || test(&Sandbox::new()?))
    };
    tests.map(trial).into()
}

/// Wine puts this variable's folders on the `PATH`.
const PATH: &str = "WINEPATH";

fn each_kind_of_installation_is_found(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("python/python.exe", "")?;
    for (variable, value, folder) in [
        ("CUTENSOR_ROOT", "~/archive", "archive/lib/12"),
        ("CUDA_PATH", "Z:~/cuda", "cuda/bin/x64"),
        ("CONDA_PREFIX", "Z:~/conda", "conda/Library/bin"),
        ("VIRTUAL_ENV", "Z:~/venv", "venv/Lib/site-packages/cutensor/bin"),
        ("PYTHONPATH", "Z:~/other;Z:~/target", "target/cutensor/bin"),
        (PATH, "Z:~/python", "python/Lib/site-packages/cutensor/bin"),
    ] {
        let file = format!("{folder}/cutensor.dll");
        sandbox.cutensor(&file, 20002, 12000, &[])?;
        assert_eq!(sandbox.find(&[(variable, value)])?.get("path"), format!("~/{file}"));
    }
    assert_eq!(sandbox.find(&[(PATH, "~/cuda/bin/x64")])?.get("path"), "cutensor.dll");
    assert_eq!(sandbox.find(&[])?.get("cutensor.dll"), "not found");
    Ok(())
}

fn the_driver_picks_the_build(sandbox: &Sandbox) -> Result<()> {
    sandbox.cutensor("archive/bin/12/cutensor.dll", 20900, 12000, &[])?;
    sandbox.cutensor("archive/bin/13/cutensor.dll", 20900, 13000, &[])?;
    for (driver, cuda) in [(13000, "13.0"), (12040, "12.0")] {
        sandbox.library("system/nvcuda.dll", &driver_source(driver), &[])?;
        let report = sandbox.find(&[("CUTENSOR_ROOT", "~/archive"), (PATH, "~/system")])?;
        assert_eq!(report.get("cuda"), cuda);
    }
    Ok(())
}

/// Builds `file` from `source`. It calls into each of `imports`, or Windows would not load them.
fn importing(sandbox: &Sandbox, file: &str, source: &str, imports: &[&str]) -> Result<()> {
    let function = |file: &str| file.replace(['/', '.'], "_");
    let calls: String =
        imports.iter().map(|import| format!("int {0}(); {0}();", function(import))).collect();
    sandbox.library(
        file,
        &format!("{source} int {}() {{ {calls} return 0; }}", function(file)),
        imports,
    )
}

fn a_missing_import_is_named_or_found(sandbox: &Sandbox) -> Result<()> {
    let imports = ["site/nvidia/cublas/bin/cublasLt64_12.dll", "site/cutensor/bin/runtime.dll"];
    imports.iter().try_for_each(|import| importing(sandbox, import, "", &[]))?;
    let file = "site/cutensor/bin/cutensor.dll";
    importing(sandbox, file, &cutensor_source(20002, 12000), &imports)?;
    let find = || sandbox.find(&[("CUTENSOR_ROOT", "~/site")]);
    assert_eq!(find()?.get("version"), "2.0.2");

    let on_path = sandbox.find(&[(PATH, "~/site/cutensor/bin")])?;
    let needs = |name| format!("it is there, but needs {name}, which was not found");
    assert_eq!(on_path.get("cutensor.dll"), needs("cublasLt64_12.dll"));

    fs::remove_file(sandbox.path(imports[1]))?;
    assert_eq!(find()?.get(&format!("~/{file}")), needs("runtime.dll"));
    Ok(())
}

fn cusolver_finds_what_its_imports_import(sandbox: &Sandbox) -> Result<()> {
    let [linker, sparse, solver] = [
        "site/nvidia/nvjitlink/bin/nvJitLink_120_0.dll",
        "site/nvidia/cusparse/bin/cusparse64_12.dll",
        "site/nvidia/cusolver/bin/cusolver64_11.dll",
    ];
    importing(sandbox, linker, "", &[])?;
    importing(sandbox, sparse, "", &[linker])?;
    importing(sandbox, solver, &cusolver::source([11, 7, 5]), &[sparse])?;
    let find = || sandbox.find_with(cusolver::ARGUMENT, &[("PYTHONPATH", "Z:~/site")]);
    assert_eq!(find()?.get("path"), format!("~/{solver}"));

    fs::remove_file(sandbox.path(linker))?;
    let missing = "it is there, but needs nvJitLink_120_0.dll, which was not found";
    assert_eq!(find()?.get(&format!("~/{solver}")), missing);
    Ok(())
}

fn other_files_are_refused(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("text.dll", &"This is no library.\n".repeat(10))?;
    importing(sandbox, "empty.dll", "", &[])?;
    for (file, reason) in [
        ("~/text.dll", "(os error 193)"),
        ("~/empty.dll", "it does not export cutensorGetVersion"),
        ("~/absent.dll", "not found"),
    ] {
        let report = sandbox.find(&[("CUTENSOR_LIBRARY", file)])?;
        assert!(report.get(file).ends_with(reason), "{report:?}");
    }
    Ok(())
}
