//! The CPU engine: hands problems to the kernels of `cutensor-cpu`.

mod functions;

use std::env;
use std::sync::LazyLock;

use cutensor_cpu::{self as cpu, InstructionSet, OutOfMemory, Plan};

use super::{Arguments, Kernel, Loaded, Planner, Planning, Refusal, Request};
use crate::memory::Host;
use crate::problem::ElementType;
use crate::problem::{Axis, Input, Problem};
use crate::{Binary, Error, Reduce, Result};

/// The environment variable that caps the instruction set.
const CAP: &str = "CUTENSOR_CPU_ISA";

/// The instruction set that the engine uses.
///
/// # Errors
///
/// If the environment variable that caps it names none.
pub fn instruction_set() -> Result<InstructionSet> {
    static CHOSEN: LazyLock<Result<InstructionSet>> = LazyLock::new(|| {
        let Some(name) = env::var_os(CAP).filter(|name| !name.is_empty()) else {
            return Ok(InstructionSet::best());
        };
        InstructionSet::at_most(&name.to_string_lossy()).ok_or_else(|| {
            let known = InstructionSet::NAMES.join(", ");
            Error::Unavailable { detail: format!("{CAP} is {name:?}, which is none of {known}") }
        })
    });
    CHOSEN.clone()
}

pub(super) fn load() -> Loaded {
    Ok(Box::new(Cpu))
}

#[derive(Debug)]
struct Cpu;

impl Planner for Cpu {
    fn plan(&self, request: &Request, _: Planning<'_>) -> Result<Box<dyn Kernel>, Refusal> {
        Ok(plan(request)?)
    }
}

fn plan(request: &Request) -> Result<Box<dyn Kernel>> {
    let set = instruction_set()?;
    Ok(Box::new(match &request.problem {
        Problem::Contraction(problem) => {
            let contraction = cpu::Contraction {
                input: element(problem.input),
                output: element(problem.output),
                conjugate: problem.conjugate,
                activation: functions::of(problem.activation),
                m: axes(&problem.m),
                n: axes(&problem.n),
                k: axes(&problem.k),
                batch: axes(&problem.batch),
            };
            Plan::contraction(contraction, set)
        }
        Problem::Elementwise(problem) => {
            let elementwise = cpu::Elementwise {
                inputs: problem.inputs.iter().map(input).collect(),
                binary: problem.binary.iter().map(binary).collect(),
                output: element(problem.output),
                axes: axes(&problem.axes),
            };
            Plan::elementwise(elementwise, set)
        }
        Problem::Reduction(problem) => {
            let reduction = cpu::Reduction {
                input: input(&problem.input),
                operator: reduction_operator(problem.operator),
                conjugate_c: problem.conjugate_c,
                kept: axes(&problem.kept),
                reduced: axes(&problem.reduced),
            };
            Plan::reduction(reduction, set)
        }
    }))
}

impl Kernel for Plan {
    fn name(&self) -> String {
        Plan::name(self)
    }

    fn workspace_bytes(&self) -> usize {
        0
    }

    fn heap_bytes(&self) -> usize {
        4 << 10
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        let pointers = arguments.addresses.map(|address| address.host());
        // SAFETY: what `launch` and the canonical form promise is what `run` needs.
        unsafe { self.run(pointers, arguments.scalars) }.map_err(|OutOfMemory { bytes }| {
            Error::OutOfMemory { bytes, device: Host::NAME.to_owned() }.into()
        })
    }
}

fn axes(axes: &[Axis]) -> Vec<cpu::Axis> {
    axes.iter().map(|&Axis { extent, strides }| cpu::Axis { extent, strides }).collect()
}

fn input(input: &Input) -> cpu::Input {
    cpu::Input {
        element: element(input.element),
        conjugate: input.conjugate,
        function: functions::of(input.unary),
        in_place: input.in_place,
    }
}

fn element(element: ElementType) -> cpu::Element {
    match element {
        ElementType::F16 => cpu::Element::F16,
        ElementType::Bf16 => cpu::Element::Bf16,
        ElementType::F32 => cpu::Element::F32,
        ElementType::F64 => cpu::Element::F64,
        ElementType::Complex32 => cpu::Element::Complex32,
        ElementType::Complex64 => cpu::Element::Complex64,
    }
}

fn binary(operator: &Binary) -> cpu::Binary {
    match operator {
        Binary::Add => cpu::Binary::Add,
        Binary::Sub => cpu::Binary::Sub,
        Binary::Mul => cpu::Binary::Mul,
        Binary::Div => cpu::Binary::Div,
        Binary::Max => cpu::Binary::Max,
        Binary::Min => cpu::Binary::Min,
        _ => unreachable!("our crates are of one version, and know the same operators"),
    }
}

fn reduction_operator(operator: Reduce) -> cpu::Binary {
    match operator {
        Reduce::Sum => cpu::Binary::Add,
        Reduce::Product => cpu::Binary::Mul,
        Reduce::Max => cpu::Binary::Max,
        Reduce::Min => cpu::Binary::Min,
        _ => unreachable!("our crates are of one version, and know the same operators"),
    }
}
