//! The engine on NVIDIA's cuSOLVER, for decompositions alone.

mod calls;
mod handle;

use std::sync::LazyLock;

use cutensor_sys::FindError;
use cutensor_sys::cusolver::Library;

use self::handle::Handle;
use super::{Factorisation, Loaded, Planner, Refusal};
use crate::memory::Stream;
use crate::memory::cuda::Hardware;

// SAFETY: as with the CUDA driver, what is installed under cuSOLVER's name is trusted to be it.
static LIBRARY: LazyLock<Result<Library, FindError>> = LazyLock::new(|| unsafe { Library::find() });

/// cuSOLVER, loaded for one CUDA context.
#[derive(Debug)]
struct Cusolver(Handle);

pub(super) fn load(hardware: &Hardware) -> Loaded {
    let library = LIBRARY.as_ref().map_err(FindError::to_string)?;
    let handle = Handle::new(library, &hardware.context).map_err(|refusal| {
        let (version, path) = (library.version(), library.path().display());
        format!("version {version} ({path}) refuses this GPU: {}", refusal.into_error())
    })?;
    Ok(Box::new(Cusolver(handle)))
}

impl Planner for Cusolver {
    unsafe fn factorise(&self, job: &Factorisation, stream: &dyn Stream) -> Result<bool, Refusal> {
        // Its workspaces and some of its indices are counted in 32 bits.
        if i32::try_from(job.rows * job.columns).is_err() {
            return Err("it takes no matrix of 2³¹ elements or more".to_owned().into());
        }
        // SAFETY: the stream outlives the session, and the caller vouches for the addresses.
        unsafe { calls::run(&*self.0.lock_for(stream.handle())?, job, stream) }
    }
}
