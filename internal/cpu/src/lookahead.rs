//! Software prefetching of the next block while the current one is computed.
//!
//! A block is many short runs of memory, more than a hardware prefetcher follows. So a kernel asks
//! for the next block's cache lines itself, a few at each of its steps.

use cutensor_core::axes::sorted;
use cutensor_core::{Axis, volume};

use crate::caches::caches;
use crate::layout::offsets;
use crate::memory::{LINE, Pointer, held};

/// The low bits of an offset, which store its slot. They are too low to matter to a prefetch.
const SLOT_BITS: isize = 3;

/// The most cache lines that are prefetched. They must fit in the second cache beside the current block.
fn max_lines() -> usize {
    caches().l2 / 16 * 9 / LINE
}

/// The offsets of the cache lines of a block, in some of its operands.
#[derive(Debug, Default)]
pub(crate) struct Lines(Vec<isize>);

impl Lines {
    /// Adds the lines of `slot`, whose elements have `size` bytes, unless they are too many.
    pub fn add(&mut self, block: &[Axis], slot: usize, size: usize) {
        let mut axes = sorted(block, slot);
        axes.retain(|axis| axis.extent > 1 && axis.strides[slot] != 0);
        let (mut start, mut bytes, mut inner) = (0, size, 0);
        for &Axis { extent, strides } in &axes {
            if strides[slot].unsigned_abs() >= bytes + LINE {
                break;
            }
            let reach = strides[slot] * (extent - 1) as isize;
            (start, bytes, inner) = (start + reach.min(0), bytes + reach.unsigned_abs(), inner + 1);
        }
        // Include the last byte too, as a run may start anywhere in a cache line.
        let run = (0..bytes - 1).step_by(LINE).chain([bytes - 1]);
        let count = volume(&axes[inner..]).saturating_mul(bytes.div_ceil(LINE) + 1);
        if count > max_lines() - self.0.len() {
            return;
        }
        self.0.reserve_exact(count);
        for [first] in offsets(&axes[inner..], [slot]) {
            let line = |byte: usize| (first + start + byte as isize) & !SLOT_BITS | slot as isize;
            self.0.extend(run.clone().map(line));
        }
    }

    pub fn heap_bytes(&self) -> usize {
        held(&self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Prepares to prefetch the block that starts at `block`, spread over this many `steps`.
    pub fn of(&self, block: [Pointer; 4], steps: usize) -> Lookahead<'_> {
        Lookahead { lines: &self.0, block, quota: self.0.len().div_ceil(steps.max(1)) }
    }
}

/// The cache lines of a block that are still to be prefetched.
#[derive(Debug)]
pub(crate) struct Lookahead<'a> {
    lines: &'a [isize],
    block: [Pointer; 4],
    quota: usize,
}

impl Lookahead<'_> {
    pub fn none() -> Self {
        Self { lines: &[], block: [Pointer::NULL; 4], quota: 0 }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        self.steps(1);
    }

    #[inline(always)]
    pub fn steps(&mut self, count: usize) {
        if !self.lines.is_empty() {
            let (now, later) = self.lines.split_at((count * self.quota).min(self.lines.len()));
            now.iter()
                .for_each(|&line| (self.block[(line & SLOT_BITS) as usize] + line).prefetch());
            self.lines = later;
        }
    }
}
