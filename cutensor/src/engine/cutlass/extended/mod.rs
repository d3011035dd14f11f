//! Sums of products in extended range, and the check for whether they are needed. One kernel does
//! both, for one step or for a [`table`] of many.

mod table;

use bytemuck::cast_slice;
use cutlass_kernels::{Family, abi};

use super::cost::Gpu;
use super::job::kernel_type;
use super::launch::parameter;
use super::modules::{Function, Modules};
use super::self_test::{self, plain_contraction};
use crate::engine::{Arguments, Kernel, Refusal, Request, SelfTest};
use crate::memory::{ALIGNMENT, Buffer, Stream};
use crate::vocabulary::options::Options;
use crate::vocabulary::problem::{
    A, C, ContractionProblem, D, ExtendedKind, ExtendedProblem, Member, Sequences, Task,
};
use crate::{Engine, Unary};
use table::Table;

#[derive(Debug)]
pub(super) struct ExtendedLauncher {
    kernel: &'static cutlass_kernels::Kernel,
    function: Function,
    /// One for each launch, with its words in device memory if the parameters have no room for them.
    tables: Vec<(Table, Option<Buffer>)>,
    flag_slot: usize,
    is_conditional: bool,
    gpu: Gpu,
}

impl ExtendedLauncher {
    pub fn of_problem(
        problem: &ExtendedProblem,
        modules: &Modules,
        gpu: Gpu,
    ) -> Result<Self, Refusal> {
        let mut member = Member {
            problem: problem.clone(),
            operands: std::array::from_fn(|slot| (slot, 0)),
            takes_scalars: [true; 2],
            activation: Unary::Identity,
            is_checked: false,
        };
        // C is the flag, and no addend.
        member.problem.stored[C] = None;
        let (element, is_conditional) =
            (problem.element, problem.kind == ExtendedKind::ProductIfRaised);
        let task = Sequences { element, is_conditional, sequences: vec![vec![member]] };
        // The table of one step always fits the parameters.
        let launcher = Self::new(&task, modules, gpu)?;
        Ok(Self { flag_slot: if problem.kind == ExtendedKind::Check { D } else { C }, ..launcher })
    }

    pub fn of_sequences(
        task: &Sequences,
        stream: &dyn Stream,
        modules: &Modules,
        gpu: Gpu,
    ) -> Result<Self, Refusal> {
        let mut launcher = Self::new(task, modules, gpu)?;
        for (table, memory) in &mut launcher.tables {
            if table.operands.len() + table.words.len() > abi::LAUNCH_WORDS {
                *memory = Some(stream.upload(cast_slice(&std::mem::take(&mut table.words)))?);
            }
        }
        Ok(launcher)
    }

    fn new(task: &Sequences, modules: &Modules, gpu: Gpu) -> Result<Self, Refusal> {
        let wanted = (Family::Extended, kernel_type(task.element));
        let kernel = gpu.kernels().find(|it| (it.design.family, it.design.element) == wanted);
        let kernel =
            kernel.ok_or_else(|| "its kernel for extended range is not built".to_owned())?;
        let tables = table::tables(task, kernel.threads as usize, gpu)?;
        Ok(Self {
            kernel,
            function: modules.function(kernel)?,
            tables: tables.into_iter().map(|table| (table, None)).collect(),
            flag_slot: C,
            is_conditional: task.is_conditional,
            gpu,
        })
    }

    fn parameters(
        &self,
        table: &Table,
        memory: Option<&Buffer>,
        arguments: &Arguments,
    ) -> abi::ExtendedLaunch {
        let Arguments { addresses, further, scalars, .. } = arguments;
        let operands = if further.is_empty() { &addresses[..] } else { further };
        let addresses_then_table = table
            .operands
            .iter()
            .map(|&number| operands[number].device())
            .chain(table.words.iter().copied());
        let mut words = [0; abi::LAUNCH_WORDS];
        words.iter_mut().zip(addresses_then_table).for_each(|(word, value)| *word = value);
        let element = self.kernel.design.element;
        abi::ExtendedLaunch {
            table: memory.map_or(0, |memory| memory.address().device()),
            flag: addresses[self.flag_slot].device(),
            scalars: [scalars[0], scalars[1]].map(|it| abi::Scalar::new(it.re, it.im, element)),
            table_start: table.operands.len() as u32,
            step_words: table.step_words as u32,
            has_directory: table.has_directory.into(),
            is_conditional: self.is_conditional.into(),
            words,
        }
    }
}

impl Kernel for ExtendedLauncher {
    fn name(&self) -> String {
        self.kernel.name.to_owned()
    }

    fn workspace_bytes(&self) -> usize {
        0
    }

    fn heap_bytes(&self) -> usize {
        let each = self.tables.iter().map(|(table, memory)| {
            let words = table.operands.len() + table.words.len();
            size_of::<Table>() + 8 * words + memory.as_ref().map_or(0, Buffer::bytes)
        });
        size_of::<Self>() + each.sum::<usize>()
    }

    fn self_tests(&self) -> Vec<SelfTest> {
        vec![self_test::of(self.kernel, self.gpu)]
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        for (number, (table, memory)) in self.tables.iter().enumerate() {
            let parameters = self.parameters(table, memory.as_ref(), arguments);
            // SAFETY: this is the parameter that the kernel declares, and the driver copies it
            // without writing. Every offset comes from the task's axes, for which the caller vouches.
            unsafe { self.function.launch(table.blocks, arguments, &mut [parameter(&parameters)]) }
                // An earlier launch may have added to an output, so the work cannot restart.
                .map_err(if number == 0 { Refusal::Rejected } else { Refusal::Failed })?;
        }
        Ok(())
    }
}

/// An extended A times a plain B, with sums long enough for teams of several warps.
pub(super) fn self_test(kernel: &'static cutlass_kernels::Kernel) -> Request<Task> {
    let element = self_test::element(&kernel.design);
    let extents = [('a', 3), ('b', 2), ('i', 31), ('j', 7)];
    let ContractionProblem { mut m, n, mut k, batch, .. } =
        plain_contraction(element, ["iaj", "jbi", "ab"], &extents);
    m.iter_mut().chain(&mut k).for_each(|axis| axis.strides[A] *= 2);
    let problem = Task::Extended(Box::new(ExtendedProblem {
        kind: ExtendedKind::Product,
        element,
        stored: [Some(element), Some(element), None, Some(element)],
        is_extended: [true, false, false, false],
        conjugate: [element.is_complex(), false],
        m,
        n,
        k,
        batch,
    }));
    let options = Options { engine: Some(Engine::Cutlass), ..Options::default() };
    Request { problem, alignments: [ALIGNMENT; 4], options, workspace_limit: 0 }
}
