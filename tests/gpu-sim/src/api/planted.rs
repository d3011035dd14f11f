//! The fault that a test has planted in some kernels, with `GPU_SIM_FAULT=FAULT:PART_OF_NAME`.

use std::sync::{Arc, LazyLock};

use crate::fault::{Result, fault};
use crate::memory::{self, Allocation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Planted {
    /// The driver refuses the launch.
    Refuse,
    /// The kernel stops its context, as a stray access would.
    Crash,
    /// It stores zeros, and reports success.
    Zeros,
    /// It gets one number wrong.
    Wrong,
}

impl Planted {
    pub fn in_kernel(name: &str) -> Option<Self> {
        static SETTING: LazyLock<Option<(Planted, String)>> = LazyLock::new(|| {
            let setting = std::env::var("GPU_SIM_FAULT").ok()?;
            let (fault, part) =
                setting.split_once(':').expect("GPU_SIM_FAULT is FAULT:PART_OF_NAME");
            let fault = match fault {
                "refuse" => Planted::Refuse,
                "crash" => Planted::Crash,
                "zeros" => Planted::Zeros,
                "wrong" => Planted::Wrong,
                _ => panic!("GPU_SIM_FAULT: {fault} is none of refuse, crash, zeros and wrong"),
            };
            Some((fault, part.to_owned()))
        });
        SETTING.as_ref().filter(|(_, part)| name.contains(part)).map(|&(fault, _)| fault)
    }

    /// Calls `run`, and spoils what that changes in the allocations that `parameters` point into.
    pub fn spoil<R>(self, parameters: &[u8], run: impl FnOnce() -> Result<R>) -> Result<R> {
        if self == Self::Crash {
            fault!(IllegalAddress, "the planted fault has struck");
        }
        let words = parameters.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let mut reached: Vec<_> = words.filter_map(|word| memory::resolve(word, 1).ok()).collect();
        reached.sort_by_key(|allocation| allocation.base);
        reached.dedup_by_key(|allocation| allocation.base);
        let before: Vec<_> = reached.iter().map(contents).collect();
        let result = run()?;

        for (allocation, before) in reached.iter().zip(before) {
            let after = contents(allocation);
            let mut changed = (0..after.len()).filter(|&at| after[at] != before[at]);
            let write = |at: usize, byte| allocation.write(allocation.base + at as u64, &[byte]);
            match self {
                Self::Zeros => changed.for_each(|at| write(at, 0)),
                _ => changed.next_back().into_iter().for_each(|at| write(at, after[at] ^ 0x40)),
            }
        }
        Ok(result)
    }
}

fn contents(allocation: &Arc<Allocation>) -> Vec<u8> {
    let start = allocation.host_pointer(allocation.base, allocation.len);
    // SAFETY: the range is the allocation's mapping, which only the calling kernel uses.
    unsafe { std::slice::from_raw_parts(start, allocation.len) }.to_vec()
}
