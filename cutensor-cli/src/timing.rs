//! Timing work on a device.

use std::time::{Duration, Instant};

use cutensor::{Device, Result};

/// A timed batch lasts at least this long, so that the wait for a GPU is a small part of it.
const SHORTEST_BATCH: Duration = Duration::from_millis(10);

/// The median time of one `run`, after one that warms up, over about `duration`.
pub fn median_seconds(
    device: &Device,
    duration: Duration,
    mut run: impl FnMut() -> Result<()>,
) -> Result<f64> {
    run()?;
    device.synchronize()?;
    let (begin, mut batch, mut samples) = (Instant::now(), 1_u32, Vec::new());
    while samples.is_empty() || begin.elapsed() < duration {
        let start = Instant::now();
        (0..batch).try_for_each(|_| run())?;
        device.synchronize()?;
        match start.elapsed() {
            time if time < SHORTEST_BATCH => batch *= 2,
            time => samples.push(time.as_secs_f64() / f64::from(batch)),
        }
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}
