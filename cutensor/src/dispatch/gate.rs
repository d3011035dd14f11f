//! Running a dense gate in place, block by block.

use smallvec::SmallVec;

use super::ONE;
use crate::layout::Modes;
use crate::lower::DenseGate;
use crate::memory::ALIGNMENT;
use crate::operand::{Blocks, RawView, SlotMut};
use crate::runtime::{Executable, Run};
use crate::{Device, Result};

/// A block and its scratch copy stay in a core's second-level cache.
const CPU_BYTES_PER_THREAD: usize = 256 << 10;
/// Long enough to hide a launch, and short enough to be copied back from the second-level cache.
const GPU_BYTES: usize = 16 << 20;
/// No smaller state is worth cutting up.
const WHOLE_STATE_BYTES: usize = 256 << 10;
/// Smaller blocks would be too slow, whatever the workspace limit.
const LEAST_BYTES: usize = 4 << 10;

/// How large a block of a state of `bytes` should be.
fn block_bytes(device: &Device, bytes: usize) -> usize {
    let fastest = match device.is_gpu() {
        true => GPU_BYTES,
        false => CPU_BYTES_PER_THREAD * rayon::current_num_threads(),
    };
    let frugal = (bytes / 4).max(WHOLE_STATE_BYTES);
    // Half of the workspace is left for the kernels.
    fastest.min(frugal).min(device.workspace_limit() / 2).max(LEAST_BYTES)
}

/// Applies `gate` to `state`. Each block is a run of its own, so one that has to start over finds its
/// elements as they were.
///
/// # Safety
///
/// The gate has data on the state's device, and the extents of its distinct targets twice over. The
/// state has data, and a label of its own for each axis.
pub(crate) unsafe fn apply_dense(gate: DenseGate<'_>, SlotMut(state): SlotMut<'_>) -> Result<()> {
    let (device, layout, size) = (state.place.device, state.descriptor, state.element.size());
    if layout.is_empty() {
        return Ok(());
    }
    let uncut: Modes = gate.targets.iter().map(|&axis| layout.modes[axis]).collect();
    let limit = block_bytes(device, layout.len().saturating_mul(size)) / size;
    let blocks = Blocks::new(RawView::of(state, layout.clone()), &uncut, limit);

    // Whatever can fail comes before the first write. So a block has to fit in the workspace, or each
    // run would allocate its own.
    let scratch_bytes = (blocks.full_len() * size).next_multiple_of(ALIGNMENT);
    let device = &device.with_workspace_limit(device.workspace_limit().max(scratch_bytes));
    let addresses = [gate.matrix.place.address, blocks.least_aligned()];
    let alignments = addresses.map(|address| device.alignment_class(address));
    let compile = |block: RawView<'_>| {
        let executable = gate.compile(device, block.slot(), alignments)?;
        Ok((block.descriptor.extents, executable))
    };
    let executables = blocks.shapes().map(compile).collect::<Result<SmallVec<[_; 2]>>>()?;
    if let [_, (_, short)] = &executables[..] {
        warm_workspace(device, short)?;
    }

    let name = |operand: usize| ["the gate", "the state"][operand].to_owned();
    for block in blocks.iter() {
        let found = executables.iter().find(|(shape, _)| *shape == block.descriptor.extents);
        let (_, executable) = found.expect("a block has one of the shapes");
        let run =
            Run { operands: &[gate.matrix.place, block.place], scalars: [ONE; 3], name: &name };
        // SAFETY: it was compiled on this device for the gate, and for a block of this layout that is
        // no better aligned. The block is a part of the state, which is borrowed exclusively.
        unsafe { executable.run(device, Executable::WHOLE, run) }?;
    }
    Ok(())
}

/// Has the CPU take the workspace of `executable`, which it then keeps. A GPU did so when compiling.
fn warm_workspace(device: &Device, executable: &Executable) -> Result<()> {
    let bytes = executable.workspace_bytes();
    if device.is_gpu() {
        Ok(())
    } else {
        device.stream().with_workspace(bytes..=bytes, &mut |_| ())
    }
}
