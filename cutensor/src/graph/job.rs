//! One run of a dataflow: a pass over its slices, and more in wider ranges if the first calls for them.

use std::borrow::Cow;

use num_complex::Complex64;

use super::dataflow::Dataflow;
use super::lowering::Manner;
use super::progress::{Callback, Progress};
use super::pullback::SavedIntermediates;
use super::range::{Elements, Flag, Range, RawScaled};
use super::team::Team;
use crate::lower::operand::{RawTensor, RawView};
use crate::memory::Buffer;
use crate::runtime::is_recording;
use crate::{Device, Result};

/// A wait for a GPU costs about as much as this many launches that do nothing.
const LAUNCHES_PER_WAIT: usize = 32;

/// Each way to run it returns the result, and then the gradients.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub dataflow: &'a Dataflow,
    /// They have passed the dataflow's [`check`](Dataflow::check).
    pub inputs: &'a [RawView<'a>],
    /// Where the inputs are, and the outputs go.
    pub home: &'a Device,
    /// Where the slices run. There is at least one.
    pub devices: &'a [Device],
    pub team: &'a dyn Team,
    pub manner: Manner,
    /// The memory limit of each device.
    pub limit: usize,
    /// Present if the dataflow saves its intermediates. All the work is then on the home device.
    pub saved: Option<&'a SavedIntermediates>,
}

/// What a job does about the range of its intermediates.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Guard {
    None,
    /// Runs in extended range from the start, as that takes no longer.
    Extend,
    /// Queues a pass in extended range after the plain one. The GPU skips it unless the flag is raised.
    Repair,
    /// Reads the flags after a pass, and runs the next if one is raised.
    Retry,
}

impl<'a> Job<'a> {
    /// Whether all the work is this process's, on the home device.
    pub fn is_local(self) -> bool {
        self.team.place().1 == 1
            && matches!(self.devices, [only] if only.shares_stream_with(self.home))
    }

    pub fn guard(self) -> Result<Guard> {
        let Self { dataflow, home, manner, .. } = self;
        if !dataflow.is_guarded {
            return Ok(Guard::None);
        } else if !(home.is_gpu() && self.is_local() && home.has_extended_range()) {
            return Ok(Guard::Retry);
        }
        let extended = self.in_range(Range::Extended)?;
        let is_affordable =
            extended.dataflow.slices() == 1 && extended.dataflow.peak_bytes() <= self.limit;
        let extended = extended.sharing_launches()?.dataflow;
        let launches = extended.instructions_before(usize::MAX, false);
        // One launch for each stage, on the engine that the caller would get.
        let is_alike = launches == extended.stages.len() && manner.is_default_for(home);
        Ok(if is_affordable && is_alike && extended.is_launch_bound() && self.saved.is_none() {
            Guard::Extend
        } else if is_affordable && launches <= LAUNCHES_PER_WAIT || self.is_captured()? {
            Guard::Repair
        } else {
            Guard::Retry
        })
    }

    /// The flag for a pass on `device`. Saved intermediates have one for the passes that write and read
    /// them, so if they have left their range, a wider pass computes them again.
    pub fn flag(self, device: &Device) -> Result<Option<Flag>> {
        match self.saved.filter(|_| self.dataflow.range == Range::Native) {
            Some(saved) => Ok(saved.flag.clone()),
            None => Flag::new(device),
        }
    }

