//! Encodes a route as kernel parameters once, and queues it as often as asked.

use std::ffi::c_void;
use std::ptr;

use cutlass_kernels::{Family, Stage, abi};

use super::cost::Gpu;
use super::modules::{Function, Modules};
use super::operand::{Source, encode_axis};
use super::panels::Panels;
use super::route::{Pass, Route, Schedule};
use super::self_test;
use super::tensor_map::{Encoded, Encoder};
use crate::Result;
use crate::engine::{Arguments, Kernel, Refusal, SelfTest};
use crate::vocabulary::problem::{A, Axis, B, D, volume};

#[derive(Debug)]
pub(super) struct Launcher {
    name: String,
    workspace_bytes: usize,
    launches: Vec<LoadedPass>,
    panels: Option<Panels>,
    gpu: Gpu,
}

#[derive(Debug)]
struct LoadedPass {
    pass: Pass,
    function: Function,
    /// Complete but for the addresses and scalars.
    parameters: abi::Arguments,
    /// Present if the kernel takes tensor maps.
    encoder: Option<Encoder>,
}

impl Launcher {
    pub fn new(route: &Route, modules: &Modules, gpu: Gpu) -> Result<Self, Refusal> {
        let prepare = |pass: &Pass| {
            let function = modules.function(pass.kernel)?;
            let too_old = || Refusal::Declined("the driver is too old for TMA".to_owned());
            let needs_maps = matches!(pass.schedule, Schedule::Hopper(_));
            let encoder = needs_maps.then(|| Encoder::find().ok_or_else(too_old)).transpose()?;
            let launch =
                LoadedPass { pass: pass.clone(), function, parameters: encode(pass), encoder };
            // Only the addresses differ at a launch, so a driver that takes these maps takes those.
            // CUTLASS too encodes a null address where it has none yet.
            launch.tensor_maps([0; 2]).map_err(Refusal::Rejected)?;
            Ok(launch)
        };
        Ok(Self {
            name: route.name(),
            workspace_bytes: route.workspace_bytes,
            launches: route.passes.iter().map(prepare).collect::<Result<_, Refusal>>()?,
            panels: route.panels(),
            gpu,
        })
    }
}

impl Kernel for Launcher {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    fn heap_bytes(&self) -> usize {
        self.name.len() + size_of_val(&*self.launches)
    }

    fn self_tests(&self) -> Vec<SelfTest> {
        // The stages of fixed point only run together, so the self-test of one is that of all.
        let kernels = self.launches.iter().map(|launch| launch.pass.kernel);
        let is_covered = |kernel: &&cutlass_kernels::Kernel| matches!(kernel.design.family, Family::FixedPoint(stage) if stage != Stage::Products);
        kernels.filter(|it| !is_covered(it)).map(|kernel| self_test::of(kernel, self.gpu)).collect()
    }

    unsafe fn launch(&self, arguments: &Arguments) -> Result<(), Refusal> {
        let max_grid = self.gpu.max_grid;
        // Until D is written, another kernel can still take over.
        let mut refusal: fn(_) -> _ = Refusal::Rejected;
        let mut queue = |launch: &LoadedPass, schedule: *mut c_void, blocks: usize| {
            let mut parameters = launch.bind(arguments);
            let maps = launch
                .tensor_maps([A, B].map(|slot| parameters.operands[slot].data))
                .map_err(refusal)?;
            let maps = maps.as_ref().map_or(ptr::null_mut(), parameter);
            for first_block in (0..blocks).step_by(max_grid) {
                parameters.first_block = first_block as u64;
                let grid = (blocks - first_block).min(max_grid);
                // SAFETY: the parameters are those that the kernel's family declares, and the driver
                // copies them without writing. The planner derived every offset from the request's
                // axes or a part of the workspace, for which the caller vouches.
                unsafe {
                    launch.function.launch(
                        grid,
                        arguments,
                        &mut [parameter(&parameters), schedule, maps],
                    )
                }
                .map_err(refusal)?;
                if launch.pass.tensors[D].source == Source::Slot(D) {
                    refusal = Refusal::Failed;
                }
            }
            Ok(())
        };
        let Some(panels) = &self.panels else {
            let mut launches = self.launches.iter();
            return launches.try_for_each(|it| queue(it, it.schedule(arguments), it.pass.blocks));
        };
        (0..panels.count()).try_for_each(|number| {
            let (panel, blocks) = panels.get(number, arguments.workspace.address.device());
            let mut stages = self.launches.iter().zip(blocks);
            stages.try_for_each(|(launch, blocks)| queue(launch, parameter(&panel), blocks))
        })
    }
}

