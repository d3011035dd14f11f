//! `cuTensorMapEncodeTiled`, with every requirement that its documentation lists.

use std::array;

use super::planted::Planted;
use super::{Outcome, call};
use crate::fault::{Status, fault};
use crate::machine::check_alignment;
use crate::memory;
use crate::settings::settings;
use crate::tensor_map::{CHUNK_BYTES, Encoded, MAX_RANK, TensorMap};

/// The size of each `CUtensorMapDataType`, up to the two for TF32.
const ELEMENT_BYTES: [usize; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];
const FIRST_TF32_TYPE: u32 = 11;

#[unsafe(no_mangle)]
unsafe extern "C" fn cuTensorMapEncodeTiled(
    out: *mut Encoded,
    data_type: u32,
    rank: u32,
    address: u64,
    extents: *const u64,
    strides: *const u64,
    box_extents: *const u32,
    element_strides: *const u32,
    interleave: u32,
    swizzle: u32,
    _l2_promotion: u32,
    fills_with_nan: u32,
) -> Status {
    call(|| {
        let rank = rank as usize;
        if settings().card.capability < 90 {
            fault!(NotSupported, "tensor maps need sm_90");
        }
        if Planted::in_kernel("cuTensorMapEncodeTiled") == Some(Planted::Refuse) {
            fault!(InvalidValue, "the planted fault refuses this tensor map");
        }
        require(!out.is_null() && out.addr().is_multiple_of(64), "it is aligned to 64 bytes")?;
        require((1..=MAX_RANK).contains(&rank), "the rank is from 1 to 5")?;
        // SAFETY: each array has an entry for each axis, but for the first axis's stride.
        let (extents, strides, box_extents, element_strides) = unsafe {
            let strides = padded(strides, rank - 1, 0);
            (
                padded(extents, rank, 1),
                strides,
                padded(box_extents, rank, 1),
                padded(element_strides, rank, 1),
            )
        };
        let element_bytes = match ELEMENT_BYTES.get(data_type as usize) {
            Some(&bytes)
                if (interleave, fills_with_nan) == (0, 0) && element_strides == [1; MAX_RANK] =>
            {
                bytes
            }
            _ => fault!(
                NotSupported,
                "packed types, interleaving, steps and NaN fill are not simulated"
            ),
        };
        require(swizzle <= 3, "the swizzle is none, or of 32, 64 or 128 bytes")?;
        let map = TensorMap {
            address,
            rank,
            element_bytes,
            swizzle_bytes: CHUNK_BYTES << swizzle,
            rounds_to_tf32: data_type >= FIRST_TF32_TYPE,
            extents,
            box_extents: box_extents.map(u64::from),
            strides: array::from_fn(|axis| {
                axis.checked_sub(1).map_or(element_bytes as u64, |i| strides[i])
            }),
        };
        validate(&map)?;
        // SAFETY: `out` points to a `CUtensorMap`.
        unsafe { out.write(map.encode()) };
        Ok(())
    })
}

/// # Safety
///
/// `values` points to `len` values.
unsafe fn padded<T: Copy>(values: *const T, len: usize, padding: T) -> [T; MAX_RANK] {
    // SAFETY: the index is below `len`.
    array::from_fn(|index| if index < len { unsafe { *values.add(index) } } else { padding })
}

fn validate(map: &TensorMap) -> Outcome {
    let all = |values: &[u64], test: fn(u64) -> bool| values.iter().copied().all(test);
    require(check_alignment(map.address, 16).is_ok(), "the address is a multiple of 16")?;
    // CUTLASS's grouped kernels encode a null address, and fill it in on the device.
    let is_usable = map.address == 0 || memory::locate(map.address, 0).is_ok();
    require(is_usable, "the address is null or in device memory")?;
    require(all(&map.extents, |extent| (1..=1 << 32).contains(&extent)), "extents are 1 to 2^32")?;
    require(all(&map.strides[1..], |stride| stride % 16 == 0), "strides are multiples of 16")?;
    require(all(&map.strides, |stride| stride < 1 << 40), "strides are below 2^40")?;
    require(
        all(&map.box_extents, |extent| (1..=256).contains(&extent)),
        "box extents are 1 to 256",
    )?;
    require(map.box_row_bytes().is_multiple_of(16), "a row of the box is a multiple of 16 bytes")?;
    if map.swizzle_bytes > CHUNK_BYTES {
        require(map.box_row_bytes() <= map.swizzle_bytes, "a row of the box fits the swizzle")?;
        if map.box_row_bytes() < map.swizzle_bytes {
            fault!(NotSupported, "a box narrower than its swizzle is not simulated");
        }
    }
    Ok(())
}

fn require(holds: bool, requirement: &str) -> Outcome {
    if !holds {
        fault!(InvalidValue, "a tensor map requires that {requirement}");
    }
    Ok(())
}
