//! Loads each kernel into a context when a plan first needs it.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::{CUfunction_attribute, CUresult};
use cudarc::driver::{CudaContext, CudaFunction, CudaModule};
use cudarc::nvrtc::Ptx;
use cutlass_kernels::{Image, Kernel};

use crate::Error;
use crate::engine::Refusal;
use crate::memory::cuda::Checked;

/// No launch outlives these: every queue on the context keeps them, and drains its stream first.
#[derive(Debug)]
pub(super) struct Modules {
    context: Arc<CudaContext>,
    capability: u32,
    /// The driver's own setting, which it applies only to a choice that it makes itself.
    force_ptx: bool,
    loaded: Mutex<Loaded>,
}

/// Both by name.
#[derive(Debug, Default)]
struct Loaded {
    modules: HashMap<&'static str, Arc<CudaModule>>,
    functions: HashMap<&'static str, Arc<CudaFunction>>,
}

impl Modules {
    pub fn new(context: Arc<CudaContext>, capability: u32) -> Self {
        let force_ptx = std::env::var_os("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1");
        Self { context, capability, force_ptx, loaded: Mutex::default() }
    }

    /// The forms of `kernel` to offer the driver, best first.
    pub fn images(&self, kernel: &Kernel) -> impl Iterator<Item = Image> {
        kernel.images_for(self.capability).filter(|&image| image == Image::Ptx || !self.force_ptx)
    }

    pub fn function(&self, kernel: &'static Kernel) -> Result<Arc<CudaFunction>, Refusal> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = loaded.functions.get(kernel.name) {
            return Ok(function.clone());
        }
        let action = format!("loading the kernel {}", kernel.name);
        let module = match loaded.modules.entry(kernel.module) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.load(kernel, &action)?),
        };
        let function = module.load_function(kernel.name).checked(&action)?;
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        function.set_attribute(attribute, kernel.shared_bytes as i32).checked(&action)?;
        let function = Arc::new(function);
        loaded.functions.insert(kernel.name, function.clone());
        Ok(function)
    }

    /// Loads the machine code if there is any that the driver takes, and otherwise the PTX.
    fn load(&self, kernel: &Kernel, action: &str) -> Result<Arc<CudaModule>, Refusal> {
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
