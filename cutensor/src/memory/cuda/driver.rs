//! Finding the CUDA driver, and reporting its errors.
//!
//! cudarc panics when the driver or one of its symbols is missing, so nothing may call cudarc until
//! [`Driver::find`] has found one.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, DriverError};
use libloading::Library;

use crate::{Error, Result, Status};

/// The oldest driver that cudarc binds: CUDA 11.4.
const OLDEST_VERSION: i32 = 11040;

/// In the order in which cudarc tries them, so that both find the same file.
const LIBRARY_NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

/// Turns a driver's error into ours.
pub(crate) trait Checked<T> {
    /// `action` says what was being done, such as "launching a kernel".
    fn checked(self, action: &str) -> Result<T>;
}

impl<T> Checked<T> for Result<T, DriverError> {
    fn checked(self, action: &str) -> Result<T> {
        self.map_err(|error| Error::Backend {
            detail: format!("{action} failed: {}", explain(error)),
            status: Some(Status::Driver(error.0 as u32)),
        })
    }
}

pub(super) fn explain(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => format!("{} (CUDA error {})", text.to_string_lossy(), error.0 as u32),
        Err(_) => format!("CUDA error {}", error.0 as u32),
    }
}

/// The loaded driver.
#[derive(Debug)]
pub struct Driver {
    library: Library,
    /// Its file.
    pub path: PathBuf,
    /// The newest CUDA version that it supports, as 1000 major + 10 minor.
    pub version: i32,
}

/// Why a driver that is installed cannot be used.
#[derive(Clone, Debug)]
pub struct DriverFault {
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub fix: &'static str,
}

impl From<DriverFault> for Error {
    fn from(DriverFault { cause, fix }: DriverFault) -> Self {
        Self::Unavailable { detail: format!("{cause}; {fix}") }
    }
}

const OFF_THE_PATH: &str =
    "take its folder off the library path (LD_LIBRARY_PATH or /etc/ld.so.conf.d)";

impl Driver {
    /// `None` if there is none.
    ///
    /// # Errors
    ///
    /// If one is installed, but is a stub or too old.
    pub fn find() -> Result<Option<&'static Self>, DriverFault> {
        static DRIVER: LazyLock<Result<Option<Driver>, DriverFault>> = LazyLock::new(Driver::probe);
        DRIVER.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn require() -> Result<&'static Self> {
        let names = || LIBRARY_NAMES.join(" or ");
        Self::find()?.ok_or_else(|| Error::Unavailable {
            detail: format!("no NVIDIA driver was found: could not load {}", names()),
        })
    }

    fn probe() -> Result<Option<Self>, DriverFault> {
        // SAFETY: these names are the NVIDIA driver's, whose initialisers are safe to run.
        let open = |&name| Some((name, unsafe { Library::new(name) }.ok()?));
        let Some((name, library)) = LIBRARY_NAMES.iter().find_map(open) else { return Ok(None) };

        type GetVersion = unsafe extern "system" fn(*mut c_int) -> c_int;
        // SAFETY: this is the signature of `cuDriverGetVersion`.
        let Ok(&get_version) =
            unsafe { library.get::<GetVersion>("cuDriverGetVersion") }.as_deref()
        else {
            let cause = format!("{name} is not a CUDA driver: it lacks cuDriverGetVersion");
            return Err(DriverFault { cause, fix: OFF_THE_PATH });
        };
        let path = file_of(get_version as *const c_void).unwrap_or_else(|| name.into());
        let mut version = 0;
        // SAFETY: the function may be called before `cuInit`.
        if unsafe { get_version(&mut version) } != 0 {
            let cause = format!("{} is a stub for linking, and hides the driver", path.display());
            return Err(DriverFault { cause, fix: OFF_THE_PATH });
        }
        if version < OLDEST_VERSION {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            let cause =
                format!("the NVIDIA driver supports CUDA {major}.{minor}, and 11.4 is needed");
            return Err(DriverFault { cause, fix: "update the driver" });
        }
        Ok(Some(Self { library, path, version }))
    }

    /// Starts the driver, and counts its GPUs.
    ///
    /// # Errors
    ///
    /// If it does not start.
    pub fn gpu_count(&self) -> Result<usize, DriverFault> {
        let error = match CudaContext::device_count() {
            Ok(count) => return Ok(count as usize),
            Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => return Ok(0),
            Err(error) => error,
        };
        // The package for forward compatibility is at home on data-centre cards, so its place is
        // held against it only once it has failed.
        let in_compat = self.path.iter().any(|part| part.to_string_lossy().ends_with("compat"));
        let (what, fix) = match error.0 {
            CUresult::CUDA_ERROR_STUB_LIBRARY => ("a stub for linking", OFF_THE_PATH),
            _ if in_compat => ("a toolkit's `compat` copy of the driver", OFF_THE_PATH),
            CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
            | CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
                ("the driver", "reboot, so that its kernel module is of the same version")
            }
            _ => ("the driver", "see whether `nvidia-smi` works, and if not, reinstall the driver"),
        };
        let cause = format!("{what}, {}, did not start: {}", self.path.display(), explain(error));
        Err(DriverFault { cause, fix })
    }
}

/// A function that cudarc may not bind, if the driver has it.
///
/// # Safety
///
/// `F` is a pointer to a function with the signature of `name`.
pub(crate) unsafe fn driver_function<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    unsafe { Driver::require().ok()?.library.get::<F>(name) }.ok().map(|symbol| *symbol)
}

/// The newest CUDA version that the driver supports, as 1000 major + 10 minor.
pub(super) fn version() -> Result<i32> {
    Ok(Driver::require()?.version)
}

pub(crate) fn device_count() -> Result<usize> {
    Ok(Driver::require()?.gpu_count()?)
}

/// The shared library that holds `symbol`.
#[cfg(unix)]
fn file_of(symbol: *const c_void) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr};
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStrExt;

    let mut info = MaybeUninit::uninit();
    // SAFETY: where `dladdr` succeeds it fills `info`, whose name is a C string of the loader's.
    let name = unsafe {
        (libc::dladdr(symbol, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))
    };
    Some(OsStr::from_bytes(name?.to_bytes()).into())
}

#[cfg(not(unix))]
fn file_of(_: *const c_void) -> Option<PathBuf> {
    None
}
