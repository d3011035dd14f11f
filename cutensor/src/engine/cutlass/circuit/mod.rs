//! Gates in place, with one launch for each pass over the state.
//!
//! The engines share the choice of passes. Here each gets a layout in shared memory that avoids
//! conflicts of [`banks`], and is written out as the kernel's [`parameter`](schedule).

mod banks;
mod schedule;
mod self_test;

use std::sync::Arc;

use cutlass_kernels::circuit::{self, MAX_GATES};
use cutlass_kernels::{CIRCUIT_BLOCKS, Family, abi};

use self::schedule::Launch;
pub(super) use self::self_test::self_test;
use super::cost::{Gpu, RESERVED_SHARED_BYTES};
use super::job::kernel_type;
use super::launch::parameter;
use super::modules::{Block, Function, Modules};
use crate::engine::{Arguments, Kernel, Refusal, Request, SelfTest};
use crate::vocabulary::problem::circuit::{CircuitProblem, Limits};
use crate::vocabulary::problem::{D, ElementType};

const TILE_BYTES: usize = 32 << 10;
/// Two sectors, which is what DRAM moves at a time.
const RUN_BYTES: usize = 64;
/// The shared memory that a pass may take even where a multiprocessor then holds only one block.
const LEAST_SHARED_BYTES: usize = 48 << 10;

#[derive(Debug)]
pub(super) struct CircuitLauncher {
    kernel: &'static cutlass_kernels::Kernel,
    function: Function,
    element: ElementType,
    launches: Vec<Launch>,
    gpu: Gpu,
}

impl CircuitLauncher {
    pub fn new(
        request: &Request<&Arc<CircuitProblem>>,
        modules: &Modules,
        gpu: Gpu,
    ) -> Result<Self, Refusal> {
        let (problem, element) = (request.problem, request.problem.element);
        let wanted = (Family::Circuit, kernel_type(element).arithmetic());
        let kernel = gpu
            .kernels()
            .find(|it| (it.design.family, it.design.element) == wanted)
            .filter(|it| request.options.kernel.is_none_or(|name| name == it.name))
            .ok_or_else(|| "it has no kernel that applies gates in place".to_owned())?;

        let limits = Limits {
            tile: TILE_BYTES / element.accumulator().size(),
            run: RUN_BYTES / element.size(),
            spectators: 1,
            longest_run: kernel.threads as usize,
            gates: MAX_GATES,
            merged_entries: 64,
            // Where f64 is slow, arithmetic is all that counts.
            sweep_cost: if element.is_double() && gpu.has_slow_f64() { 0.25 } else { 2.0 },
        };
        // One block should compute while another waits for its tile.
        let half = (gpu.shared_bytes - RESERVED_SHARED_BYTES) / 2;
        let most = kernel.shared_bytes as usize;
        let launches = problem.passes(&limits, |pass, is_least| {
            let room = if is_least { most } else { half.max(LEAST_SHARED_BYTES).min(most) };
            Launch::new(problem, pass, kernel.threads as usize).filter(|it| it.shared_bytes <= room)
        });
        let launches = launches.ok_or_else(|| "the state has too many tiles".to_owned())?;
        Ok(Self { kernel, function: modules.function(kernel)?, element, launches, gpu })
    }

    /// As many as are resident, since each prepares the matrices before it loops over tiles.
    fn blocks(&self, launch: &Launch) -> usize {
        let with_reserve = |bytes: usize| bytes + RESERVED_SHARED_BYTES;
        let resident = with_reserve(self.gpu.shared_bytes) / with_reserve(launch.shared_bytes);
        let blocks = self.gpu.multiprocessors * resident.min(CIRCUIT_BLOCKS);
        blocks.min(self.gpu.max_grid).min(launch.schedule.tiles as usize)
    }
}

impl Kernel for CircuitLauncher {
    fn name(&self) -> String {
        self.kernel.name.to_owned()
    }

    fn passes(&self) -> usize {
        self.launches.len()
    }

    fn workspace_bytes(&self) -> usize {
        0
    }

    fn heap_bytes(&self) -> usize {
        let gates = self.launches.iter().map(|launch| size_of_val(&*launch.gates));
        size_of::<Self>() + size_of_val(&*self.launches) + gates.sum::<usize>()
    }

    fn self_tests(&self) -> Vec<SelfTest> {
        vec![super::self_test::of(self.kernel, self.gpu)]
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        let (data, element) = (arguments.addresses[D].device(), kernel_type(self.element));
        let state = abi::Operand { data, element, packed: 1, ..abi::Operand::default() };
        // The run can start over only until the state is written.
        let mut refusal: fn(_) -> _ = Refusal::Rejected;
        for launch in &self.launches {
            let mut pass = circuit::Pass { state, schedule: launch.schedule };
            for (gate, &number) in pass.schedule.gates.iter_mut().zip(&launch.gates) {
                gate.matrix = arguments.further[number].device();
            }
            let block =
                Block { threads: self.kernel.threads, shared_bytes: launch.shared_bytes as u32 };
            // SAFETY: this is the parameter that the kernel declares, and the driver copies it without
            // writing. Every offset comes from the request's axes and legs, for which the caller vouches.
            unsafe {
                self.function.launch_sized(
                    self.blocks(launch),
                    block,
                    arguments,
                    &mut [parameter(&pass)],
                )
            }
            .map_err(refusal)?;
            refusal = Refusal::Failed;
        }
        Ok(())
    }
}
