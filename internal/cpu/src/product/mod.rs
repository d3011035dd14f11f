//! Contractions as matrix products, whose rows, columns and terms may each span many axes.
//!
//! This is the algorithm of Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication"
//! (2008), in the terms of BLIS (Van Zee and van de Geijn, 2015). As in Matthews, "High-Performance
//! Tensor Contraction without Transposition" (2018), tables of offsets stand in for the strides of a
//! matrix, so no operand is permuted first.
//!
//! ```text
//! for each NC columns                  pipeline
//!   for each KC terms                  pipeline: packs B, for the last cache
//!     for each MC rows                 run: packs A, for the second cache
//!       for each NR columns            kernels: a micro-panel of B stays in the first cache
//!         for each MR vectors of rows  kernels: a tile of D stays in registers
//! ```
//!
//! The rows are the M axes, and run along the vectors. A block is a box of indices, not a range, so
//! that it uses whole cache lines of every operand. An operand that is reused little is not packed.
//! Where the precision allows it, complex products use [`three_m`]. Some processors multiply
//! [`bf16`] in pairs.

mod bf16;
mod kernels;
mod pipeline;
mod run;
mod shape;
mod sizes;
mod store;
mod strategy;
#[cfg(test)]
pub(crate) mod tests;
mod three_m;

use cutensor_core::{A, Axis, B, Binary, C, D, Input};

pub(crate) use bf16::Bf16Product;
pub(crate) use strategy::Strategy;

use crate::blocking::Grid;
use crate::cost::{CACHED_BYTES, MOVED_BYTES_PER_CYCLE};
use crate::epilogue::{Epilogue, Terms};
use crate::lookahead::Lines;
use crate::memory::{held, padded};
use crate::routine::{Arguments, Needs, Routine, Target};
use crate::threads;
use pipeline::Pipeline;
use shape::Shape;

const M: usize = 0;
const N: usize = 1;
const BATCH: usize = 2;
const K: usize = 3;

/// The number of terms that a micro-kernel sums in about one memory latency.
const LATENCY_TERMS: usize = 128;
/// A tile with fewer terms takes as long as one with this many.
const MIN_TILE_TERMS: usize = 8;

#[derive(Debug)]
pub(crate) struct Product {
    strategy: Strategy,
    tile: (usize, usize),
    grids: [Grid; 4],
    shapes: Vec<Shape>,
    /// The cache lines of the next block to prefetch.
    lines: Lines,
    /// How many tiles ahead the kernels prefetch D, if they do.
    prefetch_distance: Option<usize>,
    /// Present if the sums are staged, rather than written directly to D.
    epilogue: Option<Epilogue>,
    /// The sizes of the packing buffers for A and B, and of a spare that holds a 16-bit input
    /// before it is widened.
    buffer_bytes: [usize; 3],
    cycles: f64,
}

impl Product {
    pub fn new(strategy: Strategy, target: Target) -> Self {
        let problem = &strategy.problem;
        let [a, b, d] = [A, B, D].map(|slot| strategy.footprint(slot));
        let cycles =
            strategy.cycles() + (a + b + d) * problem.input.size() as f64 / MOVED_BYTES_PER_CYCLE;
        let blocking =
            strategy.blocking(target.shrink, threads::workers_for(cycles, target.threads));
        let grids = blocking.grids([
            if a > d { A } else { D },
            if b > d { B } else { D },
            D,
            if a >= b { A } else { B },
        ]);

        let axes = blocking.shapes();
        let columns = blocking.volume(N) * problem.input.parts();
        let tile =
            strategy.tile(shape::vectors(&strategy, &axes[0][M]), columns, blocking.volume(K));
        let shapes: Vec<_> = axes.iter().map(|axes| Shape::new(&strategy, axes, tile)).collect();
        let [a_bytes, b_bytes] = [A, B].map(|slot| {
            let bytes = shapes.iter().map(|shape| shape.packed_bytes()[slot]).max().unwrap_or(0);
            padded(bytes * strategy.buffers_per_input())
        });
        let is_widened = problem.input != problem.input.accumulator();

        let epilogue = strategy.stages_d.then(|| {
            let outputs =
                axes.iter().take(blocking.leading_shapes()).map(|groups| groups[..K].concat());
            let addend = Input { conjugate: problem.conjugate[C], ..Input::plain(problem.output) };
            let split = (Binary::Add, strategy.parts.div_ceil(target.shrink).min(grids[K].count));
            Epilogue::new(outputs, addend, problem.activation, split, strategy.set)
        });
        let buffer_bytes = [a_bytes, b_bytes, if is_widened { a_bytes.max(b_bytes) } else { 0 }];
        let mut block = axes[0].concat();
        block.extend(strategy.partners.map(|[a, b]| Axis { extent: 2, strides: [a, b, 0, 0] }));
        let lines = Self::lines_to_fetch(&strategy, &grids, &block);
        let writes_far = !strategy.stages_d && d * problem.output.size() as f64 > CACHED_BYTES;
        let prefetch_distance =
            writes_far.then(|| LATENCY_TERMS / blocking.volume(K).max(MIN_TILE_TERMS));
        Self {
            strategy,
            tile,
            grids,
            shapes,
            lines,
            prefetch_distance,
            epilogue,
            buffer_bytes,
            cycles,
        }
    }

