//! Choosing which axes run along the vectors, and which operands to use in place, without packing.

use cutensor_core::axes::sorted;
use cutensor_core::{A, Axis, B, C, ContractionProblem, D, Precision, Unary, volume};

use super::kernels::{MAX_HEIGHT, WIDTHS};
use super::sizes::{KC, TILE_CYCLES, half_cycles_per_term};
use super::three_m;
use crate::InstructionSet;
use crate::cost::{CACHED_BYTES, WRITTEN_BYTES_PER_CYCLE, copy_cycles, transposed_at_once};
use crate::epilogue::{MANY_TASKS, parts_for};
use crate::layout::{all_axes, contiguous, footprint, occupancy, swapped};
use crate::memory::{ALLOCATION_OVERHEAD, is_aliased};

/// The most columns for which A is read in place. With more, it is reused enough to repay packing.
const MAX_STREAMED_COLUMNS: usize = 48;
/// The most vectors of rows for which B is read in place.
const MAX_STREAMED_VECTORS: usize = 12;
/// The most vectors of rows for which B is read in place, if each of its columns is already laid
/// out as if packed.
const MAX_VECTORS_FOR_COLUMNS: usize = 256;
/// An operand this small stays in the L1 cache without packing.
const RESIDENT_BYTES: f64 = 16.0 * 1024.0;
/// The share of lanes in use above which no further axis is added to the vectors.
const ENOUGH_OCCUPANCY: f64 = 0.7;
/// With no more terms than this, writing D in order matters more than reading B in order.
const FEW_TERMS: usize = 128;

/// The cost of a separate multiplication and addition, relative to a fused one.
const UNFUSED_COST: f64 = 1.6;
/// The cost of storing a tile of partial vectors: a fixed part, and a part for each vector.
const PARTIAL_STORE_CYCLES: [f64; 2] = [12.0, 4.0];
/// An estimate of NC: A is repacked once for every this many columns.
const COLUMNS_PER_PACKING: f64 = 1024.0;
/// The cost of packing a vector's worth of B.
const PACK_B_CYCLES: f64 = 2.0;
/// The cost of packing a vector through a transposition, and of packing a single element.
const TRANSPOSED_VECTOR_CYCLES: f64 = 3.0;
const SINGLE_CYCLES: f64 = 1.2;
/// The slow-down from staging D. Staged blocks must be smaller, so the inputs are packed more
/// often.
const STAGING_COST: f64 = 1.05;

#[derive(Debug)]
pub(crate) struct Strategy {
    /// The problem, with the axes of each group in the order in which a block traverses them.
    pub(super) problem: ContractionProblem,
    pub(super) set: InstructionSet,
    /// Whether A and B are the caller's B and A.
    pub(super) is_swapped: bool,
    /// How many of the M axes run along the vectors.
    pub(super) lane_axes: usize,
    pub(super) packs_a: bool,
    pub(super) packs_b: bool,
    /// Whether sums are accumulated in a staging buffer. Otherwise the micro-kernels write directly
    /// to D.
    pub(super) stages_d: bool,
    /// Into how many parts the K axes are split among threads.
    pub(super) parts: usize,
    /// Whether the product uses [`three_m`], which packs both inputs and conjugates them while
    /// packing.
    pub(super) is_3m: bool,
    /// If each term stands for a pair of [`bf16`](super::bf16), the offsets of its second in A and B.
    pub(super) partners: Option<[isize; 2]>,
}

impl Strategy {
    pub fn cheapest(problem: &ContractionProblem, set: InstructionSet) -> Self {
        let mut best = Self::new(problem.clone(), false, &[D], set);
        let sets = [Some(set), set.for_short_rows()].into_iter().flatten();
        for (set, is_swapped) in sets.flat_map(|set| [(set, false), (set, true)]) {
            for followed in [&[D, A][..], &[D], &[A], &[]] {
                let problem = if is_swapped { swapped(problem) } else { problem.clone() };
                let other = Self::new(problem, is_swapped, followed, set);
                if other.cycles() < best.cycles() {
                    best = other;
                }
            }
        }
        best
    }

