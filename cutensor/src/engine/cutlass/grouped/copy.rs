//! Copies of many windows, in one launch.

use std::sync::Arc;

use bytemuck::cast_slice;
use cutensor_core::{MoveList, Pattern};
use cutlass_kernels::abi::Scalar;
use cutlass_kernels::grouped::{self, CopyParameters, MAX_BLOCK_ELEMENTS, Move, Piece};
use cutlass_kernels::{COPY_TILE, Family, Type};

use super::launch::upload;
use super::schedule::WARP;
use super::tables::MAX_ENTRIES;
use crate::Engine;
use crate::engine::cutlass::cost::Gpu;
use crate::engine::cutlass::job::kernel_type;
use crate::engine::cutlass::launch::parameter;
use crate::engine::cutlass::modules::{Function, Modules};
use crate::engine::cutlass::self_test;
use crate::engine::{Arguments, Kernel, Refusal, Request, SelfTest};
use crate::memory::{ALIGNMENT, Buffer, Stream};
use crate::vocabulary::options::Options;
use crate::vocabulary::problem::axes::sorted;
use crate::vocabulary::problem::{A, Axes, Axis, D, GroupedCopy, Task, volume};

/// With up to so many columns, a warp that runs along the target still reads whole sectors.
const MAX_UNTURNED_COLUMNS: usize = 4;

#[derive(Debug)]
pub(in crate::engine::cutlass) struct CopyLauncher {
    kernel: &'static cutlass_kernels::Kernel,
    function: Function,
    /// The axes, the moves and the pieces.
    memory: Buffer,
    addresses: [u64; 3],
    pieces: usize,
    stored: Type,
    conjugate: bool,
    gpu: Gpu,
}

impl CopyLauncher {
    pub fn new(
        problem: &GroupedCopy,
        stream: &dyn Stream,
        modules: &Modules,
        gpu: Gpu,
    ) -> Result<Self, Refusal> {
        let stored = kernel_type(problem.element);
        let wanted = (Family::GroupedCopy, stored.arithmetic());
        let kernel = gpu.kernels().find(|it| (it.design.family, it.design.element) == wanted);
        let kernel =
            kernel.ok_or_else(|| "its kernel for copies of blocks is not built".to_owned())?;
        let (axes, moves, pieces) = tables(problem)?;
        let (memory, addresses) =
            upload([cast_slice(&axes), cast_slice(&moves), cast_slice(&pieces)], stream)?;
        let (function, conjugate) = (modules.function(kernel)?, problem.conjugate);
        Ok(Self {
            kernel,
            function,
            memory,
            addresses,
            pieces: pieces.len(),
            stored,
            conjugate,
            gpu,
        })
    }
}

type Tables = (Vec<grouped::Axis>, Vec<Move>, Vec<Piece>);

fn tables(problem: &GroupedCopy) -> Result<Tables, String> {
    let (mut axes, mut moves, mut pieces) = Tables::default();
    let parts = |Pattern { axes: own, coefficient }: &Pattern| {
        let mut parts = Vec::new();
        cut(own.clone(), [0; 2], &mut |own, offsets| {
            parts.push(Move {
                offsets,
                coefficient: f32::from(*coefficient),
                ..lay_out(own, &mut axes)
            })
        });
        parts
    };
    let parts = Vec::from_iter(problem.patterns.iter().map(parts));
    for whole in &problem.moves {
        for part in &parts[whole.pattern as usize] {
            let count = match [part.rows, part.columns].map(|extent| extent as usize) {
                [1, columns] => columns.div_ceil(COPY_TILE * COPY_TILE),
                [rows, columns] => rows.div_ceil(COPY_TILE) * columns.div_ceil(COPY_TILE),
            };
            if (pieces.len() + count).max(axes.len()) > MAX_ENTRIES {
                return Err(format!("it would take a table of more than {MAX_ENTRIES} entries"));
            }
            pieces.extend(
                (0..count as u32).map(|number| Piece { output: moves.len() as u32, number }),
            );
            let offsets = [0, 1].map(|side| part.offsets[side] + whole.starts[side] as u64);
            moves.push(Move { offsets, ..*part });
        }
    }
    Ok((axes, moves, pieces))
}

