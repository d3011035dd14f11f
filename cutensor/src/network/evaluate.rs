//! What every run of a dataflow does around its steps, and the plain run that einsum needs.

use num_complex::Complex64;

use super::dataflow::Dataflow;
use super::lowering::Manner;
use super::slicing::Slice;
use super::worker::Worker;
use crate::dispatch::{ZERO, transfer};
use crate::memory::Buffer;
use crate::operand::{RawTensor, RawView, SlotMut, safety};
use crate::runtime::{Executable, Place};
use crate::{Device, Element, Error, Operand, Precision, Result};

pub(crate) fn raw_views<T: Element>(operands: &[impl Operand<T>]) -> Vec<RawView<'_>> {
    operands.iter().map(|operand| operand.positional().raw).collect()
}

impl Dataflow {
    /// `alpha * value`, for a dataflow of one slice and no gradients, on the device of the first
    /// operand.
    pub fn run(
        &self,
        operands: &[RawView<'_>],
        precision: Precision,
        alpha: Complex64,
    ) -> Result<RawTensor> {
        let home = operands[0].place.device;
        self.check(operands, home, "operand 0")?;
        self.run_checked(operands, home, precision, alpha)
    }

    /// `output = alpha * value + beta * output`, as [`run`](Self::run) but on the device of `output`.
    /// Only the last step writes to that, and with a beta of 0 it is not read.
    pub fn run_into(
        &self,
        operands: &[RawView<'_>],
        precision: Precision,
        [alpha, beta]: [Complex64; 2],
        output: SlotMut<'_>,
    ) -> Result<()> {
        let home = output.0.place.device;
        let (given, wanted) = (output.0.descriptor.extents(), self.output(0).descriptor.extents());
        if given != wanted {
            let detail = format!("the result has shape {wanted:?}, but the output has {given:?}");
            return Err(Error::Layout { detail });
        }
        self.check(operands, home, "the output")?;
        safety::check_has_data(output.0.place, || "the output".to_owned())?;
        if self.working == self.element && !self.accumulates {
            return self.write(operands, precision, [alpha, beta], output);
        }
        let value = self.run_checked(operands, home, precision, alpha)?;
        match beta == ZERO {
            true => transfer::copy(value.slot(), output),
            false => transfer::add(value.slot(), beta, output),
        }
    }

    fn run_checked(
        &self,
        operands: &[RawView<'_>],
        home: &Device,
        precision: Precision,
        alpha: Complex64,
    ) -> Result<RawTensor> {
        let mut result = self.allocate_outputs(home, false)?.swap_remove(0);
        self.write(operands, precision, [alpha, ZERO], result.slot_mut())?;
        self.round(result)
    }

    fn write(
        &self,
        operands: &[RawView<'_>],
        precision: Precision,
        scalars: [Complex64; 2],
        output: SlotMut<'_>,
    ) -> Result<()> {
        let (device, manner) =
            (output.0.place.device, Manner { precision, adds: scalars[1] != ZERO });
        let (inputs, arena) = (operands.iter().map(RawView::slot), self.allocate_arena(device)?);
        let mut worker = Worker::new(self, device, manner, inputs, [output], arena.as_ref())?;
        worker.enter(&Slice::new())?;
        worker.run(Executable::WHOLE, scalars)
    }

    /// Room for the intermediates, if there are any.
    pub(super) fn allocate_arena(&self, device: &Device) -> Result<Option<Buffer>> {
        (self.arena_bytes > 0).then(|| device.allocate(self.arena_bytes)).transpose()
    }

    /// Requires `inputs` to have the planned shapes, and data on `home`, where `owner` is.
    pub(super) fn check(&self, inputs: &[RawView<'_>], home: &Device, owner: &str) -> Result<()> {
        for (number, input) in inputs.iter().enumerate() {
            let name = || self.name(number);
            let given = input.descriptor.extents();
            let planned = self.input(number).descriptor.extents();
            if given != planned {
                let detail = format!("{} has shape {given:?}, not {planned:?}", name());
                return Err(Error::PlanMismatch { detail });
            }
            safety::check_has_data(input.place, name)?;
            let places = [input.place, Place::placeholder(home)];
            safety::check_same_device(places, || [name(), owner.to_owned()])?;
        }
        if isize::try_from(self.tensor_bytes()).is_err() {
            let detail = "the size of the result and the intermediates overflows".to_owned();
            return Err(Error::Overflow { detail });
        }
        Ok(())
    }

    /// `idle` says that no slice will run, so that they must be zeros as they are.
    pub(super) fn allocate_outputs(&self, device: &Device, idle: bool) -> Result<Vec<RawTensor>> {
        let allocate =
            if self.accumulates || idle { Device::allocate_zeroed } else { Device::allocate };
        self.outputs()
            .map(|term| RawTensor::new(device, self.working, &term.descriptor, allocate))
            .collect()
    }

    /// A complete output, in the type of the operands.
    pub(super) fn round(&self, output: RawTensor) -> Result<RawTensor> {
        if self.working == self.element {
            return Ok(output);
        }
        let wide = output.slot();
        let mut narrow = RawTensor::for_output(wide.place.device, self.element, wide.descriptor)?;
        transfer::copy(wide, narrow.slot_mut())?;
        Ok(narrow)
    }
}
