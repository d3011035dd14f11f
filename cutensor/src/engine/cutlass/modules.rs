//! Loads each kernel into a context when a plan first needs it.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError};
use std::{panic, thread};

use cudarc::driver::result::launch_kernel;
use cudarc::driver::sys::{CUfunction_attribute, CUresult};
use cudarc::driver::{CudaFunction, CudaModule};
use cudarc::nvrtc::Ptx;
use cutlass_kernels::{Image, Kernel};

use crate::Error;
use crate::engine::{Arguments, Refusal};
use crate::memory::cuda::{Checked, Context, InContext};

/// A loaded kernel, which keeps its module loaded.
#[derive(Clone, Debug)]
pub(super) struct Function {
    loaded: Arc<InContext<CudaFunction>>,
    /// As the catalogue gives it.
    block: Block,
}

/// What each block of a launch has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Function {
    /// Lets a launch ask for this much dynamic shared memory. The context is current.
    pub fn allow_shared_bytes(&self, bytes: usize) -> crate::Result<()> {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        self.loaded.set_attribute(attribute, bytes as i32).checked("giving a kernel shared memory")
    }

    /// Queues so many `blocks` on the stream of `arguments`.
    ///
    /// # Safety
    ///
    /// The context is current, and `parameters` point at what the kernel declares. All that they address
    /// stays valid until the work is done.
    pub unsafe fn launch(
        &self,
        blocks: usize,
        arguments: &Arguments,
        parameters: &mut [*mut c_void],
    ) -> crate::Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.launch_sized(blocks, self.block, arguments, parameters) }
    }

    /// As [`launch`](Self::launch), for a kernel whose `block` depends on its work.
    ///
    /// # Safety
    ///
    /// As for `launch`, and `block` is one that the kernel can work with.
    pub unsafe fn launch_sized(
        &self,
        blocks: usize,
        Block { threads, shared_bytes }: Block,
        arguments: &Arguments,
        parameters: &mut [*mut c_void],
    ) -> crate::Result<()> {
        let (function, stream) = (self.loaded.cu_function(), arguments.stream.cast());
        let (grid, block) = ((blocks as u32, 1, 1), (threads, 1, 1));
        // SAFETY: the function is loaded, and the caller vouches for the rest.
        unsafe { launch_kernel(function, grid, block, shared_bytes, stream, parameters) }
            .checked("launching a kernel")
    }
}

/// No launch outlives the modules: each device of the context keeps them until its stream is idle.
#[derive(Debug)]
pub(super) struct Modules {
    context: Context,
    capability: u32,
    /// `CUDA_FORCE_PTX_JIT`. The driver ignores it when it is handed a cubin, so we apply it.
    force_ptx: bool,
    loaded: InContext<Mutex<Loaded>>,
}

/// The modules and the kernels, by name.
#[derive(Debug, Default)]
struct Loaded {
    modules: HashMap<&'static str, Arc<CudaModule>>,
    functions: HashMap<&'static str, Function>,
}

impl Modules {
    pub fn new(context: Context, capability: u32) -> Self {
        let force_ptx = std::env::var_os("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1");
        Self { loaded: context.hold(Mutex::default()), context, capability, force_ptx }
    }

    /// The forms of `kernel` to offer the driver, best first.
    pub fn images(&self, kernel: &Kernel) -> impl Iterator<Item = Image> {
        kernel.images_for(self.capability).filter(|&image| image == Image::Ptx || !self.force_ptx)
    }

    pub fn function(&self, kernel: &'static Kernel) -> Result<Function, Refusal> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = loaded.functions.get(kernel.name) {
            return Ok(function.clone());
        }
        // Drivers before CUDA 12.3 refuse to load code on a thread that is capturing, and spoil
        // the capture. If no other thread can start, the relaxed capture mode has to do.
        let loaded = &mut *loaded;
        let elsewhere = thread::scope(|scope| {
            let load = || self.load_function(kernel, loaded);
            let thread = thread::Builder::new().spawn_scoped(scope, load).ok()?;
            Some(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        });
        elsewhere.unwrap_or_else(|| self.load_function(kernel, loaded))
    }

    fn load_function(&self, kernel: &Kernel, loaded: &mut Loaded) -> Result<Function, Refusal> {
        let _visit = self.context.enter()?;
        let action = format!("loading the kernel {}", kernel.name);
        let module = match loaded.modules.entry(kernel.module) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.load_module(kernel, &action)?),
        };
        let function = module.load_function(kernel.name).checked(&action)?;
        let block = Block { threads: kernel.threads, shared_bytes: kernel.shared_bytes };
        let function = Function { loaded: Arc::new(self.context.hold(function)), block };
        function.allow_shared_bytes(kernel.shared_bytes as usize)?;
        loaded.functions.insert(kernel.name, function.clone());
        Ok(function)
    }

    /// Loads the machine code if there is any that the driver takes, and otherwise the PTX.
    fn load_module(&self, kernel: &Kernel, action: &str) -> Result<Arc<CudaModule>, Refusal> {
        let mut refusals = Vec::new();
        for image in self.images(kernel) {
            let unpacked = kernel.unpack(image);
            let mut code =
                unpacked.map_err(|cause| Error::backend(format!("{action} failed: {cause}")))?;
            if image == Image::Ptx {
                code.push(0);
            }
            match self.context.load_module(Ptx::from_binary(code)) {
                Err(error) if rejects_the_image(error.0) => {
                    refusals.push(format!("{image:?}: {:?}", error.0))
                }
                outcome => return Ok(outcome.checked(action)?),
            }
        }
        Err(Refusal::Declined(format!(
            "the driver takes no form of the kernel {} ({}); update it, or build with a CUDA \
             toolkit that is no newer than it",
            kernel.name,
            refusals.join(", ")
        )))
    }
}

/// Checks that a driver for CUDA `driver` (1000 major + 10 minor) takes any of `images`, which were
/// compiled by this release. Machine code needs a driver of the same major release, and PTX of the
/// same minor one.
pub(super) fn check_driver(
    driver: i32,
    capability: u32,
    (major, minor): (u32, u32),
    mut images: impl Iterator<Item = Image>,
) -> Result<(), String> {
    let has_cubin = images.any(|image| image != Image::Ptx);
    let needed = (major, if has_cubin { 0 } else { minor });
    let supported = (driver as u32 / 1000, driver as u32 % 1000 / 10);
    if supported >= needed {
        return Ok(());
    }
    let remedy = match supported.0 {
        ..12 => String::new(),
        12 if major > 12 => ", or run `cargo xtask setup --cuda 12` and build again".to_owned(),
        older if older < major => format!(", or build with CUDA {older} (CUDA_HOME)"),
        _ => format!(", or build again with CUTLASS_NVCC_ARCHS={capability}"),
    };
    let [supported, needed] = [supported, needed].map(|(major, minor)| format!("{major}.{minor}"));
    Err(format!(
        "the driver supports CUDA {supported}, and on this card the kernels, built with CUDA \
         {major}.{minor}, need {needed}; update the driver{remedy}"
    ))
}

/// Whether the driver is sound, but too old for the code or unable to compile it.
pub(super) fn rejects_the_image(status: CUresult) -> bool {
    matches!(
        status,
        CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
            | CUresult::CUDA_ERROR_INVALID_IMAGE
            | CUresult::CUDA_ERROR_INVALID_SOURCE
            | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION
            | CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND
            | CUresult::CUDA_ERROR_JIT_COMPILATION_DISABLED
    )
}
