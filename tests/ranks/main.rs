//! Networks across MPI ranks, on this machine alone. Ignored without the feature `mpi`.
//!
//! The tests start this program again under `mpirun`, with [`IS_RANK`] set.

#[cfg(feature = "mpi")]
mod rank;
#[cfg(feature = "mpi")]
mod signed_minima;

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};

const IS_RANK: &str = "CUTENSOR_TEST_IS_RANK";

/// The example of that name, built with the feature `mpi`.
const AMPLITUDE: &str = "CUTENSOR_TEST_AMPLITUDE";

fn main() -> ExitCode {
    #[cfg(feature = "mpi")]
    if env::var_os(IS_RANK).is_some() {
        rank::run().expect("this rank failed");
        return ExitCode::SUCCESS;
    }
    let mut trials = Vec::new();
    for ranks in 1..=3 {
        let trial = Trial::test(format!("ranks::{ranks}"), move || {
            let printed = mpirun(ranks, &env::current_exe()?)?;
            assert_eq!(printed.matches(&format!(" of {ranks} passed")).count(), ranks, "{printed}");
            Ok(())
        });
        trials.push(trial.with_ignored_flag(!cfg!(feature = "mpi")));
    }
    let example = Trial::test("example", || {
        let printed = mpirun(2, env::var(AMPLITUDE)?.as_ref())?;
        assert_eq!(printed.matches("against ndarray").count(), 1, "{printed}");
        Ok(())
    });
    trials.push(example.with_ignored_flag(env::var_os(AMPLITUDE).is_none()));
    // Ranks spin while they wait.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// Returns all that the ranks printed.
fn mpirun(ranks: usize, program: &Path) -> Result<String, Failed> {
    let mut mpirun = Command::new("mpirun");
    // A hang becomes a failure. Containers run as root, and may have fewer cores than ranks.
    mpirun.args(["--timeout", "120", "--allow-run-as-root", "--oversubscribe"]);
    // Shared memory and the loopback interface alone.
    mpirun.args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]);
    mpirun.args(["--mca", "oob_tcp_if_include", "lo", "--host", &format!("localhost:{ranks}")]);
    let output = mpirun.args(["-n", &ranks.to_string()]).arg(program).env(IS_RANK, "1").output()?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    if output.status.success() { Ok(printed) } else { Err(printed.into()) }
}
