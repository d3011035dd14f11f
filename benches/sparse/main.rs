//! Block-sparse tensors on the CPU. `benches/sparse/run` sets the sweeps beside their peers.

#[allow(dead_code, reason = "the example's `main` is not timed")]
#[path = "../../examples/dmrg.rs"]
mod dmrg;
mod products;

use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use cutensor::prelude::*;

/// So small that Lanczos always takes all its vectors, as the peers are made to.
const TOLERANCE: f64 = 1e-13;

#[derive(Parser)]
enum Command {
    /// Times contractions of large and of tiny blocks, and their planning
    Products,
    /// Prints the seconds, the energy and the largest bond of a symmetric sweep, and then of a dense one
    Sweeps {
        sites: usize,
        bond: usize,
        /// The sweeps that come first, and are not timed
        warm_up: usize,
    },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Products => products::report(),
        Command::Sweeps { sites, bond, warm_up } => sweeps(sites, bond, warm_up),
    }
}

fn sweeps(sites: usize, bond: usize, warm_up: usize) -> Result<()> {
    let mut symmetric = dmrg::symmetric::Chain::neel(&Device::cpu(), sites)?;
    symmetric.tolerance = TOLERANCE;
    (0..warm_up).try_for_each(|_| symmetric.sweep(bond).map(drop))?;
    let states = symmetric.states.iter().map(|state| state.to_dense());
    let mut dense = dmrg::dense::Chain::new(states.collect::<cutensor::Result<_>>()?)?;
    dense.tolerance = TOLERANCE;

    let largest = dense.states.iter().map(|state| state.shape()[0]).max().unwrap_or(0);
    let time = |sweep: &mut dyn FnMut() -> cutensor::Result<(f64, f64)>| {
        let start = Instant::now();
        sweep().map(|(energy, _)| println!("{} {energy} {largest}", start.elapsed().as_secs_f64()))
    };
    time(&mut || symmetric.sweep(bond))?;
    Ok(time(&mut || dense.sweep(bond))?)
}
