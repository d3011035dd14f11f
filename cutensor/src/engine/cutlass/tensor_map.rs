//! TMA's descriptions of tensors. One holds an address, so the driver encodes it at each launch.

use std::ffi::c_void;

use cudarc::driver::sys::CUresult;
use cutlass_kernels::Type;
use cutlass_kernels::abi::TENSOR_MAP_RANK;

use super::operand::PassOperand;
use crate::Result;
use crate::memory::cuda::{Checked, driver_function};

/// What the address, and each stride but the first, must be a multiple of.
const ALIGNMENT: usize = 16;
const MAX_STRIDE: usize = 1 << 40;
/// Coordinates are 32-bit and signed, and a box may reach past the end.
const MAX_EXTENT: usize = 1 << 30;

// Values of the driver's `CUtensorMap` enums.
const FLOAT16: u32 = 6;
const BFLOAT16: u32 = 9;
/// Rounds `f32` elements to TF32 as they are copied.
const TFLOAT32: u32 = 11;
const INTERLEAVE_NONE: u32 = 0;
const SWIZZLE_128B: u32 = 3;
const L2_PROMOTION_128B: u32 = 2;
const FILL_WITH_ZERO: u32 = 0;

/// A tensor map but for its address.
#[derive(Clone, Debug)]
pub(super) struct TensorMap {
    element: u32,
    extents: [u64; TENSOR_MAP_RANK],
    /// In bytes, from the second dimension on.
    strides: [u64; TENSOR_MAP_RANK - 1],
    in_box: [u32; TENSOR_MAP_RANK],
}

impl TensorMap {
    /// Takes each dimension's extent, stride and extent in the box. `None` if TMA cannot read that.
    pub fn new(
        tensor: &PassOperand,
        dimensions: impl Iterator<Item = (usize, isize, usize)>,
    ) -> Option<Self> {
        let element = match tensor.element {
            Type::F16 => FLOAT16,
            Type::Bf16 => BFLOAT16,
            _ => TFLOAT32,
        };
        let mut map =
            Self { element, extents: [1; _], strides: [ALIGNMENT as u64; _], in_box: [1; _] };
        for (number, (extent, stride, in_box)) in dimensions.enumerate() {
            let bytes = usize::try_from(stride).ok()? * tensor.element.size();
            match number.checked_sub(1) {
                _ if extent > MAX_EXTENT => return None,
                None if stride == 1 => {}
                Some(i) if (1..MAX_STRIDE).contains(&bytes) && bytes.is_multiple_of(ALIGNMENT) => {
                    map.strides[i] = bytes as u64;
                }
                _ => return None,
            }
            map.extents[number] = extent as u64;
            map.in_box[number] = in_box as u32;
        }
        (tensor.alignment >= ALIGNMENT).then_some(map)
    }
}

/// A `CUtensorMap`.
#[derive(Debug)]
#[repr(C, align(128))]
pub(super) struct Encoded([u64; 16]);

/// `cuTensorMapEncodeTiled`. cudarc binds it only for some CUDA versions, which users choose.
#[derive(Clone, Copy, Debug)]
pub(super) struct Encoder(EncodeTiled);

type EncodeTiled = unsafe extern "system" fn(
    map: *mut Encoded,
    element: u32,
    rank: u32,
    address: *mut c_void,
    extents: *const u64,
    strides: *const u64,
    in_box: *const u32,
    steps: *const u32,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> CUresult;

impl Encoder {
    /// `None` with a driver from before CUDA 12.
    pub fn find() -> Option<Self> {
        // SAFETY: `EncodeTiled` is the signature in `cuda.h`, whose enums are 32 bits wide.
        unsafe { driver_function("cuTensorMapEncodeTiled") }.map(Self)
    }

    pub fn encode(self, map: &TensorMap, address: u64) -> Result<Encoded> {
        let mut encoded = Encoded([0; 16]);
        // SAFETY: each array is as long as the rank asks. The driver only records the address.
        let status = unsafe {
            self.0(
                &mut encoded,
                map.element,
                TENSOR_MAP_RANK as u32,
                std::ptr::without_provenance_mut(address as usize),
                map.extents.as_ptr(),
                map.strides.as_ptr(),
                map.in_box.as_ptr(),
                [1; TENSOR_MAP_RANK].as_ptr(),
                INTERLEAVE_NONE,
                SWIZZLE_128B,
                L2_PROMOTION_128B,
                FILL_WITH_ZERO,
            )
        };
        status.result().checked("describing a tensor to TMA").map(|()| encoded)
    }
}
