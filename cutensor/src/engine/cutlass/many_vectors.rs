//! Inner products with many vectors, and sums of many. Their addresses travel as the kernel's parameter.

use cutensor_linalg::Pass;
use cutlass_kernels::Family;
use cutlass_kernels::many_vectors::{self as abi, MAX_VECTORS};

use super::cost::Gpu;
use super::job::kernel_type;
use super::launch::parameter;
use super::modules::{Function, Modules};
use super::self_test;
use crate::Engine;
use crate::engine::{Arguments, Kernel, Refusal, Request, SelfTest};
use crate::memory::ALIGNMENT;
use crate::vocabulary::options::Options;
use crate::vocabulary::problem::{B, D, ManyVectors, Task};

const _: () = assert!(ManyVectors::PIECE == abi::PIECE);

#[derive(Debug)]
pub(super) struct ManyVectorsLauncher {
    kernel: &'static cutlass_kernels::Kernel,
    function: Function,
    task: ManyVectors,
    blocks: usize,
}

impl ManyVectorsLauncher {
    pub fn new(task: ManyVectors, modules: &Modules, gpu: Gpu) -> Result<Self, Refusal> {
        let wanted = (Family::ManyVectors, kernel_type(task.element));
        let kernel = gpu.kernels().find(|it| (it.design.family, it.design.element) == wanted);
        let kernel = kernel.ok_or_else(|| "its kernel for many vectors is not built".to_owned())?;
        Ok(Self {
            kernel,
            function: modules.function(kernel)?,
            task,
            blocks: task.parts().min(gpu.max_grid),
        })
    }
}

impl Kernel for ManyVectorsLauncher {
    fn name(&self) -> String {
        self.kernel.name.to_owned()
    }

    fn workspace_bytes(&self) -> usize {
        0
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn self_tests(&self) -> Vec<SelfTest> {
        vec![self_test(self.kernel, self.task.pass)]
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        let task = &self.task;
        for (first, vectors) in
            (0..).step_by(MAX_VECTORS).zip(arguments.further.chunks(MAX_VECTORS))
        {
            let skipped = (first * task.element.size()) as u64;
            let (pass, skipped) = match task.pass {
                Pass::InnerProducts => (abi::Pass::InnerProducts, [0, skipped]),
                Pass::Combination if first == 0 => (abi::Pass::Combination, [0, 0]),
                Pass::Combination => (abi::Pass::FurtherTerms, [skipped, 0]),
            };
            let parameters = abi::Parameters {
                vectors: std::array::from_fn(|at| vectors.get(at).map_or(0, |it| it.device())),
                input: arguments.addresses[B].device() + skipped[0],
                output: arguments.addresses[D].device() + skipped[1],
                len: task.len as u64,
                part_len: task.part_len() as u64,
                sums_per_part: task.count as u64,
                count: vectors.len() as u32,
                pass,
            };
            // SAFETY: this is the parameter that the kernel declares, and the driver copies it without
            // writing. The operands have the task's lengths, for which the caller vouches.
            unsafe { self.function.launch(self.blocks, arguments, &mut [parameter(&parameters)]) }
                .map_err(Refusal::Rejected)?;
        }
        Ok(())
    }
}

/// One for each pass of `kernel`.
pub(super) fn self_tests(kernel: &'static cutlass_kernels::Kernel) -> Vec<SelfTest> {
    [Pass::InnerProducts, Pass::Combination].map(|pass| self_test(kernel, pass)).into()
}

/// A whole part, and a ragged one.
fn self_test(kernel: &'static cutlass_kernels::Kernel, pass: Pass) -> SelfTest {
    let request = move || {
        let element = self_test::element(&kernel.design);
        let problem =
            Task::ManyVectors(ManyVectors { pass, element, count: 3, len: abi::PIECE + 301 });
        let options = Options { engine: Some(Engine::Cutlass), ..Options::default() };
        Request { problem, alignments: [ALIGNMENT; 4], options, workspace_limit: 0 }
    };
    SelfTest { name: format!("{} ({pass:?})", kernel.name), request: Box::new(request) }
}
