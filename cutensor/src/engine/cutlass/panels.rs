//! How a fixed-point contraction is cut into panels that fit the workspace.

use std::{array, iter};

use cutlass_kernels::abi::{self, LINE_RECORD_BYTES, LINES_PER_BLOCK, MAX_PANEL_DEPTH, PATCH_SIDE};
use cutlass_kernels::{FIXED_POINT_TILE as TILE, Type};

pub(super) const ROWS: usize = 0;
pub(super) const COLUMNS: usize = 1;
pub(super) const SUM: usize = 2;
pub(super) const BATCH: usize = 3;

/// Larger panels would gain nothing. Within this, a launch has fewer than 2^32 blocks.
const MAX_WORKSPACE: usize = (1 << 31) - 1;

/// The indices of each group in a panel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub element: Type,
    pub count: [usize; 4],
}

impl Shape {
    /// The bytes of the planes of A, or of B.
    pub fn residue_bytes(&self, side: usize) -> usize {
        self.padded_lines(side) * self.padded_depth() * self.element.planes()
    }

    pub fn padded_depth(&self) -> usize {
        self.count[SUM].next_multiple_of(TILE.k)
    }

    /// In all members of the batch.
    fn padded_lines(&self, side: usize) -> usize {
        self.count[side].next_multiple_of(TILE.m) * self.count[BATCH]
    }

    pub fn residue_blocks(&self, side: usize) -> usize {
        self.padded_lines(side) / LINES_PER_BLOCK
    }

    pub fn product_blocks(&self) -> usize {
        self.squares(TILE.m) * self.element.planes()
    }

    pub fn patches(&self) -> usize {
        self.squares(PATCH_SIDE)
    }

    fn squares(&self, side: usize) -> usize {
        self.count[ROWS].div_ceil(side) * self.count[COLUMNS].div_ceil(side) * self.count[BATCH]
    }
}

/// A whole contraction, in panels of one shape. The last along each group may be smaller.
#[derive(Clone, Copy, Debug)]
pub(super) struct Panels {
    sizes: [usize; 4],
    pub shape: Shape,
}

impl Panels {
    /// The ways to cut groups of these sizes evenly, that need no more than `limit` bytes.
    pub fn within(limit: usize, element: Type, sizes: [usize; 4]) -> impl Iterator<Item = Self> {
        let limit = limit.min(MAX_WORKSPACE);
        let lengths = move |group: usize| match group {
            SUM => even_lengths(sizes[group], TILE.k, MAX_PANEL_DEPTH),
            _ => even_lengths(sizes[group], TILE.m, 1 << 24),
        };
        let of_members = move |[m, n, k]: [usize; 3], members| Self {
            sizes,
            shape: Shape { element, count: [m, n, k, members] },
        };
        let sides = lengths(ROWS).flat_map(move |m| lengths(COLUMNS).map(move |n| (m, n)));
        let matrices = sides.flat_map(move |(m, n)| lengths(SUM).map(move |k| [m, n, k]));
        matrices.filter_map(move |matrix| {
            let most = limit / of_members(matrix, 1).workspace_bytes();
            let panels = (most > 0).then(|| sizes[BATCH].div_ceil(most))?;
            Some(of_members(matrix, sizes[BATCH].div_ceil(panels)))
        })
    }

    /// The panels along one group.
    pub fn along(&self, group: usize) -> usize {
        self.sizes[group].div_ceil(self.shape.count[group])
    }

    pub fn count(&self) -> usize {
        (ROWS..=BATCH).map(|group| self.along(group)).product()
    }

    /// For how many panels in a row the residues of A serve.
    pub fn uses_of_a(&self) -> usize {
        if self.along(SUM) == 1 { self.along(COLUMNS) } else { 1 }
    }

    /// The bytes of the lines of A and B, their residues, the products and the totals. Each is a whole
    /// number of cache lines.
    fn regions(&self) -> [usize; 6] {
        let shape = &self.shape;
        let outputs = shape.patches() * PATCH_SIDE * PATCH_SIDE;
        let [a, b] = [ROWS, COLUMNS].map(|side| shape.padded_lines(side) * LINE_RECORD_BYTES);
        let totals = if self.along(SUM) > 1 { 2 * shape.element.size() * outputs } else { 0 };
        let products = outputs * shape.element.planes();
        [a, b, shape.residue_bytes(ROWS), shape.residue_bytes(COLUMNS), products, totals]
    }

    pub fn workspace_bytes(&self) -> usize {
        self.regions().iter().sum()
    }

    /// The panel of this number, for a workspace at `address`, and the blocks of each stage.
    pub fn get(&self, mut number: usize, mut address: u64) -> (abi::Panel, [usize; 3]) {
        let is_a_new = number.is_multiple_of(self.uses_of_a());
        let mut first = [0; 4];
        for group in [SUM, COLUMNS, ROWS, BATCH] {
            first[group] = number % self.along(group) * self.shape.count[group];
            number /= self.along(group);
        }
        let count = array::from_fn(|it| self.shape.count[it].min(self.sizes[it] - first[it]));
        let shape = Shape { count, ..self.shape };
        let row_blocks = if is_a_new { shape.residue_blocks(ROWS) } else { 0 };
        let [lines_a, lines_b, a, b, products, totals] = self.regions().map(|bytes| {
            address += bytes as u64;
            address - bytes as u64
        });
        let panel = abi::Panel {
            first: first.map(|index| index as u64),
            count: count.map(|count| count as u32),
            lines: [lines_a, lines_b],
            residues: [a, b],
            products,
            totals,
            row_blocks: row_blocks as u32,
        };
        let residue_blocks = row_blocks + shape.residue_blocks(COLUMNS);
        (panel, [residue_blocks, shape.product_blocks(), shape.patches()])
    }
}

/// The lengths, up to `most`, that cut `size` evenly into ever more pieces of whole granules.
fn even_lengths(size: usize, granule: usize, most: usize) -> impl Iterator<Item = usize> {
    let length = move |pieces: usize| size.div_ceil(pieces).next_multiple_of(granule).min(size);
    let more =
        move |&pieces: &usize| (length(pieces) > granule).then(|| pieces + pieces.div_ceil(3));
    iter::successors(Some(size.div_ceil(most)), more).map(length)
}
