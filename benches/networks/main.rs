//! The time to plan and run the networks that fit, and what the objective and rescaling add to it.
//!
//! `cargo bench --bench networks -- [NAME]` shows a table, and writes one JSON object a network to
//! standard output, for `beside_numpy.py`.

use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use cutensor::prelude::*;
use cutensor::{Network, NetworkRun, Objective};

#[derive(Parser)]
struct Arguments {
    /// Only the networks whose names contain this
    #[arg(default_value = "")]
    name: String,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

const RUNS: usize = 7;

fn main() -> Result<()> {
    let Arguments { name, .. } = Arguments::parse();
    let device = Device::cpu();
    eprintln!("| Network | Plan and run | Run | Fewest multiply-adds | No rescaling | Scaled |");
    eprintln!("|---|---|---|---|---|---|");
    let cases = cases::networks();
    for case in cases.iter().filter(|it| it.name.contains(&name) && it.numpy_checksum.is_some()) {
        let load = |((shape, values), modes)| device.from_vec(modes, shape, values);
        let operands = case.operands().zip(&case.inputs).map(load);
        let operands = operands.collect::<Result<Vec<_>, _>>()?;

        let start = Instant::now();
        let network = Network::new(&case.inputs, &case.output, case.extents.clone())?;
        let plan = network.plan(&device)?;
        let result = plan.run(&operands)?;
        let seconds = start.elapsed().as_secs_f64();
        let checksum = case.checksum(&result.to_vec()?);
        let record =
            serde_json::json!({ "name": case.name, "seconds": seconds, "checksum": checksum });
        println!("{record}");

        let fewest = network.clone().objective(Objective::MultiplyAdds).plan(&device)?;
        let plain = network.rescale(false).plan(&device)?;
        let runs = fastest([
            &|| plan.run(&operands).map(drop),
            &|| fewest.run(&operands).map(drop),
            &|| plain.run(&operands).map(drop),
            &|| NetworkRun::new(&plan, &operands).to_scaled().map(drop),
        ])?;
        let cells = [seconds].into_iter().chain(runs).map(|time| format!(" {:.2} |", 1e3 * time));
        eprintln!("| {} |{}", case.name, cells.collect::<String>());
    }
    Ok(())
}

/// The least seconds of each. They take turns, so that a busy moment slows all alike.
fn fastest<const N: usize>(runs: [&dyn Fn() -> cutensor::Result<()>; N]) -> Result<[f64; N]> {
    let mut least = [f64::INFINITY; N];
    for _ in 0..RUNS {
        for (run, least) in runs.iter().zip(&mut least) {
            let start = Instant::now();
            run()?;
            *least = least.min(start.elapsed().as_secs_f64());
        }
    }
    Ok(least)
}
