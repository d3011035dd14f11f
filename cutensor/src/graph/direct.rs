//! The short way for a job of one slice on one device, whose last step writes the output itself.

use num_complex::Complex64;

use super::dataflow::Action;
use super::job::{Guard, Job};
use super::lowering::{Ending, Manner};
use super::progress::Callback;
use super::range::Range;
use super::slicing::Slice;
use super::worker::Worker;
use crate::call::{Call, ONE, ZERO, transfer};
use crate::lower::Operation;
use crate::lower::operand::{RawTensor, RawView, Slot, SlotMut};
use crate::{Error, Precision, Result, TensorDescriptor, Unary};

/// The last step needs no guard, as what leaves the range there would leave the result's too. That
/// fails if alpha brings it back, so an alpha beyond this factor from 1 takes the long way.
const MODERATE_ALPHA: f64 = 256.0;

/// `output = activation(value + beta * addend)`. With a beta of 0, the addend is not read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epilogue<'a> {
    pub beta: Complex64,
    /// It has the output's shape. `None` for the output itself.
    pub addend: Option<Slot<'a>>,
    pub activation: Unary,
}

impl Epilogue<'_> {
    pub fn adding(beta: Complex64) -> Self {
        Self { beta, ..Self::default() }
    }

    fn ending(self) -> Ending {
        Ending {
            adds: self.beta != ZERO,
            has_addend: self.addend.is_some(),
            activation: self.activation,
        }
    }

    /// As a pass of its own, for a `value` that the last step could not finish.
    fn apply(self, value: Slot<'_>, SlotMut(output): SlotMut<'_>) -> Result<()> {
        let Self { beta, addend, activation } = self;
        if !self.ending().needs_epilogue() {
            return if beta == ZERO {
                transfer::copy(value, SlotMut(output))
            } else {
                transfer::add(value, beta, SlotMut(output))
            };
        }
        // The product with 1 has the epilogue of any contraction. Axes go by position.
        let mut one = RawTensor::for_output(
            output.place.device,
            value.element,
            &TensorDescriptor::row_major("", [])?,
        )?;
        transfer::fill(&value.element.encode(1), one.slot_mut())?;
        let relabel = |it: Slot<'_>| TensorDescriptor {
            modes: value.descriptor.modes.clone(),
            ..it.descriptor.clone()
        };
        let (of_addend, of_output) = (relabel(addend.unwrap_or(output)), relabel(output));
        let inputs = [Some(value), Some(one.slot()), addend.map(|it| it.described_by(&of_addend))];
        let operation = Operation::Contraction { precision: Precision::Full, activation };
        Call::new(operation, inputs, [ONE, beta, ZERO])
            .run(SlotMut(output.described_by(&of_output)))
    }
}

