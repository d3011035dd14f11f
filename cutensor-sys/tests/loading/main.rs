//! Loads NVIDIA's real libraries, and searches installations that the tests fake.
//!
//! What a process has loaded decides what it loads next, so each search runs in a child: this
//! program again, with [`probe::ARGUMENT`].
//!
//! For another system, `CUTENSOR_TEST_PROBE` is a script that runs its build of this program in an
//! emulator, and `CUTENSOR_TEST_CC` is its C compiler.

mod cusolver;
mod discovery;
mod probe;
mod real;
mod sandbox;
mod windows;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some(probe::ARGUMENT) => probe::report(),
        Some(cusolver::ARGUMENT) => cusolver::report(),
        _ => {
            let trials =
                [discovery::trials(), real::trials(), cusolver::trials(), windows::trials()];
            let trials = trials.into_iter().flatten().collect();
            return libtest_mimic::run(&Arguments::from_args(), trials).exit_code();
        }
    }
    ExitCode::SUCCESS
}

/// A test that is ignored unless it is `possible` here. All of them need Linux's loader and linker.
fn trial(
    name: String,
    possible: bool,
    test: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
        .with_ignored_flag(!(possible && cfg!(target_os = "linux")))
}
