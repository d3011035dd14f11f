//! The most multiply-adds that this machine does, which no product can exceed.

use std::hint::black_box;
use std::time::Instant;

/// Enough independent sums to hide the latency of any core.
const SUMS: usize = 12;
const ROUNDS: usize = 1_000_000;

/// Returns the flops that it did, in vectors of `LANES`.
#[inline(always)]
fn multiply<const LANES: usize>() -> usize {
    let (mut sums, factors) = black_box(([[1.0_f64; LANES]; SUMS], [0.5_f64; LANES]));
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            for lane in 0..LANES {
                sum[lane] = factors[lane].mul_add(factors[lane], sum[lane]);
            }
        }
    }
    black_box(sums);
    2 * LANES * SUMS * ROUNDS
}

#[cfg(target_arch = "x86_64")]
fn in_widest_vectors() -> usize {
    #[target_feature(enable = "avx512f")]
    fn avx512() -> usize {
        multiply::<8>()
    }
    #[target_feature(enable = "avx2,fma")]
    fn avx2() -> usize {
        multiply::<4>()
    }
    assert!(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"));
    // SAFETY: the processor has the features.
    unsafe { if is_x86_feature_detected!("avx512f") { avx512() } else { avx2() } }
}

/// Two of NEON's vectors to a sum, as its cores have up to four units.
#[cfg(not(target_arch = "x86_64"))]
fn in_widest_vectors() -> usize {
    multiply::<4>()
}

/// The flops a second in `f64`, of all of rayon's threads at once.
#[unsafe(no_mangle)]
pub extern "C" fn peak() -> f64 {
    // Each thread times itself, as one may wake late.
    let speeds = rayon::broadcast(|_| {
        let start = Instant::now();
        in_widest_vectors() as f64 / start.elapsed().as_secs_f64()
    });
    speeds.into_iter().sum()
}
