//! Choosing the size of a block, and of a tile within it.

use cutensor_core::{A, Axis, B, D, volume};

use super::kernels::{self, MAX_HEIGHT, MicroKernel, WIDTHS};
use super::pipeline::AMPLE_TASKS;
use super::{BATCH, K, M, N, Strategy, bf16, three_m};
use crate::blocking::Blocking;
use crate::caches::caches;
use crate::cost::CACHED_BYTES;
use crate::memory::is_aliased;
use crate::simd::with_vector;

/// KC, the most terms in a block. A micro-panel of B then fills at most half of any L1 cache.
pub(super) const KC: usize = 256;
/// KC for `f32`, whose micro-panels are the narrowest.
const SINGLE_KC: usize = 384;
/// KC for a shallow product, which is bound by memory. A is then read as this many streams.
const SHALLOW_KC: usize = 8;
/// KC for a shallow product that [streams by a vector](Strategy::streams_by_vector).
const VECTOR_KC: usize = 32;
/// The most pairs of `bf16` that one block takes, if they are the whole sum. A block of B then stays
/// packed for all rows, although the sums are staged.
const WHOLE_PAIRS: usize = 2048;
/// The run that each side of a transposition should have, in elements.
const TRANSPOSED_RUN: usize = 64;
/// The length of each stream of A in a shallow product. The block of D that it adds to stays in the
/// L1 cache.
const SHALLOW_RUN_BYTES: usize = 24 << 10;
const MAX_SHALLOW_COLUMNS: usize = 4;
/// With no more columns than this, a block of A is not worth keeping in a cache.
const FEW_COLUMNS: usize = 64;
/// The size of a packed block of B that several blocks of A reuse. A few such blocks make up NC
/// columns.
const B_BLOCK_BYTES: usize = 480 << 10;
/// The block size for an operand that is read only once.
const STREAMED_BYTES: usize = 96 << 10;
/// The size of a block of staged sums.
const STAGED_BYTES: usize = 256 << 10;
/// The fixed cost of starting and finishing a tile.
pub(super) const TILE_CYCLES: usize = 24;
/// The cost of a load from the L2 cache, relative to one from L1.
const L2_LOAD_WEIGHT: usize = 3;
/// The most rows or columns in a block, which keeps their tables small.
const MAX_SIDE: usize = 2048;
/// A number of columns that tiles of any width cover exactly.
const ALL_WIDTHS: usize = 24;
/// An axis that spans at least this many tiles is cut at multiples of the tile size.
const MANY_TILES: usize = 16;

/// The size of an MC by KC block of A. It has to share the L2 cache with the next block, and with
/// the B and D that stream through.
pub(super) fn a_block_bytes() -> usize {
    caches().l2 / 4
}

/// The size of the packed blocks of B that `workers` share in the last-level cache: two sets of KC
/// by NC elements.
pub(super) fn shared_b_bytes(workers: usize) -> usize {
    ((workers.max(2) + 1) << 20).min(caches().l3 / 2)
}

impl Strategy {
    pub(super) fn kernel(&self, height: usize, width: usize) -> Option<MicroKernel> {
        with_vector!(self.set, self.problem.input, V => match self.is_3m {
            true => three_m::select::<V>(height, width),
            false if self.partners.is_some() => bf16::select::<V>(height, width),
            false => kernels::select::<V>(height, width),
        })
    }

