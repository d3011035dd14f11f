//! The library's objects, owned and freed here.

use std::ptr::null_mut;

use cutensor_sys::cusolver::{Library, cusolverDnHandle_t, cusolverDnParams_t, cusolverStatus_t};

use crate::engine::Refusal;
use crate::memory::StreamHandle;
use crate::memory::cuda::Context;
use crate::{Error, Status};

/// Calls a function of `$library`, and turns its status into a result.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::engine::cusolver::handle::check(
            $library,
            stringify!($function),
            ($library.functions().$function)($($argument),*),
        )
    };
}
pub(super) use call;

pub(super) fn check(
    library: &Library,
    function: &str,
    status: cusolverStatus_t,
) -> Result<(), Refusal> {
    let detail = || format!("{function} returned {}", library.describe(status));
    match status {
        cusolverStatus_t::CUSOLVER_STATUS_SUCCESS => Ok(()),
        // The GPU may be left unusable, which a way through the host would only hide.
        cusolverStatus_t::CUSOLVER_STATUS_EXECUTION_FAILED => {
            Err(Error::Backend { detail: detail(), status: Some(Status::Cusolver(status.0)) }
                .into())
        }
        _ => Err(Refusal::Declined(detail())),
    }
}

/// What every call takes. A pointer that is not null is owned.
#[derive(Debug)]
pub(super) struct Session {
    pub library: &'static Library,
    pub solver: cusolverDnHandle_t,
    pub parameters: cusolverDnParams_t,
    context: Context,
}

// SAFETY: the library's objects belong to no thread.
unsafe impl Send for Session {}

impl Session {
    /// A handle whose calls go to `stream`. It serves one thread at a time.
    ///
    /// # Safety
    ///
    /// `context` is current. `stream` is one of its streams, and outlives the session.
    pub unsafe fn new(
        library: &'static Library,
        context: &Context,
        stream: StreamHandle,
    ) -> Result<Self, Refusal> {
        let (mut solver, mut parameters) = (null_mut(), null_mut());
        let mut session = Self { library, solver, parameters, context: context.clone() };
        // SAFETY: each of the first two calls stores a new object, which the session then frees. The caller
        // vouches for the stream.
        unsafe {
            call!(library, cusolverDnCreate(&raw mut solver))?;
            session.solver = solver;
            call!(library, cusolverDnCreateParams(&raw mut parameters))?;
            session.parameters = parameters;
            call!(library, cusolverDnSetStream(solver, stream.cast()))?;
        }
        Ok(session)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // The library frees the handle's memory in the current context.
        let _visit = self.context.visit();
        let functions = self.library.functions();
        // SAFETY: `self` owns the handle and the parameters, and every call on them has been waited for.
        unsafe {
            if !self.parameters.is_null() {
                (functions.cusolverDnDestroyParams)(self.parameters);
            }
            if !self.solver.is_null() {
                (functions.cusolverDnDestroy)(self.solver);
            }
        }
    }
}