impl LoadedPass {
    /// The parameters for one run.
    fn bind(&self, arguments: &Arguments) -> abi::Arguments {
        let mut parameters = self.parameters;
        for (operand, tensor) in parameters.operands.iter_mut().zip(&self.pass.tensors) {
            let start = match tensor.source {
                Source::Slot(slot) => arguments.addresses[slot],
                Source::Workspace => arguments.workspace.address,
            };
            operand.data = start.device().wrapping_add_signed(tensor.offset);
            let factor = tensor.factor.value(arguments);
            operand.scale = abi::Scalar::new(factor.re, factor.im, self.pass.kernel.design.element);
        }
        parameters
    }

    fn schedule(&self, arguments: &Arguments) -> *mut c_void {
        match &self.pass.schedule {
            Schedule::Tiled(schedule) => parameter(schedule),
            Schedule::Hopper(hopper) => parameter(&hopper.0),
            Schedule::Gate(schedule) => parameter(schedule),
            Schedule::Fold(schedule) => parameter(schedule),
            Schedule::Elementwise(schedule) => parameter(schedule),
            Schedule::WithAddend([plain, with_addend]) => {
                let beta = self.pass.tensors[plain.inputs as usize].factor.value(arguments);
                parameter(if beta == 0.0.into() { plain } else { with_addend })
            }
            Schedule::Panels(_) => unreachable!("each panel is a schedule of its own"),
        }
    }

    fn tensor_maps(&self, addresses: [u64; 2]) -> Result<Option<[Encoded; 2]>> {
        let (Schedule::Hopper(hopper), Some(encoder)) = (&self.pass.schedule, self.encoder) else {
            return Ok(None);
        };
        let encode = |slot: usize| encoder.encode(&hopper.1[slot], addresses[slot]);
        Ok(Some([encode(A)?, encode(B)?]))
    }
}

pub(super) fn parameter<T>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}

fn encode(pass: &Pass) -> abi::Arguments {
    let operands = std::array::from_fn(|slot| {
        let tensor = &pass.tensors[slot];
        abi::Operand {
            step: tensor.in_bytes(tensor.step),
            element: tensor.element,
            unary: tensor.unary,
            conjugate: tensor.conjugate.into(),
            packed: tensor.packed.into(),
            ..abi::Operand::default()
        }
    });
    let groups = pass.groups.iter().map(|axes| &axes[..]);
    with_groups(operands, groups, |axis| encode_axis(axis, &pass.tensors))
}

/// The first parameter of a kernel that walks `groups` of axes.
pub(super) fn with_groups<'a>(
    operands: [abi::Operand; 4],
    groups: impl IntoIterator<Item = &'a [Axis]>,
    encode_axis: impl Fn(&Axis) -> abi::Axis,
) -> abi::Arguments {
    let mut parameters = abi::Arguments {
        operands,
        first_block: 0,
        groups: Default::default(),
        axes: [abi::Axis::default(); abi::MAX_AXES],
    };

    let mut end_axis = 0;
    for (group, axes) in parameters.groups.iter_mut().zip(groups) {
        let first_axis = end_axis;
        let placeholder = axes.is_empty().then_some(&Axis { extent: 1, strides: [0; 4] });
        for axis in axes.iter().chain(placeholder) {
            parameters.axes[end_axis as usize] = encode_axis(axis);
            end_axis += 1;
        }
        *group = abi::Group { size: volume(axes) as u64, first_axis, end_axis };
    }
    parameters
}
