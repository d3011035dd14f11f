//! Devices and their attributes.

use super::{Out, Outcome, call};
use crate::fault::{Status, fault};
use crate::settings::{DEFAULT_SHARED_BYTES, MAX_BLOCK, MAX_THREADS_PER_BLOCK, settings};

pub fn ordinal(device: i32) -> Outcome<usize> {
    let index = usize::try_from(device).ok();
    index.filter(|&index| index < settings().devices).ok_or(Status::InvalidDevice)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<'_, i32>) -> Status {
    call(|| count.set(settings().devices as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<'_, i32>, index: i32) -> Status {
    call(|| device.set(ordinal(index)? as i32))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(buffer: *mut u8, capacity: i32, device: i32) -> Status {
    call(|| {
        ordinal(device)?;
        if buffer.is_null() || capacity < 1 {
            return Err(Status::InvalidValue);
        }
        let mut name = format!("simulated sm_{}", settings().card.capability).into_bytes();
        name.truncate(capacity as usize - 1);
        name.push(0);
        // SAFETY: the buffer holds `capacity` bytes.
        unsafe { buffer.copy_from(name.as_ptr(), name.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<'_, usize>, device: i32) -> Status {
    call(|| ordinal(device).and_then(|_| bytes.set(settings().memory_bytes)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(out: Out<'_, u32>, attribute: u32, device: i32) -> Status {
    call(|| {
        ordinal(device)?;
        let card = &settings().card;
        // Each comment is the rest of a name that starts with CU_DEVICE_ATTRIBUTE.
        out.set(match attribute {
            1 => MAX_THREADS_PER_BLOCK,
            2..=4 => MAX_BLOCK[attribute as usize - 2],
            5..=7 => settings().max_grid[attribute as usize - 5],
            8 => DEFAULT_SHARED_BYTES,
            9 => 64 << 10,       // TOTAL_CONSTANT_MEMORY
            10 => 32,            // WARP_SIZE
            12 | 82 => 64 << 10, // MAX_REGISTERS_PER_BLOCK and _PER_MULTIPROCESSOR
            13 => card.clock_khz,
            16 => card.multiprocessors,
            36 => card.memory_clock_khz,
            37 => card.memory_bus_bits,
            38 => card.l2_bytes,
            39 => card.threads_per_multiprocessor,
            75 => card.capability / 10,
            76 => card.capability % 10,
            81 => card.shared_bytes_per_multiprocessor,
            97 => card.max_shared_bytes_per_block(),
            106 => card.blocks_per_multiprocessor,
            111 => card.reserved_shared_bytes(),
            31 | 41 | 115 => 1, // CONCURRENT_KERNELS, UNIFIED_ADDRESSING, MEMORY_POOLS_SUPPORTED
            127 => (card.capability >= 90).into(), // TENSOR_MAP_ACCESS_SUPPORTED
            18..=20 => 0,       // INTEGRATED, CAN_MAP_HOST_MEMORY, COMPUTE_MODE
            83 | 95 | 120 => 0, // MANAGED_MEMORY, COOPERATIVE_LAUNCH, CLUSTER_LAUNCH
            _ => fault!(NotSupported, "device attribute {attribute} is not simulated"),
        })
    })
}
