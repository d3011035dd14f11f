//! The engine that runs this project's own GPU kernels, those of the `cutlass-kernels` crate.
//!
//! A request becomes a [`job`]. Each [`family`] of kernels lays a job out as a pass and estimates
//! its [`cost`], and the [`search`] keeps the cheapest [`program`] of passes. Only then is the driver
//! involved, to load [`modules`] and to [`launch`] them.

mod axes;
mod cost;
mod family;
mod job;
mod launch;
mod modules;
mod program;
mod search;
mod tensor_map;

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use cudarc::driver::sys::CUdevice_attribute as Attribute;

use super::{Kernel, Loaded, Planner, Planning, Refusal, Request};
use crate::Result;
use crate::memory::cuda::{Checked, Hardware};
use cost::Gpu;
use launch::Launcher;
use modules::Modules;
use program::Program;

/// The autotuner times this many programs, of those estimated within this factor of the best.
const MAX_CANDIDATES: usize = 8;
const CANDIDATE_MARGIN: f64 = 3.0;

#[derive(Debug)]
struct CutlassEngine {
    gpu: Gpu,
    modules: Modules,
}

pub(super) fn load(hardware: &Hardware) -> Loaded {
    let attribute = |attribute| -> Result<usize> {
        let value = hardware.context.attribute(attribute);
        Ok(value.checked("asking for the GPU's limits")?.max(1) as usize)
    };
    let (major, minor) = hardware.compute_capability;
    let gpu = Gpu {
        capability: (10 * major + minor) as u32,
        multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        max_grid: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
    };
    if gpu.kernels().next().is_none() {
        return Err(Refusal::Declined(why_no_kernels(gpu.capability)));
    }
    let modules = Modules::new(hardware.context.clone(), gpu.capability);
    if let Some(release) = cutlass_kernels::cuda_release() {
        let images = gpu.kernels().flat_map(|kernel| modules.images(kernel));
        modules::check_driver(hardware.driver_version, release, images)
            .map_err(Refusal::Declined)?;
    }
    Ok(Box::new(CutlassEngine { gpu, modules }))
}

fn why_no_kernels(capability: u32) -> String {
    match cutlass_kernels::shortfall().filter(|_| cutlass_kernels::catalogue().is_empty()) {
        Some(reason) => format!("this program was built without GPU kernels, because {reason}"),
        None => format!(
            "no kernel was built for sm_{capability}; build again with \
             CUTLASS_NVCC_ARCHS={capability} and a CUDA toolkit that supports it"
        ),
    }
}

impl CutlassEngine {
    fn prepare(&self, program: &Program) -> Result<Box<dyn Kernel>, Refusal> {
        Ok(Box::new(Launcher::new(program, &self.modules, self.gpu.max_grid)?))
    }
}

impl Planner for CutlassEngine {
    fn plan(&self, request: &Request, _: Planning<'_>) -> Result<Box<dyn Kernel>, Refusal> {
        self.prepare(&search::ranked(request, &self.gpu).map_err(Refusal::Declined)?[0])
    }

    fn candidates(
        &self,
        request: &Request,
        _: Planning<'_>,
    ) -> Result<Vec<Box<dyn Kernel>>, Refusal> {
        let mut programs = search::ranked(request, &self.gpu).map_err(Refusal::Declined)?;
        // A name must find its program again, and it finds the cheapest that bears it.
        let (limit, mut names) = (CANDIDATE_MARGIN * programs[0].cycles(), HashSet::new());
        programs.retain(|program| program.cycles() <= limit && names.insert(program.name()));
        programs.iter().take(MAX_CANDIDATES).map(|program| self.prepare(program)).collect()
    }
}
