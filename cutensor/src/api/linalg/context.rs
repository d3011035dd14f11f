//! What the factorisations of one call share: its engine, its name, and the way through the host.

use std::sync::Arc;

use cutensor_linalg::{Decomposition, Factorisation};

use super::Route;
use super::array::Array;
use super::decompose::Reasons;
use crate::call::ONE;
use crate::engine::Work;
use crate::lower::operand::{RawTensor, Slot};
use crate::runtime::{Executable, Run};
use crate::vocabulary::error::list_reasons;
use crate::vocabulary::options::Options;
use crate::vocabulary::problem::Task;
use crate::vocabulary::program::{Instruction, Location, Memory, Program};
use crate::{Device, Engine, Error, Result, TensorDescriptor};

/// A task of more shapes than this would take longer to look up than to plan, and would crowd the cache.
const MAX_CACHED_GROUPS: usize = 256;

/// Gives an operand's name in messages.
pub(super) type Subject<'a> = &'a (dyn Fn() -> String + Sync);

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    /// The builder's choice.
    pub engine: Option<Engine>,
    pub subject: Subject<'a>,
}

impl Context<'_> {
    /// Runs `task` on the device of its packed `matrices`, which have data.
    pub fn decompose(
        self,
        task: &Arc<Decomposition>,
        matrices: Slot<'_>,
        results: [&mut RawTensor; 3],
    ) -> Result<()> {
        let (device, [left, right, records]) =
            (matrices.place.device, results.map(|it| it.slot_mut().0));
        let operands = [matrices, left, right, records];
        for ((operand, len), element) in operands.iter().zip(task.lens()).zip(task.elements()) {
            let is_packed = len == 0 || operand.descriptor.is_row_major() && !operand.conjugate;
            assert!(is_packed && (operand.descriptor.len(), operand.element) == (len, element));
            assert!(operand.place.device == device);
        }
        // Only an element's alignment matters to its kernels.
        let (places, options) = (operands.map(|operand| operand.place), self.options());
        let (is_cached, task) =
            (task.groups().len() <= MAX_CACHED_GROUPS, Task::Decomposition(task.clone()));
        let executable = match is_cached {
            true => device.executable_of_task(&task, None, [1; 4], options)?,
            false => Arc::new(device.compile_task(task, None, [1; 4], options)?),
        };
        let run = Run { operands: &places, scalars: [ONE; 3], name: &|_| (self.subject)() };
        // SAFETY: the operands are packed tensors of the task's sizes and types on one device. Those that it
        // writes are borrowed exclusively.
        unsafe { executable.run(device, Executable::WHOLE, run) }
    }

    /// Runs the `tasks`, which are not empty, on four `operands` each. Returns the engine that the chooser took.
    pub fn factorise(
        self,
        tasks: &[Factorisation],
        operands: &mut [&mut RawTensor],
    ) -> Result<Engine> {
        let sizes =
            tasks.iter().flat_map(|task| task.member_bytes().map(|bytes| task.batch * bytes));
        let device = operands[0].device();
        assert!(operands.iter().map(|it| it.descriptor.len() * it.element.size()).eq(sizes));
        assert!(operands.iter().all(|operand| operand.device() == device));

        let mut instruction = Instruction::direct(Task::Factorisations(tasks.into()));
        instruction.further.outputs =
            (0..operands.len()).map(Memory::Operand).map(Location::start_of).collect();
        let program = Program { instructions: vec![instruction], ..Program::default() };
        let places = Vec::from_iter(operands.iter().map(|it| it.slot().place));
        let alignments =
            Vec::from_iter(places.iter().map(|place| device.alignment_class(place.address)));
        let executable = Arc::new(device.compile(program, &alignments, self.options())?);
        let run = Run { operands: &places, scalars: [ONE; 3], name: &|_| (self.subject)() };
        // SAFETY: it was compiled for these places. The operands are whole tensors of the tasks' sizes on one
        // device, and each is borrowed exclusively.
        unsafe { executable.run(device, Executable::WHOLE, run) }.map(|()| executable.engine())
    }

    fn options(self) -> Options {
        Options { engine: self.engine, ..Options::default() }
    }

    /// The engine that the builder or else the `device` pins.
    fn pinned(self, device: &Device) -> Option<Engine> {
        self.engine
            .or(device.pinned_for(Work::Decompositions))
            .or(device.pinned_for(Work::Problems))
    }

    /// Whether `device` is a GPU on which our kernel is to take the task's matrices of this `shape`.
    pub fn has_own_kernel_for(
        self,
        device: &Device,
        task: &Decomposition,
        shape: [usize; 2],
    ) -> bool {
        device.is_gpu()
            && task.is_small(shape)
            && self.pinned(device).is_none_or(|engine| engine == Engine::Cutlass)
    }

    pub fn pinned_cpu() -> Reasons {
        vec![(Engine::Cusolver, "the CPU was pinned in its place".to_owned())]
    }

    /// For work that no engine of the GPU `device` does, for these `reasons`. Fails if an engine is pinned,
    /// and else gives the text for its route.
    pub fn allow_host(self, device: &Device, mut reasons: Reasons) -> Result<String> {
        let Some(pinned) = self.pinned(device).filter(|&engine| engine != Engine::Cpu) else {
            return Ok(list_reasons(&reasons));
        };
        // A factorisation within a larger attempt may have said so already.
        if let Some((_, reason)) = reasons.last_mut().filter(|it| !it.1.contains(" is pinned")) {
            *reason += &format!("; and as {pinned} is pinned, the matrix may not go to the host");
        }
        Err(Error::NoEngine { device: device.to_string(), reasons, status: None })
    }

    /// Calls `attempt` with `device`. If that is a GPU on which no engine does the work, calls it with
    /// the host instead, unless an engine is pinned, and says so in the route.
    pub fn or_through_host<R>(
        self,
        device: &Device,
        mut attempt: impl FnMut(&Device) -> Result<(R, Route)>,
    ) -> Result<(R, Route)> {
        let reasons = match self.engine {
            _ if !device.is_gpu() => return attempt(device),
            Some(Engine::Cpu) => Self::pinned_cpu(),
            _ => match attempt(device) {
                Err(Error::NoEngine { reasons, .. }) => reasons,
                outcome => return outcome,
            },
        };
        let via_host = Some(self.allow_host(device, reasons)?);
        attempt(Device::host()).map(|(result, route)| (result, Route { via_host, ..route }))
    }

    pub fn not_finite(self) -> Error {
        Error::NotFinite { detail: format!("{} holds a NaN or an infinity", (self.subject)()) }
    }

    pub fn overflow(self) -> Error {
        Error::NotFinite {
            detail: format!("a factor of {} is too large for its element type", (self.subject)()),
        }
    }
}

/// Room for the operand of `task` in `slot`, with the modes `bki`.
pub(super) fn allocate(device: &Device, task: &Factorisation, slot: usize) -> Result<RawTensor> {
    let (element, [columns, rows]) = task.operands()[slot];
    let layout = TensorDescriptor::row_major("bki", [task.batch, columns, rows])?;
    // An engine may write only a part of the last of the values, which reports a failure.
    let allocate = if slot == 3 { RawTensor::zeros } else { RawTensor::for_output };
    allocate(device, element, &layout)
}