    /// Blocks that fit the caches, and that `workers` can share evenly.
    pub(super) fn blocking(&self, shrink: usize, workers: usize) -> Blocking<4> {
        let problem = &self.problem;
        let width = self.set.width(problem.input);
        let mut blocking = Blocking::new([&problem.m, &problem.n, &problem.batch, &problem.k]);
        // Cut a long axis at multiples of the tile size, since a remainder needs an extra pass of
        // an edge kernel.
        let granule = |axes: &[Axis], least: usize, tile: usize| {
            if axes.first().is_some_and(|axis| axis.extent >= MANY_TILES * tile) {
                tile
            } else {
                least
            }
        };
        let height = heights(MAX_HEIGHT).find(|&height| self.kernel(height, 2).is_some());
        let tallest = height.unwrap_or(1) * width;
        blocking.require(M, self.lane_axes, tallest, granule(self.lanes(), width, tallest));
        blocking.require(N, 1, WIDTHS[0], granule(&problem.n, WIDTHS[0], ALL_WIDTHS));
        blocking.grow(
            self.limits(shrink),
            [self.footprint(A), self.footprint(B), 0.0, self.footprint(D)],
        );

        // Refine the blocks until the workers can share them evenly. K's blocking is already fixed,
        // so the number of workers cannot change a result.
        loop {
            let blocks = blocking.count(M) * blocking.count(N) * blocking.count(BATCH);
            if self.parts > 1 || blocks.is_multiple_of(workers) || blocks >= AMPLE_TASKS * workers {
                break;
            }
            let (larger, smaller) =
                if 4 * blocking.volume(M) >= blocking.volume(N) { (M, N) } else { (N, M) };
            if ![BATCH, larger, smaller].into_iter().any(|group| blocking.refine(group, D)) {
                break;
            }
        }
        blocking
    }

    /// Whether the product is shallow: A is large with long contiguous runs, and there are so few
    /// columns that reading A takes all the time.
    pub(super) fn is_shallow(&self) -> bool {
        let input = self.problem.input;
        !self.packs_a
            && volume(&self.problem.n) * input.parts() <= MAX_SHALLOW_COLUMNS
            && volume(self.lanes()) > MAX_HEIGHT * self.set.width(input)
            && self.footprint(A) * input.size() as f64 > CACHED_BYTES
    }

    /// Whether the product is shallow with one real column, and its streams fall in different cache sets.
    /// There is then too little arithmetic to hide short blocks or software prefetching, so it has neither.
    pub(super) fn streams_by_vector(&self) -> bool {
        let problem = &self.problem;
        self.is_shallow()
            && volume(&problem.n) * problem.input.parts() == 1
            && problem.k.first().is_some_and(|terms| !is_aliased(terms.strides[A]))
    }

    /// The rows that give both A and D long runs, if their fastest axes are different ones of M. Else 0.
    fn transposed_rows(&self) -> usize {
        let size = self.problem.input.size();
        let Some((first, others)) = self.problem.m.split_first() else { return 0 };
        let fastest = others.iter().find(|axis| axis.strides[A].unsigned_abs() == size);
        // If the terms go on where that axis ends, A has long runs in any block.
        let is_short = |axis: &&Axis| !self.problem.k.iter().any(|it| axis.is_continued_by(it, A));
        fastest
            .filter(is_short)
            .map_or(0, |axis| first.extent.min(TRANSPOSED_RUN) * axis.extent.min(TRANSPOSED_RUN))
    }

