//! Tensors and views with their element type erased, so that their logic is compiled once.

use std::ops::Bound;

use super::{Slot, SlotMut, safety};
use crate::layout::Strides;
use crate::memory::Buffer;
use crate::problem::ElementType;
use crate::runtime::Place;
use crate::{Device, Error, Mode, Result, TensorDescriptor};

/// A row-major tensor that owns its buffer.
#[derive(Debug)]
pub(crate) struct RawTensor {
    pub descriptor: TensorDescriptor,
    pub element: ElementType,
    buffer: Buffer,
    device: Device,
}

impl RawTensor {
    /// A tensor with the modes and extents of `like`, in the buffer that `allocate` makes of a size.
    pub fn new(
        device: &Device,
        element: ElementType,
        like: &TensorDescriptor,
        allocate: impl FnOnce(&Device, usize) -> Result<Buffer>,
    ) -> Result<Self> {
        let descriptor = like.packed()?;
        descriptor.reach(element.size())?;
        let buffer = allocate(device, descriptor.len() * element.size())?;
        Ok(Self { descriptor, element, buffer, device: device.clone() })
    }

    /// A tensor that must be overwritten before it is read.
    pub fn for_output(
        device: &Device,
        element: ElementType,
        like: &TensorDescriptor,
    ) -> Result<Self> {
        Self::new(device, element, like, Device::allocate)
    }

    pub fn slot(&self) -> Slot<'_> {
        let place = Place::start_of(&self.buffer, &self.device);
        Slot { descriptor: &self.descriptor, element: self.element, conjugate: false, place }
    }

    pub fn slot_mut(&mut self) -> SlotMut<'_> {
        SlotMut(self.slot())
    }

    /// Its memory if that is on the host, and otherwise nothing.
    pub fn host_bytes(&mut self) -> &mut [u8] {
        if self.device.is_gpu() {
            return &mut [];
        }
        let len = self.descriptor.len() * self.element.size();
        // SAFETY: host buffers are initialised, and this one of `len` bytes is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.buffer.address().host(), len) }
    }

    /// The place and the number of the elements from `offset` on.
    pub(crate) fn tail(&self, offset: usize) -> Result<(Place<'_>, usize)> {
        let len = self.descriptor.len();
        let left = len.checked_sub(offset).ok_or_else(|| Error::Layout {
            detail: format!("offset {offset} is outside its buffer of {len} elements"),
        })?;
        Ok((self.slot().place.offset((offset * self.element.size()) as isize), left))
    }
}

/// A [`Slot`] that owns its descriptor, and keeps the same promise.
#[derive(Clone, Debug)]
pub struct RawView<'a> {
    pub(crate) descriptor: TensorDescriptor,
    pub(crate) element: ElementType,
    pub(crate) conjugate: bool,
    pub(crate) place: Place<'a>,
}

impl<'a> RawView<'a> {
    /// The memory of `slot` under `descriptor`, which must reach no other elements.
    pub(crate) fn of(slot: Slot<'a>, descriptor: TensorDescriptor) -> Self {
        Self { descriptor, element: slot.element, conjugate: slot.conjugate, place: slot.place }
    }

    /// `descriptor` laid over the `len` elements at `buffer`.
    pub(crate) fn over(
        buffer: Place<'a>,
        len: usize,
        element: ElementType,
        descriptor: &TensorDescriptor,
    ) -> Result<Self> {
        let place = safety::locate(buffer, len, element, descriptor)?;
        Ok(Self { descriptor: descriptor.clone(), element, conjugate: false, place })
    }

