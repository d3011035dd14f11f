//! Decompositions of small matrices, a block of threads to each.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;
use cutensor_linalg::rules::{sign_weights, tolerance};
use cutensor_linalg::{Group, Routine};
use cutlass_kernels::Family;
use cutlass_kernels::decompose::{self as abi, MAX_WARPS, matrix_elements, scratch_elements};

use super::cost::Gpu;
use super::job::kernel_type;
use super::launch::parameter;
use super::modules::{Block, Function, Modules};
use super::self_test;
use crate::Engine;
use crate::engine::{Arguments, Kernel, Refusal, Request, SelfTest};
use crate::memory::{ALIGNMENT, Buffer, Stream};
use crate::vocabulary::options::Options;
use crate::vocabulary::problem::{Decomposition, Task};

const _: () = assert!(Decomposition::SMALL_SIDE <= abi::MAX_COLUMNS);

const WARP: usize = 32;
/// The rows that repay another warp.
const ROWS_PER_WARP: usize = 8;
/// Matrices of up to so many rows and columns have a launch of their own, whose blocks take so little of a
/// multiprocessor that many share it.
const TINY_SIDE: usize = 16;
/// The blocks of a multiprocessor that have room in global memory, where shared memory is too small.
const SPILLING_BLOCKS: usize = 2;

#[derive(Debug)]
pub(super) struct DecompositionLauncher {
    kernel: &'static cutlass_kernels::Kernel,
    function: Function,
    routine: abi::Routine,
    launches: Vec<Launch>,
    /// The groups of each launch in turn, and then the sign weights.
    tables: Buffer,
}

#[derive(Debug)]
struct Launch {
    groups: Range<usize>,
    members: usize,
    blocks: usize,
    warps: usize,
    shared_bytes: usize,
    /// In elements.
    spill_per_block: usize,
}

impl DecompositionLauncher {
    pub fn new(
        task: &Decomposition,
        stream: &dyn Stream,
        modules: &Modules,
        gpu: Gpu,
    ) -> Result<Self, Refusal> {
        let wanted = (Family::Decompose, kernel_type(task.element));
        let kernel = gpu.kernels().find(|it| (it.design.family, it.design.element) == wanted);
        let kernel =
            kernel.ok_or_else(|| "its kernel for decompositions is not built".to_owned())?;
        if !task.groups().iter().all(|group| task.is_small(group.shape)) {
            return Err("its decompositions are for small matrices".to_owned().into());
        }
        let routine = match task.routine {
            Routine::Qr => abi::Routine::Qr,
            Routine::Eigh => abi::Routine::Eigh,
            Routine::DominantEigh => abi::Routine::DominantEigh,
            _ => abi::Routine::Svd,
        };
        let function = modules.function(kernel)?;
        function.allow_shared_bytes(gpu.shared_bytes)?;

        let is_tiny = |group: &Group| group.shape.iter().all(|&side| side <= TINY_SIDE);
        let mut groups = task.groups().to_vec();
        // The longest start first.
        groups.sort_by_key(|group| (is_tiny(group), usize::MAX - group.shape[0] * group.shape[1]));
        let mut table = Vec::with_capacity(groups.len());
        let classes = groups.chunk_by(|x, y| is_tiny(x) == is_tiny(y));
        let launches = classes.map(|class| Launch::new(task, class, &mut table, &gpu)).collect();
        let longest = groups.iter().flat_map(|group| group.shape).max().unwrap_or(0);
        let weights = Vec::from_iter(sign_weights().take(longest));
        let tables =
            stream.upload(&[cast_slice::<_, u8>(&table), cast_slice(&weights)].concat())?;
        Ok(Self { kernel, function, routine, launches, tables })
    }
}

