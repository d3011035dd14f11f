//! The tests that need Open MPI.

use std::process::Command;

use anyhow::Result;

use crate::{cargo, sim};

/// Runs networks across ranks, on the best device and on the simulator.
pub fn test() -> Result<()> {
    let version = Command::new("mpicc").arg("--showme:version").output();
    if !version.is_ok_and(|output| output.status.success()) {
        eprintln!("Open MPI is not installed, so its tests are ignored");
        return cargo::run(&mut cargo::test("ranks"));
    }
    let mut build = cargo::workspace("build", ["--quiet", "--features=mpi"]);
    build.args(["--test", "ranks", "--example", "amplitude"]);
    let built = cargo::artifacts(build)?;
    let program = |name| cargo::executable(&built, name);
    let mut ranks = Command::new(program("ranks")?);
    cargo::run(ranks.env("CUTENSOR_TEST_AMPLITUDE", program("amplitude")?))?;
    cargo::run(ranks.arg("ranks::2").envs(sim::environment(&sim::Options::new("sm_86"))?))
}