    /// The cache lines to prefetch: those of each large input that needs a new block at nearly
    /// every step.
    fn lines_to_fetch(strategy: &Strategy, grids: &[Grid; 4], block: &[Axis]) -> Lines {
        let order = if strategy.stages_d { [K, M, N, BATCH] } else { [M, K, N, BATCH] };
        let fastest = order.into_iter().find(|&group| grids[group].count > 1);
        let (size, mut lines) = (strategy.problem.input.size(), Lines::default());
        for (slot, lacked) in [(A, N), (B, M)] {
            let is_large = strategy.footprint(slot) * size as f64 > CACHED_BYTES;
            let is_followed = slot == A && strategy.streams_by_vector();
            if is_large && !is_followed && fastest.is_some_and(|group| group != lacked) {
                lines.add(block, slot, size);
            }
        }
        lines
    }

    /// The pipeline through which `workers` share packed blocks of B within `scratch_bytes`. `None`
    /// unless B has several blocks, each reused by several blocks of A.
    fn pipeline(&self, workers: usize, scratch_bytes: usize) -> Option<Pipeline> {
        let counts = self.grids.each_ref().map(|grid| grid.count);
        let is_reused = counts[M] > 1 && counts[N] * counts[K] > 1;
        if !is_reused || !self.strategy.packs_b || self.strategy.stages_d {
            return None;
        }
        let b_bytes = self.buffer_bytes[B];
        let room = sizes::shared_b_bytes(workers) * self.strategy.buffers_per_input();
        // With many workers and a small cache, let the panel outgrow the cache rather than have too
        // few tasks.
        let has_enough_tasks = |&buffers: &usize| Pipeline::new(counts, buffers, workers).is_some();
        let wanted = [room / b_bytes, 2 * room / b_bytes].into_iter().find(has_enough_tasks)?;
        let most = wanted.min(scratch_bytes / b_bytes).min(2 * counts[N]);
        let mut pipelines =
            (2..=most).rev().map_while(|buffers| Pipeline::new(counts, buffers, workers));
        pipelines.find(|pipeline| self.pipeline_bytes(pipeline, workers)[1] <= scratch_bytes)
    }
}

impl Routine for Product {
    fn name(&self) -> String {
        let Strategy { set, is_swapped, packs_a, packs_b, stages_d, is_3m, .. } = self.strategy;
        let (a, b) = if is_swapped { (packs_b, packs_a) } else { (packs_a, packs_b) };
        let is_split = self.epilogue.as_ref().is_some_and(|epilogue| epilogue.parts > 1);
        let features = [
            (a, ", packed a"),
            (b, ", packed b"),
            (stages_d, ", staged"),
            (is_split, ", split"),
            (is_3m, ", 3M"),
            (self.strategy.partners.is_some(), ", in pairs"),
        ];
        let features: String =
            features.iter().filter(|(applies, _)| *applies).map(|(_, name)| *name).collect();
        format!("{set} product {}x{}{features}", self.tile.0, self.tile.1)
    }

    fn needs(&self) -> Needs {
        let (bytes_per_worker, tasks) = (self.scratch_bytes(), self.counts().0);
        let direct = Needs { shared_bytes: 0, bytes_per_worker, tasks, cycles: self.cycles };
        self.epilogue.as_ref().map_or(direct, |epilogue| epilogue.needs(self))
    }

    fn useful_bytes(&self, workers: usize) -> usize {
        let pipeline = self.pipeline(workers, usize::MAX);
        let shared = pipeline.map_or(0, |pipeline| self.pipeline_bytes(&pipeline, workers)[1]);
        shared.max(self.needs().bytes(workers))
    }

    fn heap_bytes(&self) -> usize {
        let epilogue = self.epilogue.as_ref().map_or(0, Epilogue::heap_bytes);
        let grids = self.grids.iter().map(Grid::heap_bytes);
        let shapes = self.shapes.iter().map(Shape::heap_bytes);
        let tables = held(&self.shapes) + self.lines.heap_bytes() + self.strategy.heap_bytes();
        tables + epilogue + grids.chain(shapes).sum::<usize>()
    }

    unsafe fn run(&self, arguments: &Arguments) {
        // SAFETY: the epilogue and the pipeline were made for this product and this scratch memory,
        // and the caller guarantees the arguments.
        unsafe {
            match (&self.epilogue, self.pipeline(arguments.workers, arguments.scratch_bytes)) {
                (Some(epilogue), _) => epilogue.run(self, arguments),
                (None, Some(pipeline)) => self.run_shared(&pipeline, arguments),
                (None, None) => self.run_apart(arguments),
            }
        }
    }
}