impl Launch {
    /// Appends its `groups` to the `table`.
    fn new(
        task: &Decomposition,
        groups: &[Group],
        table: &mut Vec<abi::Members>,
        gpu: &Gpu,
    ) -> Self {
        let rows = groups.iter().map(|group| task.factorisation(group).rows).fold(1, usize::max);
        let warps = rows.div_ceil(ROWS_PER_WARP).min(MAX_WARPS);
        let room = gpu.shared_bytes / task.element.size() - scratch_elements(warps);
        // The most elements of a matrix in shared memory, and in global memory.
        let (first, mut members, mut most) = (table.len(), 0, [0; 2]);
        for group in groups {
            let bare = task.factorisation(group);
            let elements = matrix_elements(bare.rows, bare.columns);
            let is_spilled = elements > room;
            most[usize::from(is_spilled)] = most[usize::from(is_spilled)].max(elements);
            table.push(abi::Members {
                starts: group.starts.map(|start| start as u64),
                lens: task.member_lens(group.shape).map(|len| len as u64),
                first_member: members as u64,
                tolerance: tolerance(task.element, bare.rows, bare.columns),
                shape: group.shape.map(|side| side as u32),
                kept: bare.wanted as u32,
                is_spilled: is_spilled.into(),
            });
            members += group.count;
        }
        let resident = if most[1] > 0 { SPILLING_BLOCKS * gpu.multiprocessors } else { members };
        Self {
            groups: first..table.len(),
            members,
            blocks: members.min(resident).min(gpu.max_grid),
            warps,
            shared_bytes: (scratch_elements(warps) + most[0]) * task.element.size(),
            spill_per_block: most[1].next_multiple_of(WARP),
        }
    }
}

impl Kernel for DecompositionLauncher {
    fn name(&self) -> String {
        self.kernel.name.to_owned()
    }

    fn workspace_bytes(&self) -> usize {
        let elements = self.launches.iter().map(|launch| launch.blocks * launch.spill_per_block);
        elements.max().unwrap_or(0) * self.kernel.design.element.size()
    }

    /// The tables are on the GPU. Counting them all the same lets the cache bound them.
    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.tables.bytes()
    }

    fn self_tests(&self) -> Vec<SelfTest> {
        let routine = match self.routine {
            abi::Routine::Qr => Routine::Qr,
            abi::Routine::Svd => Routine::Svd,
            abi::Routine::Eigh | abi::Routine::DominantEigh => Routine::Eigh,
        };
        vec![self_test(self.kernel, routine)]
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        let entry = |index: usize| {
            self.tables.address().device() + (index * size_of::<abi::Members>()) as u64
        };
        let sign_weights = entry(self.launches.last().map_or(0, |last| last.groups.end));
        for launch in &self.launches {
            let parameters = abi::Parameters {
                operands: arguments.addresses.map(|address| address.device()),
                groups: entry(launch.groups.start),
                sign_weights,
                spill: arguments.workspace.address.device(),
                spill_per_block: launch.spill_per_block as u64,
                member_count: launch.members as u64,
                group_count: launch.groups.len() as u32,
                routine: self.routine,
            };
            let block = Block {
                threads: (launch.warps * WARP) as u32,
                shared_bytes: launch.shared_bytes as u32,
            };
            // SAFETY: this is the parameter that the kernel declares, and the driver copies it without
            // writing. The tables are freed on the stream that the work runs on. Their offsets are the
            // task's, and the workspace is as large as was asked, for which the caller vouches.
            unsafe {
                self.function.launch_sized(
                    launch.blocks,
                    block,
                    arguments,
                    &mut [parameter(&parameters)],
                )
            }
            .map_err(Refusal::Rejected)?;
        }
        Ok(())
    }
}

/// One for each routine of `kernel`.
pub(super) fn self_tests(kernel: &'static cutlass_kernels::Kernel) -> Vec<SelfTest> {
    [Routine::Qr, Routine::Svd, Routine::Eigh].map(|routine| self_test(kernel, routine)).into()
}

/// Two shapes on several warps. Matrices of signs that are so large have distinct values and full rank, so
/// that their factors are unique.
fn self_test(kernel: &'static cutlass_kernels::Kernel, routine: Routine) -> SelfTest {
    let request = move || {
        let shapes =
            if routine == Routine::Eigh { [[18, 18], [17, 17]] } else { [[21, 9], [14, 35]] };
        let element = self_test::element(&kernel.design);
        let task = Decomposition::new(routine, element, usize::MAX, shapes.map(|shape| (1, shape)));
        let options = Options { engine: Some(Engine::Cutlass), ..Options::default() };
        let problem = Task::Decomposition(Arc::new(task));
        Request { problem, alignments: [ALIGNMENT; 4], options, workspace_limit: 0 }
    };
    SelfTest { name: format!("{} ({routine:?})", kernel.name), request: Box::new(request) }
}
