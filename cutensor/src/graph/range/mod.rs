//! Keeping intermediates within the range of their type.
//!
//! Few runs need help, so a run is plain and only raises a [`Flag`] if a number overflows or
//! underflows. It is then repeated in a wider [`Range`]. The widest gives each element an exponent of
//! its own, so no element can spoil another.

mod scaled;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) use scaled::Elements;
pub(crate) use scaled::RawScaled;

use super::Dataflow;
use super::dataflow::{Action, Assignment};
use crate::call::{Call, ONE, ZERO, transfer};
use crate::lower::operand::{RawTensor, Slot, SlotMut};
use crate::lower::{Extension, Operation};
use crate::vocabulary::problem::{ElementType, ExtendedKind};
use crate::{Device, Result, TensorDescriptor};

/// How intermediates are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Range {
    /// In the operands' type, or in `f32` if that has 16 bits.
    Native,
    /// In `f64`, for operands of a narrower type.
    Double,
    /// As a native mantissa and an exponent, as in an [`ExtendedProblem`](cutensor_core::ExtendedProblem).
    Extended,
}

impl Range {
    /// The elements that hold one number.
    pub fn width(self) -> usize {
        if self == Self::Extended { 2 } else { 1 }
    }

    /// Where the numbers of `layout` start, if they are stored this way.
    pub fn spread(self, layout: TensorDescriptor) -> Result<TensorDescriptor> {
        if self != Self::Extended {
            return Ok(layout);
        }
        let strides = layout.strides().iter().map(|stride| stride.saturating_mul(2));
        TensorDescriptor::strided(layout.modes(), layout.extents(), Vec::from_iter(strides))
    }
}

/// Records whether a number of a run has left its range. A clone is the same flag.
#[derive(Clone)]
pub(super) enum Flag {
    /// Collects the CPU's own sticky flags, which are exact.
    Host(Arc<AtomicBool>),
    /// One `f32` on a GPU. A small step raises it if its result leaves the range. A check before each
    /// large step does so if a factor is far enough from 1 that a product could.
    Device(Arc<RawTensor>),
}

impl Flag {
    /// `None` if `device` cannot check.
    pub fn new(device: &Device) -> Result<Option<Self>> {
        if !device.is_gpu() {
            return Ok(Some(Self::Host(Arc::default())));
        }
        let zero =
            || RawTensor::zeros(device, ElementType::F32, &TensorDescriptor::row_major("", [])?);
        device.has_extended_range().then(|| zero().map(Arc::new).map(Self::Device)).transpose()
    }

    /// Its memory, if it is on a GPU.
    pub fn slot(&self) -> Option<Slot<'_>> {
        if let Self::Device(tensor) = self { Some(tensor.slot()) } else { None }
    }

    /// Calls `launch`, and takes note of what leaves its range on the CPU meanwhile.
    #[inline]
    pub fn watch<R>(&self, launch: impl FnOnce() -> R) -> R {
        let Self::Host(is_raised) = self else { return launch() };
        let (outcome, has_left) = cutensor_cpu::leaves_range(launch);
        is_raised.fetch_or(has_left, Relaxed);
        outcome
    }

    /// On a GPU, this waits.
    pub fn is_raised(&self) -> Result<bool> {
        match self {
            Self::Host(is_raised) => Ok(is_raised.load(Relaxed)),
            Self::Device(tensor) => Ok(transfer::to_vec::<f32>(tensor.slot())? != [0.0]),
        }
    }
}

impl Dataflow {
    /// Whether a GPU spends its time on launching the steps, even in extended range.
    pub(super) fn is_launch_bound(&self) -> bool {
        let large = self
            .assignments()
            .filter(|it| !it.is_small(&self.values) && !matches!(it.action, Action::Copy));
        large.map(Assignment::extended_time).sum::<f64>() <= self.stages.len() as f64
    }

    /// `total += term`, for two tensors from [`allocate_outputs`](Self::allocate_outputs).
    pub(super) fn add(&self, term: Slot<'_>, SlotMut(total): SlotMut<'_>) -> Result<()> {
        if self.range != Range::Extended {
            return transfer::add(term, ONE, SlotMut(total));
        }
        let numbers = TensorDescriptor::strided([0], [term.descriptor.len() / 2], [2])?;
        let operation = self.extension(false, [true, false, false, true]);
        Call::new(operation, [Some(term.described_by(&numbers)), None, None], [ONE, ONE, ZERO])
            .run(SlotMut(total.described_by(&numbers)))
    }

    /// Rounds an `extended` output to a `plain` one. With a `flag`, it does so only if that is raised.
    pub(super) fn narrow(
        &self,
        extended: &RawTensor,
        flag: Option<&Flag>,
        plain: &mut RawTensor,
    ) -> Result<()> {
        let len = plain.descriptor.len();
        let [from, to] = [2, 1].map(|stride| TensorDescriptor::strided([0], [len], [stride]));
        let (from, to, flag) = (from?, to?, flag.and_then(Flag::slot));
        let operation = self.extension(flag.is_some(), [true, false, false, false]);
        Call::new(
            operation,
            [Some(extended.slot().described_by(&from)), None, flag],
            [ONE, ZERO, ZERO],
        )
        .run(SlotMut(plain.slot().described_by(&to)))
    }

    /// A product in extended range, which runs only if the flag is raised if it `is_conditional`.
    pub(super) fn extension(&self, is_conditional: bool, is_extended: [bool; 4]) -> Operation {
        let kind =
            if is_conditional { ExtendedKind::ProductIfRaised } else { ExtendedKind::Product };
        Operation::Extended(Extension { kind, element: self.working, is_extended })
    }
}
