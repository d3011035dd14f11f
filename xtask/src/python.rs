//! The Python package, laid out from a build of the workspace so that it shares that build's work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cargo, sim};

pub fn sources() -> PathBuf {
    cargo::workspace_root().join("cutensor-python")
}

/// Its tests, with two simulated GPUs.
pub fn test() -> Result<()> {
    let (folder, site) = (cargo::workspace_root().join("target/python"), tempfile::tempdir()?);
    lay_out("dev", site.path())?;
    let python = environment(&folder)?;
    cargo::run(pip_install(&python).arg("-r").arg(sources().join("tests/requirements.txt")))?;

    let gpus = sim::Options { devices: Some(2), ..sim::Options::new("sm_86") };
    let mut pytest = Command::new(python);
    pytest.args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider"]).arg(sources().join("tests"));
    pytest.envs(sim::environment(&gpus)?).env("CUTENSOR_CUSOLVER_LIBRARY", "/no/cusolver");
    cargo::run(pytest.env("PYTHONPATH", site.path()))
}

/// Builds the package, and puts it in `site` as pip would.
pub fn lay_out(profile: &str, site: &Path) -> Result<()> {
    // Naming a test brings in the features that the other stages' dependencies have.
    let mut build = cargo::workspace("build", ["--profile", profile, "--lib", "--test=layers"]);
    // The simulator has a build of its own, which this one would overwrite.
    build.arg("--exclude=gpu-sim").env("PYO3_BUILD_EXTENSION_MODULE", "1");
    let built = cargo::artifacts(build)?.into_iter().find(|built| built.name == "cutensor_rs");
    let library = built.context("cargo did not build the Python package")?.path;

    let package = site.join("cutensor_rs");
    fs::create_dir(&package)?;
    for entry in fs::read_dir(sources().join("python/cutensor_rs"))? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), package.join(entry.file_name()))?;
        }
    }
    cargo::run(Command::new("strip").arg(library).arg("-o").arg(package.join("_native.abi3.so")))
}

/// Makes a virtual environment in `folder`, and returns its interpreter.
pub fn environment(folder: &Path) -> Result<PathBuf> {
    cargo::run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    Ok(folder.join("bin/python"))
}

pub fn pip_install(python: &Path) -> Command {
    let mut pip = Command::new(python);
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]);
    pip
}