impl Job<'_> {
    /// The outputs times `alpha`.
    pub fn run(self, alpha: Complex64, progress: Option<Callback<'_>>) -> Result<Vec<RawTensor>> {
        let (dataflow, guard) = (self.dataflow, self.guard()?);
        if progress.is_some() || !self.is_direct(alpha, guard) {
            return self.run_from(Range::Native, alpha, progress);
        }
        let mut result = dataflow.allocate_outputs(self.home, false)?.swap_remove(0);
        if self.write(guard, alpha, Epilogue::default(), result.slot_mut())? {
            return Ok(vec![dataflow.round(result)?]);
        }
        drop(result);
        self.run_from(dataflow.next_range(), alpha, None)
    }

    /// Gives `alpha * result` to the `epilogue`. Only the last step writes to `output`.
    pub fn run_into(
        self,
        alpha: Complex64,
        epilogue: Epilogue<'_>,
        output: SlotMut<'_>,
        progress: Option<Callback<'_>>,
    ) -> Result<()> {
        let (dataflow, guard, ending) = (self.dataflow, self.guard()?, epilogue.ending());
        let ends_in_product =
            || dataflow.per_slice.last().is_some_and(|it| matches!(it.action, Action::Contract));
        // A repair could not undo what the plain pass has added.
        let is_in_place = dataflow.working == dataflow.recipe.element
            && (!ending.adds || ending.has_addend || guard != Guard::Repair)
            && (!ending.needs_epilogue() || ends_in_product());
        let results = if progress.is_some() || !is_in_place || !self.is_direct(alpha, guard) {
            self.run(alpha, progress)?
        } else if self.write(guard, alpha, epilogue, SlotMut(output.0))? {
            return Ok(());
        } else {
            self.run_from(dataflow.next_range(), alpha, None)?
        };
        epilogue.apply(results[0].slot(), output)
    }

    fn is_direct(self, alpha: Complex64, guard: Guard) -> bool {
        let is_moderate = (1.0 / MODERATE_ALPHA..=MODERATE_ALPHA).contains(&alpha.l1_norm());
        // An extended dataflow that was sliced to fit the limit adds to its outputs.
        let is_whole = |job: Self| !job.dataflow.accumulates;
        is_whole(self)
            && self.is_local()
            && (is_moderate || matches!(guard, Guard::None | Guard::Extend))
            && (guard != Guard::Repair || self.in_range(Range::Extended).is_ok_and(is_whole))
    }

    /// Returns false, with `output` as it was, if an intermediate left its range.
    fn write(
        self,
        guard: Guard,
        alpha: Complex64,
        epilogue: Epilogue<'_>,
        output: SlotMut<'_>,
    ) -> Result<bool> {
        let (manner, scalars) =
            (Manner { ending: epilogue.ending(), ..self.manner }, [alpha, epilogue.beta]);
        let plain = if guard == Guard::Extend { self } else { self.sharing_launches()? };
        let widest = match guard {
            Guard::Extend | Guard::Repair => self.in_range(Range::Extended)?.sharing_launches()?,
            Guard::None | Guard::Retry => plain,
        };
        let device = &*widest.within_limit(&self.devices[0], false);
        // Of two dataflows, one runs after the other, so they share the arena.
        let larger = [plain, widest].map(|job| job.dataflow).into_iter();
        let arena = larger.max_by_key(|it| it.arena_bytes).map(|it| it.allocate_arena(device));
        let arena = match arena.transpose() {
            // Waiting needs only half the memory.
            Err(Error::OutOfMemory { .. }) if guard == Guard::Repair && !self.is_captured()? => {
                return self.write(Guard::Retry, alpha, epilogue, output);
            }
            arena => arena?.flatten(),
        };
        let flag =
            if matches!(guard, Guard::Repair | Guard::Retry) { self.flag(device)? } else { None };
        let worker = |dataflow| {
            let inputs = self.inputs.iter().map(RawView::slot);
            // The addend follows the outputs, though it is only read.
            let outputs = [output.0].into_iter().chain(epilogue.addend).map(SlotMut);
            let mut worker = Worker::new(
                dataflow,
                device,
                manner,
                inputs,
                outputs,
                flag.as_ref(),
                [self.saved_buffer(), arena.as_ref()],
            )?;
            worker.enter(&Slice::new()).map(|()| worker)
        };
        let (all, mut main) = (0..usize::MAX, worker(widest.dataflow)?);
        match (guard, &flag) {
            (Guard::Retry, Some(flag)) => {
                let last = plain.dataflow.stages.len() - 1;
                main.run(0..last, scalars)?;
                if flag.is_raised()? {
                    return Ok(false);
                }
                main.run(last..last + 1, scalars)?;
            }
            (Guard::Repair, _) => {
                worker(plain.dataflow)?.run(all.clone(), scalars)?;
                // The output is written by now, so it is too late to cancel.
                main.launch(all, [scalars[0], scalars[1], ZERO])?;
            }
            _ => main.run(all, scalars)?,
        }
        Ok(true)
    }
}