    /// The strategy whose vectors are contiguous in the `followed` operands.
    fn new(
        mut problem: ContractionProblem,
        is_swapped: bool,
        followed: &[usize],
        set: InstructionSet,
    ) -> Self {
        let ContractionProblem { input, output, .. } = problem;
        let (working, width) = (input.accumulator(), set.width(input));
        let [m, n, k, batch] =
            [&problem.m, &problem.n, &problem.k, &problem.batch].map(|axes| volume(axes));
        let [in_a, in_b] = [A, B].map(|slot| footprint(all_axes(&problem), slot));

        problem.m = sorted(&problem.m, followed.first().copied().unwrap_or(D));
        let size = |slot| if slot == A { input.size() } else { output.size() };
        let lanes =
            followed.iter().fold(&problem.m[..], |axes, &slot| contiguous(axes, slot, size(slot)));
        // To be transposed in registers, A's fastest axis must stay out of the vectors.
        let fastest = lanes.iter().position(|axis| axis.strides[A] == input.size() as isize);
        let is_enough = |&axes: &usize| {
            axes > 0 && occupancy(volume(&lanes[..axes]), width) >= ENOUGH_OCCUPANCY
        };
        let lanes = &lanes[..fastest.filter(is_enough).unwrap_or(lanes.len())];

        let is_resident =
            |elements: f64| elements / batch as f64 * input.size() as f64 <= RESIDENT_BYTES;
        let a_fits = followed.contains(&A) && (set.has_free_masks() || volume(lanes) >= width);
        let streams_a =
            a_fits && (n * working.parts() <= MAX_STREAMED_COLUMNS || is_resident(in_a));
        let streams_b = m <= MAX_STREAMED_VECTORS * width
            || is_resident(in_b)
            || (m <= MAX_VECTORS_FOR_COLUMNS * width && has_ready_columns(&problem));

        let outputs = m as f64 * n as f64 * batch as f64;
        let is_deep = k / 4 >= m.max(n) && batch < MANY_TASKS;
        let cycles = outputs * k as f64 / width as f64;
        let parts = if is_deep { parts_for(outputs * working.size() as f64, k, cycles) } else { 1 };
        let is_plain = problem.activation == Unary::Identity
            && !problem.conjugate[C]
            && all_axes(&problem).all(|axis| axis.strides[C] == axis.strides[D]);

        let is_3m = problem.precision == Precision::Complex3m
            && input.is_complex()
            && set.has_fma()
            && m.min(n).min(k) >= three_m::MIN_SIDE;

        let lane_axes = lanes.len();
        problem.k = sorted(&problem.k, if in_a >= in_b { A } else { B });
        problem.n = sorted(&problem.n, if k < m && k <= FEW_TERMS { D } else { B });
        Self {
            problem,
            set,
            is_swapped,
            lane_axes,
            packs_a: !streams_a || input != working || is_3m,
            packs_b: !streams_b || input != working || is_3m,
            stages_d: !followed.contains(&D) || !is_plain || output != working || parts > 1,
            parts,
            is_3m,
            partners: None,
        }
    }

    /// This strategy, with a second term at these offsets from each, in the caller's A and B.
    pub(super) fn with_partners(self, [a, b]: [isize; 2]) -> Self {
        Self { partners: Some(if self.is_swapped { [b, a] } else { [a, b] }), ..self }
    }

    /// The packing buffers for each input. The 3M method has a second, for the sums of the real and
    /// imaginary parts.
    pub(super) fn buffers_per_input(&self) -> usize {
        1 + usize::from(self.is_3m)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let ContractionProblem { m, n, k, batch, .. } = &self.problem;
        let axes: usize = [m, n, k, batch].map(|axes| axes.capacity()).iter().sum();
        axes * size_of::<Axis>() + 4 * ALLOCATION_OVERHEAD
    }

    pub(super) fn lanes(&self) -> &[Axis] {
        &self.problem.m[..self.lane_axes]
    }

    pub(super) fn footprint(&self, slot: usize) -> f64 {
        footprint(all_axes(&self.problem), slot)
    }

    /// A rough estimate of the time on one thread, without waiting for the inputs.
    pub fn cycles(&self) -> f64 {
        let ContractionProblem { input, output, ref m, ref n, ref k, ref batch, .. } = self.problem;
        let width = self.set.width(input);
        let [m, n, k, batch] = [m, n, k, batch].map(|axes| volume(axes) as f64);
        let vectors = m / width as f64 / occupancy(volume(self.lanes()), width);
        let columns = n * input.parts() as f64;
        let (height, breadth) = (vectors.min(MAX_HEIGHT as f64), columns.min(WIDTHS[0] as f64));
        let cost = if self.set.has_fma() { 1.0 } else { UNFUSED_COST };
        let step = half_cycles_per_term(height, breadth) / 2.0 * cost;
        let tiles = batch * vectors / height * columns / breadth;
        let is_partial = volume(self.lanes()) < width && !self.set.has_free_masks();
        let [once, each] = if is_partial { PARTIAL_STORE_CYCLES } else { [0.0, 1.0] };
        let store = once + each * height * breadth;

        let mut cycles = tiles * (k * step + (TILE_CYCLES as f64 + store) * (k / KC as f64).ceil());
        if self.packs_a {
            cycles += batch
                * m
                * k
                * (n / COLUMNS_PER_PACKING).ceil()
                * self.cycles_to_move(A, input.size());
        }
        if self.packs_b {
            cycles += batch * n * k * PACK_B_CYCLES / width as f64;
        }
        if self.stages_d {
            cycles = cycles * STAGING_COST + batch * m * n * self.cycles_to_move(D, output.size());
            // A staged write to a large D waits for memory. A micro-kernel that writes directly
            // hides that wait behind its multiplications.
            let bytes = self.footprint(D) * output.size() as f64;
            if bytes > CACHED_BYTES {
                cycles += bytes / WRITTEN_BYTES_PER_CYCLE;
            }
        }
        cycles
    }

    /// The time to move one element between `slot` and the layout of the vectors.
    fn cycles_to_move(&self, slot: usize, size: usize) -> f64 {
        let width = self.set.width(self.problem.input);
        let run = volume(contiguous(self.lanes(), slot, size));
        if run > 1 {
            return copy_cycles(run, width);
        }
        let others: Vec<_> = all_axes(&self.problem).skip(self.lane_axes).copied().collect();
        let across = volume(contiguous(&sorted(&others, slot), slot, size));
        let filled = occupancy(across, width) * occupancy(volume(self.lanes()), width);
        (TRANSPOSED_VECTOR_CYCLES / transposed_at_once(width) / filled).min(SINGLE_CYCLES)
    }
}

/// Whether each column of B is one run of terms, and those of a tile fall in different cache sets.
fn has_ready_columns(problem: &ContractionProblem) -> bool {
    let ([terms], [columns]) = (&problem.k[..], &problem.n[..]) else { return false };
    terms.strides[B] == problem.input.size() as isize && !is_aliased(columns.strides[B])
}
