//! Uploads the tables once, and queues their kernels as often as asked.

use std::ptr::null_mut;

use bytemuck::cast_slice;
use cutensor_core::GroupedExtension;
use cutlass_kernels::Family;
use cutlass_kernels::abi::{Operand, Scalar};
use cutlass_kernels::grouped::{Extension, Parameters, Piece};
use num_complex::Complex64;

use super::schedule::WARP;
use super::tables::{Stage, Tables};
use crate::engine::cutlass::cost::Gpu;
use crate::engine::cutlass::job::kernel_type;
use crate::engine::cutlass::launch::parameter;
use crate::engine::cutlass::modules::{Function, Modules};
use crate::engine::cutlass::self_test;
use crate::engine::{Arguments, Kernel, Refusal, SelfTest};
use crate::memory::{Buffer, Stream};
use crate::vocabulary::problem::{A, B, D, ExtendedKind, GroupedProblem};

#[derive(Debug)]
pub(super) struct GroupedLauncher {
    stages: Vec<(Stage, Function)>,
    /// A 1 in the type of the elements, and then the axes, pairs, outputs, pieces and coefficients.
    memory: Buffer,
    /// The address of each of those six, or 0 for one that is empty.
    addresses: [u64; 6],
    conjugate: [bool; 2],
    /// Complete but for the addresses.
    extension: Option<Extension>,
    workspace_bytes: usize,
    gpu: Gpu,
}

/// Uploads the `parts` one after another. Returns the address of each, or 0 for one that is empty.
pub(super) fn upload<const COUNT: usize>(
    parts: [&[u8]; COUNT],
    stream: &dyn Stream,
) -> crate::Result<(Buffer, [u64; COUNT])> {
    let memory = stream.upload(&parts.concat())?;
    let mut next = memory.address().device();
    let addresses = parts.map(|part| {
        let start = next;
        next += part.len() as u64;
        if part.is_empty() { 0 } else { start }
    });
    Ok((memory, addresses))
}

fn extension(problem: &GroupedProblem) -> Option<Extension> {
    let GroupedExtension { kind, stored, is_extended } = problem.extension?;
    let operands = std::array::from_fn(|slot| Operand {
        step: problem.number_bytes(slot) as i64,
        element: stored[slot].map(kernel_type).unwrap_or_default(),
        conjugate: (problem.conjugate.get(slot) == Some(&true)).into(),
        packed: 1,
        ..Operand::default()
    });
    let extended = (A..=D).map(|slot| u32::from(is_extended[slot]) << slot).sum();
    Some(Extension {
        operands,
        extended,
        is_conditional: (kind == ExtendedKind::ProductIfRaised).into(),
    })
}

impl GroupedLauncher {
    pub fn new(
        tables: &Tables,
        problem: &GroupedProblem,
        stream: &dyn Stream,
        modules: &Modules,
        gpu: Gpu,
    ) -> Result<Self, Refusal> {
        let load = |stage: &Stage| Ok((stage.clone(), modules.function(stage.kernel)?));
        let stages = tables.stages.iter().map(load).collect::<Result<_, Refusal>>()?;

        // The first four parts are multiples of 16 bytes long and the others of 8, which aligns the next.
        let mut one = problem.element.encode(1);
        one.resize(16, 0);
        let Tables { axes, pairs, outputs, pieces, coefficients, .. } = tables;
        let parts = [
            &one[..],
            cast_slice(axes),
            cast_slice(pairs),
            cast_slice(outputs),
            cast_slice(pieces),
            cast_slice(coefficients),
        ];
        let (memory, addresses) = upload(parts, stream)?;
        let workspace_bytes = tables.partial_sums * problem.element.size();
        let (conjugate, extension) = (problem.conjugate, extension(problem));
        Ok(Self { stages, memory, addresses, conjugate, extension, workspace_bytes, gpu })
    }

    /// For all the pieces there are.
    fn parameters(&self, stage: &Stage, arguments: &Arguments) -> Parameters {
        let [one, axes, pairs, outputs, pieces, coefficients] = self.addresses;
        let partial_sums = arguments.workspace.address.device();
        let (inputs, conjugate, coefficients) = match stage.adds_parts {
            true => ([partial_sums, one], [false; 2], 0),
            false => (
                [A, B].map(|slot| arguments.addresses[slot].device()),
                self.conjugate,
                coefficients,
            ),
        };
        let [alpha, beta, _] =
            arguments.scalars.map(|it| Scalar::new(it.re, it.im, stage.kernel.design.element));
        Parameters {
            alpha,
            beta,
            inputs,
            output: arguments.addresses[D].device(),
            partial_sums,
            axes,
            coefficients,
            pairs,
            outputs,
            pieces,
            piece_count: 0,
            conjugate: conjugate.map(u32::from),
        }
    }
}

impl Kernel for GroupedLauncher {
    fn name(&self) -> String {
        let names: Vec<_> = self.stages.iter().map(|(stage, _)| stage.kernel.name).collect();
        names.join(" + ")
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// The tables are on the GPU. Counting them all the same lets the cache bound them.
    fn heap_bytes(&self) -> usize {
        size_of_val(&*self.stages) + self.memory.bytes()
    }

    fn self_tests(&self) -> Vec<SelfTest> {
        self.stages.iter().map(|(stage, _)| self_test::of(stage.kernel, self.gpu)).collect()
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        // Another kernel can take over, unless D is an input and has been written.
        let mut refusal: fn(_) -> _ = Refusal::Rejected;
        let mut extension = self.extension;
        for (operand, address) in
            extension.iter_mut().flat_map(|it| &mut it.operands).zip(arguments.addresses)
        {
            operand.data = address.device();
        }
        for (stage, function) in &self.stages {
            let (all, threads) = (self.parameters(stage, arguments), stage.kernel.threads);
            let pieces_per_block = match stage.kernel.design.family {
                Family::Grouped { tile: Some(_), .. } => 1,
                _ => threads as usize / WARP,
            };
            let pieces_per_grid = self.gpu.max_grid * pieces_per_block;
            for first in stage.pieces.clone().step_by(pieces_per_grid) {
                let count = pieces_per_grid.min(stage.pieces.end - first);
                let pieces = all.pieces + (first * size_of::<Piece>()) as u64;
                let parameters = Parameters { pieces, piece_count: count as u32, ..all };
                let mut both =
                    [parameter(&parameters), extension.as_ref().map_or(null_mut(), parameter)];
                // SAFETY: these are the parameters that the family declares, and the driver copies them
                // without writing. The tables are freed on the stream that the work runs on. Their
                // offsets lie in the request's blocks or in the workspace, for which the caller vouches.
                unsafe {
                    function.launch(
                        count.div_ceil(pieces_per_block),
                        arguments,
                        &mut both[..1 + usize::from(extension.is_some())],
                    )
                }
                .map_err(refusal)?;
                if arguments.scalars[1] != Complex64::ZERO {
                    refusal = Refusal::Failed;
                }
            }
        }
        Ok(())
    }
}