    /// The most indices of each group in a block.
    fn limits(&self, shrink: usize) -> [usize; 4] {
        let problem = &self.problem;
        let size = problem.input.accumulator().size();
        let [m, n, k] = [&problem.m, &problem.n, &problem.k].map(|axes| volume(axes));
        let kc = if size == size_of::<f32>() { SINGLE_KC } else { KC };
        let usual = match self.is_shallow() {
            true if self.streams_by_vector() => VECTOR_KC,
            true => SHALLOW_KC,
            false => kc / shrink.isqrt(),
        };
        let is_whole = self.partners.is_some() && k <= WHOLE_PAIRS / shrink;
        let depth = if is_whole || k <= usual + usual / 4 { k } else { usual };
        let side = |bytes: usize, other: usize| (bytes / shrink / size / other).clamp(1, MAX_SIDE);

        let mut rows = m.min(if self.is_shallow() {
            SHALLOW_RUN_BYTES / shrink / size
        } else if n <= FEW_COLUMNS {
            let square = self.transposed_rows().min(side(2 * a_block_bytes(), depth.max(n)));
            side(STREAMED_BYTES, depth.max(n)).max(square)
        } else if self.is_3m {
            // The 3M method also packs the sums of the parts, which makes a block half as large
            // again.
            side(a_block_bytes() * 2 / 3, depth)
        } else {
            side(a_block_bytes(), depth)
        });
        let mut columns = n.min(match (rows == m, self.stages_d) {
            (true, _) => side(STREAMED_BYTES, depth).max(FEW_COLUMNS / shrink),
            // A is repacked for each block of B. An unpacked B has no shared panel of several
            // blocks, so one block spans all NC columns.
            (false, false) if !self.packs_b => side(shared_b_bytes(1) / 2, depth),
            (false, false) => side(B_BLOCK_BYTES, depth),
            (false, true) => side(shared_b_bytes(1), depth),
        });
        if self.stages_d {
            let mut bytes = STAGED_BYTES / shrink;
            // Each staged block repacks both inputs. In a long sum that costs more than spilling
            // the results from the cache, so use larger blocks.
            if is_whole {
                bytes *= 2;
            } else if k > KC && n > FEW_COLUMNS {
                (rows, bytes) = (m.min(4 * rows), 4 * bytes);
            }
            while rows * columns * size > bytes {
                if rows > columns { rows = rows * 3 / 4 } else { columns = columns * 3 / 4 }
            }
        }

        let mut limits = [0; 4];
        (limits[M], limits[N], limits[K]) = (rows, columns, depth);
        limits[BATCH] = side(STREAMED_BYTES / 2, (rows + columns) * depth + rows * columns);
        limits
    }

    /// The height and width of the tiles that cover `vectors` by `columns` real columns fastest.
    pub(super) fn tile(&self, vectors: usize, columns: usize, depth: usize) -> (usize, usize) {
        // A deep, packed A is loaded from the L2 cache, and B from L1.
        let a_weight = if self.packs_a && depth > KC / 4 { L2_LOAD_WEIGHT } else { 1 };
        let cycles = |&(height, width): &(usize, usize)| {
            // The cost of a tile, in sixteenths of a cycle. Between equally fast tiles, the one
            // with fewer loads wins.
            let step = |h: usize, w: usize| {
                depth * (8 * half_cycles_per_term(h as f64, w as f64) as usize + a_weight * h + w)
                    + 16 * TILE_CYCLES
            };
            let strips = cover(vectors, heights(height));
            let tiles = strips
                .flat_map(|rows| cover(columns, widths(width)).map(move |columns| (rows, columns)));
            tiles.map(|((h, down), (w, across))| down * across * step(h, w)).sum::<usize>()
        };
        let tiles = heights(MAX_HEIGHT).flat_map(|height| WIDTHS.map(|width| (height, width)));
        let parts = self.problem.input.parts();
        let usable =
            tiles.filter(|&(height, width)| width >= parts && self.kernel(height, width).is_some());
        usable.min_by_key(cycles).unwrap_or((1, parts))
    }
}

/// The half-cycles that one term of a tile takes. A core does two multiply-adds and two loads a
/// cycle, and a multiply-add has a latency of four cycles. Two of the loads fetch offsets.
pub(super) fn half_cycles_per_term(height: f64, width: f64) -> f64 {
    (height * width).max(height + width + 2.0).max(8.0)
}

pub(super) fn heights(greatest: usize) -> impl Iterator<Item = usize> + Clone {
    (1..=greatest).rev()
}

pub(super) fn widths(greatest: usize) -> impl Iterator<Item = usize> + Clone {
    WIDTHS.into_iter().filter(move |&width| width <= greatest)
}

/// Covers `total` greedily with the descending `sizes`, and yields each size that is used, with its
/// count.
pub(super) fn cover(
    mut total: usize,
    sizes: impl Iterator<Item = usize> + Clone,
) -> impl Iterator<Item = (usize, usize)> + Clone {
    sizes.filter_map(move |size| {
        let count = total / size;
        total %= size;
        (count > 0).then_some((size, count))
    })
}
