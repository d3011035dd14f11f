//! The second parameter of the kernels of [`Family::FixedPoint`](crate::Family::FixedPoint).

/// The most terms in a panel. Longer sums would overflow 32 bits, and the product of the moduli.
pub const MAX_PANEL_DEPTH: usize = 1 << 15;

/// The rows of A, or columns of B, whose residues one block makes.
pub const LINES_PER_BLOCK: usize = 4;

/// The side of the squares of D that one block recombines.
pub const PATCH_SIDE: usize = 32;

/// The size of what is noted of each row of A and column of B.
pub const LINE_RECORD_BYTES: usize = 16;

/// The part of a contraction that the workspace holds at one time. The groups are the rows, columns,
/// sum and batch, and each address has its contents for one member of the batch after another.
///
/// The panels of one sum follow each other, in order.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Panel {
    /// Its first index in each group.
    pub first: [u64; 4],
    /// How many indices of each group it has.
    pub count: [u32; 4],
    /// The addresses of a record for each row, and for each column.
    pub lines: [u64; 2],
    /// Those of the planes of A and of B, in whole tiles.
    pub residues: [u64; 2],
    /// That of the planes of their products, in whole patches.
    pub products: u64,
    /// That of two numbers for each element of those patches, if the sum has several panels.
    pub totals: u64,
    /// The blocks that make the residues of A, or 0 to keep those of the panel before. B's follow.
    pub row_blocks: u32,
}

const _: () = assert!(size_of::<Panel>() == 104);