    pub(crate) fn slot(&self) -> Slot<'_> {
        let Self { element, conjugate, place, .. } = *self;
        Slot { descriptor: &self.descriptor, element, conjugate, place }
    }

    pub(crate) fn slice(self, mode: Mode, bounds: (Bound<usize>, Bound<usize>)) -> Result<Self> {
        self.select(mode, |extent, stride| {
            let start = match bounds.0 {
                Bound::Unbounded => 0,
                Bound::Included(start) => start,
                Bound::Excluded(start) => start.saturating_add(1),
            };
            let end = match bounds.1 {
                Bound::Unbounded => extent,
                Bound::Included(end) => end.saturating_add(1),
                Bound::Excluded(end) => end,
            };
            if start > end || end > extent {
                return Err(format!("has extent {extent}, so {start}..{end} is out of range"));
            }
            Ok((start, end - start, stride))
        })
    }

    pub(crate) fn step(self, mode: Mode, step: usize) -> Result<Self> {
        self.select(mode, |extent, stride| match step {
            0 => Err("cannot be stepped by 0".to_owned()),
            _ if step >= extent => Ok((0, extent.min(1), stride)),
            _ => Ok((0, extent.div_ceil(step), stride * step as isize)),
        })
    }

    pub(crate) fn reverse(self, mode: Mode) -> Result<Self> {
        self.select(mode, |extent, stride| {
            Ok((extent.saturating_sub(1), extent, stride.wrapping_neg()))
        })
    }

    pub(crate) fn index(self, mode: Mode, index: usize) -> Result<Self> {
        let mut view = self.select(mode, |extent, stride| {
            let out_of_range = || format!("has extent {extent}, so index {index} is out of range");
            (index < extent).then_some((index, 1, stride)).ok_or_else(out_of_range)
        })?;
        let TensorDescriptor { modes, extents, strides } = &mut view.descriptor;
        while let Some(axis) = modes.iter().position(|&label| label == mode) {
            modes.remove(axis);
            extents.remove(axis);
            strides.remove(axis);
        }
        Ok(view)
    }

    pub(crate) fn split_at(self, mode: Mode, index: usize) -> Result<(Self, Self)> {
        let before = self.clone().slice(mode, (Bound::Unbounded, Bound::Excluded(index)))?;
        Ok((before, self.slice(mode, (Bound::Included(index), Bound::Unbounded))?))
    }

    /// The result overlaps itself, so it is for reading only.
    pub(crate) fn windows(self, mode: Mode, within: Mode, size: usize) -> Result<Self> {
        let name = self.descriptor.name();
        let mut view = self.select(mode, |extent, stride| match size {
            1.. if size <= extent => Ok((0, extent - size + 1, stride)),
            _ => Err(format!("has extent {extent}, so it has no windows of size {size}")),
        })?;
        let TensorDescriptor { modes, extents, strides } = &mut view.descriptor;
        if modes.contains(&within) {
            return Err(Error::Mode { mode: within, detail: format!("is already in {name}") });
        }
        // From the last axis down, since a diagonal has several.
        for axis in (0..modes.len()).rev() {
            if modes[axis] == mode {
                modes.insert(axis + 1, within);
                extents.insert(axis + 1, size);
                strides.insert(axis + 1, strides[axis]);
            }
        }
        view.descriptor.check_labels(|| name)?;
        view.descriptor.reach(view.element.size())?;
        Ok(view)
    }

    /// Narrows each axis labelled `mode`. `choose` turns its extent and stride into the first index
    /// to keep, the new extent and the new stride.
    fn select(
        mut self,
        mode: Mode,
        choose: impl Fn(usize, isize) -> Result<(usize, usize, isize), String>,
    ) -> Result<Self> {
        let descriptor = &mut self.descriptor;
        descriptor.check_labels(|| descriptor.name())?;
        if !descriptor.modes.contains(&mode) {
            return Err(Error::Mode { mode, detail: format!("is not in {}", descriptor.name()) });
        }
        let mut offset = 0;
        for axis in (0..descriptor.rank()).filter(|&axis| descriptor.modes[axis] == mode) {
            let old_stride = descriptor.strides[axis];
            let (first, extent, stride) = choose(descriptor.extents[axis], old_stride)
                .map_err(|detail| Error::Mode { mode, detail })?;
            if extent > 0 {
                offset += first as isize * old_stride;
            }
            descriptor.extents[axis] = extent;
            descriptor.strides[axis] = stride;
        }
        self.place = self.place.offset(offset * self.element.size() as isize);
        Ok(self)
    }

    /// The same elements, in row-major order, under the modes and extents of the packed `target`.
    pub(crate) fn reshape(self, mut target: TensorDescriptor) -> Result<Self> {
        check_reshape(&self.descriptor, &target)?;
        if !target.is_empty() {
            target.strides = reshaped_strides(&self.descriptor, &target).ok_or_else(|| {
                let detail = format!(
                    "extents {:?} with strides {:?} cannot be reshaped to {:?} without a copy; \
                     use `try_clone` first",
                    self.descriptor.extents(),
                    self.descriptor.strides(),
                    target.extents()
                );
                Error::Layout { detail }
            })?;
        }
        target.reach(self.element.size())?;
        Ok(Self { descriptor: target, ..self })
    }
}

pub(crate) fn check_reshape(source: &TensorDescriptor, target: &TensorDescriptor) -> Result<()> {
    if source.len() == target.len() {
        return Ok(());
    }
    let detail = format!(
        "cannot reshape {:?}, of {} elements, to {:?}, of {}",
        source.extents(),
        source.len(),
        target.extents(),
        target.len()
    );
    Err(Error::Layout { detail })
}

/// Carves the target's axes, fastest first, out of the evenly strided runs of the source.
fn reshaped_strides(source: &TensorDescriptor, target: &TensorDescriptor) -> Option<Strides> {
    let source_axes = source.extents.iter().zip(&source.strides).rev();
    let mut source_axes = source_axes.filter(|&(&extent, _)| extent > 1);
    let mut strides = target.strides.clone();
    // The part of the present run that no target axis has taken yet.
    let (mut left, mut stride) = (1_usize, 1_isize);
    for (&extent, target_stride) in target.extents.iter().zip(&mut strides).rev() {
        while !left.is_multiple_of(extent) {
            let (&next_extent, &next_stride) = source_axes.next()?;
            if left == 1 {
                stride = next_stride;
            } else if stride.checked_mul(left as isize)? != next_stride {
                return None;
            }
            left *= next_extent;
        }
        *target_stride = stride;
        left /= extent;
        stride = stride.saturating_mul(extent as isize);
    }
    Some(strides)
}