    pub fn saved_buffer(self) -> Option<&'a Buffer> {
        self.saved.map(|saved| &saved.buffer)
    }

    /// Whether its launches go into a CUDA graph, so that it cannot wait for them.
    pub fn is_captured(self) -> Result<bool> {
        Ok(is_recording() || self.home.stream().is_capturing()?)
    }

    pub fn in_range(self, range: Range) -> Result<Self> {
        Ok(Self { dataflow: self.dataflow.in_range(range, self.limit)?, ..self })
    }

    /// With small steps that share launches, if the devices can do that within the memory limit.
    pub fn sharing_launches(self) -> Result<Self> {
        let Self { dataflow, devices, manner, limit, .. } = self;
        let can_share =
            |it: &Device| it.is_gpu() && manner.is_default_for(it) && it.has_extended_range();
        if dataflow.stages.len() < 2 || !devices.iter().all(can_share) {
            return Ok(self);
        }
        // Their results may take half of the room that a plan leaves for scratch memory.
        let scratch_bytes = (dataflow.peak_bytes() - dataflow.tensor_bytes()) / 2;
        let fits =
            |shared: &&Dataflow| shared.tensor_bytes().saturating_add(scratch_bytes) <= limit;
        Ok(Self {
            dataflow: dataflow.with_shared_launches()?.filter(fits).unwrap_or(dataflow),
            ..self
        })
    }

    /// What the memory limit leaves beside the tensors.
    pub fn spare_bytes(self) -> usize {
        self.limit.saturating_sub(self.dataflow.tensor_bytes())
    }

    /// `device` with the workspace that the memory limit leaves. A cascade takes half of what is spare.
    pub fn within_limit(self, device: &Device, has_cascade: bool) -> Cow<'_, Device> {
        if self.limit == usize::MAX {
            return Cow::Borrowed(device);
        }
        // An eighth is left for the compiled programs.
        let bytes = self.spare_bytes() / 8 * if has_cascade { 3 } else { 7 };
        // A power of two, so that plans with similar limits share kernels.
        let bytes = bytes.checked_ilog2().map_or(0, |bits| 1 << bits);
        Cow::Owned(device.with_workspace_limit(device.workspace_limit().min(bytes)))
    }

    /// The outputs times `alpha`, by passes in `first` and the ranges that are wider.
    pub fn run_from(
        self,
        first: Range,
        alpha: Complex64,
        mut progress: Option<Callback<'_>>,
    ) -> Result<Vec<RawTensor>> {
        let guard = self.guard()?;
        if guard == Guard::Repair {
            let (flags, extended) = ([self.flag(self.home)?], self.in_range(Range::Extended)?);
            let mut outputs = self.sharing_launches()?.pass(alpha, &flags, progress.as_mut())?;
            let repairs = extended.sharing_launches()?.pass(alpha, &flags, None)?;
            for (repaired, output) in repairs.iter().zip(&mut outputs) {
                extended.dataflow.narrow(repaired, flags[0].as_ref(), output)?;
            }
            return outputs.into_iter().map(|output| self.dataflow.round(output)).collect();
        }
        let first = if guard == Guard::Extend { Range::Extended } else { first };
        let (dataflow, outputs) = self.climb(first, guard == Guard::Retry, alpha, &mut progress)?;
        let finish = |(number, output): (usize, RawTensor)| {
            let (element, like) = (dataflow.recipe.element, &dataflow.output(number).descriptor);
            if dataflow.range != Range::Extended {
                return dataflow.round(output);
            } else if self.team.place().1 > 1 {
                let total = Elements::read(&output, 2)?.add_up(self.team)?;
                return total.to_tensor(|_| 0, element, like, self.home);
            }
            let mut plain = RawTensor::for_output(self.home, element, like)?;
            dataflow.narrow(&output, None, &mut plain).map(|()| plain)
        };
        outputs.into_iter().enumerate().map(finish).collect()
    }

    pub fn run_scaled(
        self,
        alpha: Complex64,
        mut progress: Option<Callback<'_>>,
    ) -> Result<Vec<RawScaled>> {
        let mut read = |first| -> Result<(Range, Vec<_>)> {
            let (dataflow, outputs) = self.climb(first, true, alpha, &mut progress)?;
            let read = |output| match dataflow.range {
                Range::Extended => Elements::read(output, 2)?.add_up(self.team),
                _ => Elements::read(output, 1),
            };
            Ok((dataflow.range, outputs.iter().map(read).collect::<Result<_>>()?))
        };
        // Rounding to 16 bits raises no flag, and nor does adding up the slices.
        let Dataflow { working, recipe, .. } = self.dataflow;
        let first = if *working == working.accumulator() { Range::Native } else { Range::Double };
        let (range, mut outputs) = read(first)?;
        if range != Range::Extended && !outputs.iter().all(Elements::are_finite) {
            outputs = read(Range::Extended)?.1;
        }
        let outputs = outputs.iter().zip(self.dataflow.outputs());
        outputs
            .map(|(it, term)| it.to_scaled(recipe.element, &term.descriptor, self.home))
            .collect()
    }

    /// Runs passes in ever wider ranges from `first` on, until one raises no flag. It returns that
    /// one's dataflow and outputs, which are the whole team's unless they are extended.
    fn climb(
        self,
        first: Range,
        checks: bool,
        alpha: Complex64,
        progress: &mut Option<Callback<'_>>,
    ) -> Result<(&'a Dataflow, Vec<RawTensor>)> {
        let mut range = first;
        loop {
            let job = self.in_range(range)?;
            let checked = self.devices.iter().filter(|_| checks && range != Range::Extended);
            let flags = checked.map(|device| job.flag(device)).collect::<Result<Vec<_>>>()?;
            let mut outputs = job.sharing_launches()?.pass(alpha, &flags, progress.as_mut())?;
            // Progress never falls, but the caller can still cancel a later pass.
            let slices = self.dataflow.slices();
            *progress = progress.take().map(|mut callback| -> Callback<'_> {
                Box::new(move |_| callback(Progress { slices_done: slices, slices, fraction: 1.0 }))
            });
            if range == Range::Extended {
                return Ok((job.dataflow, outputs));
            }
            let mut is_raised = [0];
            for flag in flags.iter().flatten() {
                is_raised[0] |= i64::from(flag.is_raised()?);
            }
            self.team.greatest(&mut is_raised)?;
            if is_raised == [0] {
                outputs.iter_mut().try_for_each(|output| self.team.add_up(output))?;
                return Ok((job.dataflow, outputs));
            }
            range = job.dataflow.next_range();
        }
    }
}
