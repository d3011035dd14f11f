//! A view cut into blocks, for work that goes through a bounded scratch.

use super::RawView;
use crate::Mode;
use crate::layout::Extents;

/// Disjoint blocks that cover a view. Each keeps the view's modes, and as much as it can of the axes
/// that are fastest in memory.
pub(crate) struct Blocks<'a> {
    whole: RawView<'a>,
    /// Of a full block. Along at most one axis, the last block is shorter.
    extents: Extents,
    /// The axes, slowest in memory first.
    order: Extents,
}

impl<'a> Blocks<'a> {
    /// Blocks of at most `limit` elements, unless the `uncut` modes alone have more. `whole` is not
    /// empty, and has one label for each axis.
    pub fn new(whole: RawView<'a>, uncut: &[Mode], limit: usize) -> Self {
        let layout = &whole.descriptor;
        let order = layout.slowest_first();
        let (whole_axes, cut_axes): (Extents, Extents) =
            order.iter().copied().rev().partition(|&axis| uncut.contains(&layout.modes[axis]));
        let mut extents = layout.extents.clone();
        let mut room = limit / whole_axes.iter().map(|&axis| extents[axis]).product::<usize>();
        for axis in cut_axes {
            extents[axis] = extents[axis].min(room.max(1));
            room /= extents[axis];
        }
        Self { whole, extents, order }
    }

    /// The blocks, in the order of memory.
    pub fn iter(&self) -> impl Iterator<Item = RawView<'a>> {
        let layout = &self.whole.descriptor;
        let pieces = |axis: usize| layout.extents[axis].div_ceil(self.extents[axis]);
        (0..(0..layout.rank()).map(pieces).product()).map(move |mut number: usize| {
            let (mut block, mut offset) = (self.whole.clone(), 0);
            for &axis in self.order.iter().rev() {
                let start = number % pieces(axis) * self.extents[axis];
                number /= pieces(axis);
                block.descriptor.extents[axis] =
                    self.extents[axis].min(layout.extents[axis] - start);
                offset += start as isize * layout.strides[axis];
            }
            block.place = block.place.offset(offset * block.element.size() as isize);
            block
        })
    }
}
