//! The `cutensor` command.

mod arguments;
mod commands;
mod network_file;
mod number;
mod timing;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

use commands::{bench, doctor, einsum, path};

/// Checks a CUDA installation, and contracts, plans and times einsum expressions
#[derive(Parser)]
#[command(name = "cutensor", version)]
enum Command {
    /// Check the GPUs, the driver, the CUDA toolkit and the libraries, and say how to mend them
    Doctor(doctor::Options),
    /// Evaluate an einsum expression on .npy or .npz files
    Einsum(einsum::Options),
    /// Find a contraction order, with its cost and peak memory
    Path(path::Options),
    /// Time an expression on each engine
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let out: &mut dyn Write = &mut io::stdout().lock();
    let outcome = match Command::parse() {
        Command::Doctor(options) => doctor::run(&options, out),
        Command::Einsum(options) => einsum::run(&options, out),
        Command::Path(options) => path::run(&options, out),
        Command::Bench(options) => bench::run(&options, out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if reader_has_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// As `head` does, once it has its lines.
fn reader_has_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
