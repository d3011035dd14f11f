//! A gate in place beside a contraction into a second state, and `norm` beside a plain sum.
//!
//! `cargo bench -p benches --bench algebra` prints each ratio of times, from the best of a few runs.

use std::time::Duration;

use anyhow::Result;
use benches::Clock;
use cutensor::prelude::*;
use cutensor::{Complex64, apply, norm};

const QUBITS: usize = 24;
const ROUNDS: usize = 4;

fn main() -> Result<()> {
    let device = Device::best();
    let clock = Clock::of(&device)?;
    let qubits = Vec::from_iter(0..QUBITS);
    let mut state = device.random::<Complex64>(&qubits, [2; QUBITS], 0)?;
    let mut second = state.try_clone()?;
    println!("{QUBITS} qubits of Complex64 on {device}");

    let all_targets: [&[usize]; 8] =
        [&[0], &[12], &[23], &[0, 1], &[3, 17], &[22, 23], &[0, 5, 11, 23], &[10, 11, 12, 13, 14]];
    for targets in all_targets {
        let output = |&qubit: &usize| if targets.contains(&qubit) { QUBITS + qubit } else { qubit };
        let modes: Vec<_> = targets.iter().map(output).chain(targets.iter().copied()).collect();
        let gate = device.random::<Complex64>(&modes, vec![2; modes.len()], 1)?;
        let mut second = second.at_mut(qubits.iter().map(output).collect::<Vec<_>>());
        compare(&format!("gate on {targets:?}"), &clock, |is_ours| match is_ours {
            true => apply(&gate, targets, &mut state),
            false => cutensor::contract(&gate, &state, &mut second),
        })?;
    }
    compare("norm", &clock, |is_ours| match is_ours {
        true => norm(&state).map(drop),
        false => Reduction::new(&state, Reduce::Sum).to_tensor("")?.to_scalar().map(drop),
    })
}

/// Times `work` in turn as the call that is measured, and as what it is held against.
fn compare(
    name: &str,
    clock: &Clock,
    mut work: impl FnMut(bool) -> cutensor::Result<()>,
) -> Result<()> {
    let mut best = [Duration::MAX; 2];
    for _ in 0..ROUNDS {
        for (best, is_ours) in best.iter_mut().zip([true, false]) {
            *best = clock.time(|| Ok(work(is_ours)?))?.min(*best);
        }
    }
    let [ours, other] = best;
    println!("{name:<32}{ours:>10.1?} against {other:>8.1?}: {:.2}", ours.div_duration_f64(other));
    Ok(())
}