/// Visits parts of a window at `offsets`, within each of which indices and offsets fit 31 bits.
fn cut(mut axes: Axes, mut offsets: [u64; 2], visit: &mut dyn FnMut(&[Axis], [u64; 2])) {
    let span = |axis: &Axis| (axis.extent - 1) * axis.strides[A].max(axis.strides[D]) as usize;
    // No element is written twice, so the span is at least the volume.
    if axes.iter().map(span).fold(0, usize::saturating_add) < MAX_BLOCK_ELEMENTS {
        return visit(&axes, offsets);
    }
    let longest = (0..axes.len()).max_by_key(|&at| span(&axes[at])).expect("it has a span");
    let Axis { extent, strides } = axes[longest];
    for half in [extent / 2, extent - extent / 2] {
        axes[longest].extent = half;
        cut(axes.iter().copied().filter(|axis| axis.extent > 1).collect(), offsets, visit);
        offsets =
            [(0, A), (1, D)].map(|(side, slot)| offsets[side] + half as u64 * strides[slot] as u64);
    }
}

/// Adds the walk over `axes` to the `table`. The columns are the target's fastest axes, up to the one
/// that is the source's, and the rows are the others.
fn lay_out(axes: &[Axis], table: &mut Vec<grouped::Axis>) -> Move {
    let turn = axes.iter().position(|axis| axis.strides[A] == 1);
    let turn = turn.filter(|&turn| volume(&axes[..turn]) > MAX_UNTURNED_COLUMNS);
    let (columns, rows) = axes.split_at(turn.unwrap_or(axes.len()));
    let plain = |axis: &Axis| (axis.extent, [A, D].map(|slot| axis.strides[slot] as usize));
    let (first_axis, rows) = (table.len() as u32, sorted(rows, A));
    table.extend(grouped::Axis::walk(&Vec::from_iter(columns.iter().chain(&rows).map(plain))));
    let [rows, columns] = [&rows, columns].map(|axes| volume(axes) as u32);
    Move { offsets: [0; 2], first_axis, rows, columns, coefficient: 1.0 }
}

impl Kernel for CopyLauncher {
    fn name(&self) -> String {
        self.kernel.name.to_owned()
    }

    fn workspace_bytes(&self) -> usize {
        0
    }

    /// The tables are on the GPU. Counting them all the same lets the cache bound them.
    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.memory.bytes()
    }

    fn self_tests(&self) -> Vec<SelfTest> {
        vec![self_test::of(self.kernel, self.gpu)]
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        let ([axes, moves, pieces], alpha) = (self.addresses, arguments.scalars[0]);
        let parameters = CopyParameters {
            alpha: Scalar::new(alpha.re, alpha.im, self.kernel.design.element),
            source: arguments.addresses[A].device(),
            target: arguments.addresses[D].device(),
            axes,
            moves,
            pieces,
            piece_count: self.pieces as u32,
            conjugate: self.conjugate.into(),
            stored: self.stored,
        };
        let blocks =
            self.pieces.div_ceil(self.kernel.threads as usize / WARP).min(self.gpu.max_grid);
        // SAFETY: this is the parameter that the kernel declares, and the driver copies it without
        // writing. The tables are freed on the stream that the work runs on. Their offsets lie in the
        // request's buffers, for which the caller vouches.
        unsafe { self.function.launch(blocks, arguments, &mut [parameter(&parameters)]) }
            .map_err(Refusal::Rejected)
    }
}

/// A transposition of ragged tiles, a copy in rows, a broadcast and zeros, with gaps between them.
pub(in crate::engine::cutlass) fn copy_self_test(
    kernel: &'static cutlass_kernels::Kernel,
) -> Request<Task> {
    let mut list = MoveList::new(self_test::element(&kernel.design), true, [1200, 1700]);
    let mut push = |starts, axes: &[(usize, isize, isize)], coefficient| {
        let axis = |&(extent, from, to): &_| Axis { extent, strides: [from, 0, 0, to] };
        list.push(starts, axes.iter().map(axis).collect(), coefficient)
    };
    push([1, 3], &[(19, 63, 1), (3, 21, 19), (21, 1, 57)], -1);
    push([7, 1201], &[(37, 1, 1), (9, 41, 39)], 1);
    push([5, 1560], &[(5, 0, 1), (7, 3, 5)], -1);
    push([0, 1600], &[(11, 0, 1), (3, 0, 13)], 0);
    let problem = Task::GroupedCopy(Arc::new(list.finish().expect("there are moves")));
    let options = Options { engine: Some(Engine::Cutlass), ..Options::default() };
    Request { problem, alignments: [ALIGNMENT; 4], options, workspace_limit: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_beyond_31_bits_is_cut_into_parts_that_cover_it() {
        let axes = [(5, [1 << 33, 0, 0, 1]), (3, [1, 0, 0, 5])];
        let mut parts = Vec::new();
        let mut note = |axes: &[Axis], offsets| parts.push((volume(axes), offsets));
        cut(axes.map(|(extent, strides)| Axis { extent, strides })[..].into(), [0; 2], &mut note);
        assert_eq!(parts, Vec::from_iter((0..5).map(|at| (3, [at << 33, at]))));
    }
}
