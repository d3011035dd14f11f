//! Kernel launches.

use std::ffi::c_void;
use std::io::Write;
use std::sync::Arc;

use super::module::KERNELS;
use super::planted::Planted;
use super::stream::working_stream;
use super::{Outcome, call};
use crate::fault::{Status, fault};
use crate::machine::Launch;
use crate::ptx::Parameter;
use crate::runtime::{Handle, Work, observer};
use crate::settings::settings;

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    stream: Handle,
    attributes: *const c_void,
    attribute_count: u32,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    kernel: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared_bytes: u32,
    stream: Handle,
    arguments: *const *const u8,
    extra: *const c_void,
) -> Status {
    let config = Config {
        grid: [grid_x, grid_y, grid_z],
        block: [block_x, block_y, block_z],
        dynamic_shared_bytes,
        stream,
        attributes: std::ptr::null(),
        attribute_count: 0,
    };
    // SAFETY: the contracts are the same.
    unsafe { cuLaunchKernelEx(Some(&config), kernel, arguments, extra) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    config: Option<&Config>,
    kernel: Handle,
    arguments: *const *const u8,
    extra: *const c_void,
) -> Status {
    call(|| {
        let config = config.ok_or(Status::InvalidValue)?;
        if config.attribute_count != 0 || !extra.is_null() {
            fault!(NotSupported, "launch attributes and packed arguments are not simulated");
        }
        let (kernel, stream) = (KERNELS.get(kernel)?, working_stream(config.stream)?);
        if !Arc::ptr_eq(&kernel.module.context, &stream.context) {
            fault!(InvalidHandle, "{} was loaded in another context", kernel.name);
        }
        let mut launch = Launch {
            device: stream.context.owner.device,
            grid: config.grid,
            block: config.block,
            dynamic_shared_bytes: config.dynamic_shared_bytes as usize,
            // SAFETY: there is an argument for each of the kernel's parameters.
            parameters: unsafe { pack(&kernel.program()?.parameters, arguments) }?,
            counts_traffic: false,
        };
        kernel.check_limits(&launch)?;
        let planted = Planted::in_kernel(&kernel.name);
        if planted == Some(Planted::Refuse) {
            fault!(InvalidValue, "the launch of {} is refused, as planted", kernel.name);
        }
        log(&kernel.name)?;
        let counters = observer::launched(&kernel.name, launch.grid);
        launch.counts_traffic = counters.is_some();
        Ok(stream.submit(Work::run(move || {
            let run = || launch.run(kernel.program().expect("it was decoded for the launch"));
            let counted = planted.map_or_else(run, |fault| fault.spoil(&launch.parameters, run))?;
            if let Some(counters) = &counters {
                counters.get_or_init(|| counted);
            }
            Ok(())
        }))?)
    })
}

/// Copies the arguments into a kernel's parameter space.
///
/// # Safety
///
/// `arguments` is null, or holds a pointer to a value of each parameter's size.
unsafe fn pack(parameters: &[Parameter], arguments: *const *const u8) -> Outcome<Vec<u8>> {
    let mut packed = vec![0; parameters.last().map_or(0, |last| last.offset + last.bytes)];
    if arguments.is_null() && !parameters.is_empty() {
        fault!(InvalidValue, "the kernel has parameters, but the launch has no arguments");
    }
    for (index, &Parameter { offset, bytes }) in parameters.iter().enumerate() {
        let target = packed[offset..offset + bytes].as_mut_ptr();
        // SAFETY: the caller vouches for the source, and the target is `bytes` long.
        unsafe { target.copy_from(*arguments.add(index), bytes) };
    }
    Ok(packed)
}

/// Appends a whole line in one write, so that processes can share the file.
fn log(kernel: &str) -> Outcome {
    if let Some(mut file) = settings().launch_log.as_ref()
        && let Err(error) = file.write_all(format!("{kernel}\n").as_bytes())
    {
        fault!(IllegalState, "cannot write to GPU_SIM_LAUNCH_LOG: {error}");
    }
    Ok(())
}
