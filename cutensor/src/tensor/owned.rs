//! Tensors that own their data.

use std::marker::PhantomData;

use ndarray::{ArrayRef, Dimension};

use super::{AsView, At, Element, View, ViewMut};
use crate::memory::Buffer;
use crate::operand::{RawTensor, check_reshape};
use crate::{Device, Error, IntoModes, Result, TensorDescriptor};

/// A labelled, row-major tensor that owns its memory on a [`Device`].
///
/// Make one with [`Device::tensor`], [`Device::from_vec`] or [`Device::zeros`]. What it shares with
/// views, such as reading it back, is in [`AsView`] and [`AsViewMut`](crate::AsViewMut).
pub struct Tensor<T> {
    pub(super) raw: RawTensor,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    pub(crate) fn new(raw: RawTensor) -> Self {
        debug_assert_eq!(raw.element, T::TYPE);
        Self { raw, element: PhantomData }
    }

    /// Gives the axes other labels.
    pub fn set_modes(&mut self, modes: impl IntoModes) -> Result<()> {
        self.raw.descriptor = TensorDescriptor::row_major(modes, self.shape())?;
        Ok(())
    }

    /// Regroups the elements, which stay where they are.
    pub fn reshape_in_place(
        &mut self,
        modes: impl IntoModes,
        shape: impl AsRef<[usize]>,
    ) -> Result<()> {
        let target = TensorDescriptor::row_major(modes, shape)?;
        check_reshape(&self.raw.descriptor, &target)?;
        target.reach(T::TYPE.size())?;
        self.raw.descriptor = target;
        Ok(())
    }

    /// Views the memory through any layout, whose lowest address is `offset` elements in.
    ///
    /// ```
    /// use cutensor::prelude::*;
    ///
    /// let signal = Device::best().from_vec("t", [4], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let windows = signal.view_as(0, &TensorDescriptor::strided("wt", [3, 2], [1, 1])?)?;
    /// assert_eq!(windows.to_vec()?, [1.0, 2.0, 2.0, 3.0, 3.0, 4.0]);
    /// # Ok::<(), cutensor::Error>(())
    /// ```
    pub fn view_as(&self, offset: usize, descriptor: &TensorDescriptor) -> Result<View<'_, T>> {
        let (place, len) = self.raw.tail(offset)?;
        View::over(place, len, descriptor)
    }

    /// As [`view_as`](Self::view_as), for a layout that does not overlap itself.
    pub fn view_mut_as(
        &mut self,
        offset: usize,
        descriptor: &TensorDescriptor,
    ) -> Result<ViewMut<'_, T>> {
        let (place, len) = self.raw.tail(offset)?;
        ViewMut::over(place, len, descriptor)
    }
}

impl Device {
    /// Copies an ndarray array or view, of any layout, into a new tensor.
    pub fn tensor<T: Element, D: Dimension>(
        &self,
        modes: impl IntoModes,
        array: &ArrayRef<T, D>,
    ) -> Result<Tensor<T>> {
        array.at(modes).to_device(self)
    }

    /// A tensor of zeros.
    pub fn zeros<T: Element>(
        &self,
        modes: impl IntoModes,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T>> {
        let descriptor = TensorDescriptor::row_major(modes, shape)?;
        RawTensor::new(self, T::TYPE, &descriptor, Device::allocate_zeroed).map(Tensor::new)
    }

    /// A tensor of the row-major `data`. On the CPU the vector's memory is kept, not copied.
    #[allow(clippy::wrong_self_convention, reason = "the device is where the tensor goes")]
    pub fn from_vec<T: Element>(
        &self,
        modes: impl IntoModes,
        shape: impl AsRef<[usize]>,
        data: Vec<T>,
    ) -> Result<Tensor<T>> {
        let descriptor = TensorDescriptor::row_major(modes, shape)?;
        if descriptor.len() != data.len() {
            let (shape, needed, given) = (descriptor.extents(), descriptor.len(), data.len());
            let detail =
                format!("shape {shape:?} has {needed} elements, but the vector has {given}");
            return Err(Error::Layout { detail });
        }
        let store = |device: &Device, _| match device.is_gpu() {
            true => device.upload(bytemuck::cast_slice(&data)),
            false => Ok(Buffer::from_vec(data)),
        };
        RawTensor::new(self, T::TYPE, &descriptor, store).map(Tensor::new)
    }
}
