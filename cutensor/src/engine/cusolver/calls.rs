//! Each routine in the library's terms.

use std::ffi::{c_int, c_void};

use cutensor_core::ElementType;
use cutensor_sys::cudaDataType_t;
use cutensor_sys::cusolver::{cublasFillMode_t, cusolverEigMode_t};

use super::handle::{Session, call};
use crate::engine::{Factorisation, Refusal, Routine};
use crate::memory::{Address, Stream};

/// The scratch memory that a routine needs, in bytes.
#[derive(Clone, Copy, Default)]
struct Sizes {
    device: usize,
    host: usize,
}

/// A call asks how much scratch memory it needs, or is given that.
enum Step<'a> {
    Ask(&'a mut Sizes),
    Run { sizes: Sizes, device: *mut c_void, host: *mut c_void, info: *mut c_int },
}

/// Runs the job one matrix at a time, and waits. Returns whether every iteration converged.
///
/// # Safety
///
/// As for [`Planner::factorise`](crate::engine::Planner::factorise). The session is set to `stream`.
pub(super) unsafe fn run(
    session: &Session,
    job: &Factorisation,
    stream: &dyn Stream,
) -> Result<bool, Refusal> {
    let mut sizes = Sizes::default();
    // SAFETY: the job has a first matrix.
    unsafe { invoke(session, job, 0, Step::Ask(&mut sizes)) }?;
    let workspace = stream.allocate(sizes.device)?;
    let mut on_host = vec![0_u128; sizes.host.div_ceil(size_of::<u128>()).max(1)];
    let mut infos: Vec<c_int> = vec![0; job.batch];
    let reports = stream.allocate_zeroed(size_of_val(infos.as_slice()))?;

    for index in 0..job.batch {
        let (device, host) = (workspace.address().host(), on_host.as_mut_ptr().cast());
        let info = reports.address().host::<c_int>().wrapping_add(index);
        // SAFETY: the workspaces are as large as was asked, and `info` is in the reports.
        let queued =
            unsafe { invoke(session, job, index, Step::Run { sizes, device, host, info }) };
        // Queued work may use the host's workspace, even after a failure.
        if sizes.host > 0 || queued.is_err() {
            stream.synchronize()?;
        }
        queued?;
    }
    // SAFETY: the reports are as long as `infos`.
    unsafe { stream.download(reports.address(), bytemuck::cast_slice_mut(&mut infos)) }?;
    Ok(infos.iter().all(|&info| info == 0))
}

fn data_type(element: ElementType) -> cudaDataType_t {
    match element {
        ElementType::F32 => cudaDataType_t::CUDA_R_32F,
        ElementType::F64 => cudaDataType_t::CUDA_R_64F,
        ElementType::Complex32 => cudaDataType_t::CUDA_C_32F,
        ElementType::Complex64 => cudaDataType_t::CUDA_C_64F,
        ElementType::F16 | ElementType::Bf16 => unreachable!("{element} is not decomposable"),
    }
}

/// # Safety
///
/// As for [`run`], with `index` in the batch and the memory of `step` valid.
unsafe fn invoke(
    session: &Session,
    job: &Factorisation,
    index: usize,
    step: Step<'_>,
) -> Result<(), Refusal> {
    let &Session { library, solver, parameters, .. } = session;
    let &Factorisation { routine, element, rows, columns, .. } = job;
    let count = rows.min(columns);
    let member = |start: Address, len: usize, element: ElementType| {
        start.offset((index * len * element.size()) as isize).host::<c_void>()
    };
    let (a, tau) =
        (member(job.matrices, rows * columns, element), member(job.values, count, element));
    let values = member(job.values, count, element.real());
    let (u, v) =
        (member(job.left, rows * count, element), member(job.right, columns * count, element));
    let (m, n, full, real) =
        (rows as i64, columns as i64, data_type(element), data_type(element.real()));

    /// The 64-bit routines and their queries differ only in their last arguments.
    macro_rules! untyped {
        ($ask:ident, $run:ident($($argument:expr),*) $(, $last:expr)?) => {
            match step {
                Step::Ask(Sizes { device, host }) => {
                    call!(library, $ask(solver, parameters, $($argument,)* full, device, host))
                }
                Step::Run { sizes, device, host, info } => call!(library, $run(
                    solver, parameters, $($argument,)* full,
                    device, sizes.device, host, sizes.host, info $(, $last)?
                )),
            }
        };
    }
    macro_rules! form_q {
        ($ask:ident, $run:ident) => {{
            let (m, n, mut len) = (m as c_int, n as c_int, 0);
            match step {
                Step::Ask(sizes) => {
                    call!(library, $ask(solver, m, n, n, a.cast(), m, tau.cast(), &mut len))
                        .map(|()| sizes.device = len as usize * element.size())
                }
                Step::Run { sizes, device, info, .. } => {
                    len = (sizes.device / element.size()) as c_int;
                    call!(
                        library,
                        $run(solver, m, n, n, a.cast(), m, tau.cast(), device.cast(), len, info)
                    )
                }
            }
        }};
    }

    let (vectors, lower) =
        (cusolverEigMode_t::CUSOLVER_EIG_MODE_VECTOR, cublasFillMode_t::CUBLAS_FILL_MODE_LOWER);
    let (is_thin, mut perturbation) = (1, 0.0);
    let svd_job = if routine == Routine::SingularValues { b'N' } else { b'S' } as i8;
    // SAFETY: the matrices are packed, so each leading dimension is a number of rows, and the caller
    // vouches for their memory. The polar method's perturbation shows in the caller's check.
    unsafe {
        match (routine, element) {
            (Routine::Reflect, _) => {
                untyped!(cusolverDnXgeqrf_bufferSize, cusolverDnXgeqrf(m, n, full, a, m, full, tau))
            }
            (Routine::FormQ, ElementType::F32) => {
                form_q!(cusolverDnSorgqr_bufferSize, cusolverDnSorgqr)
            }
            (Routine::FormQ, ElementType::F64) => {
                form_q!(cusolverDnDorgqr_bufferSize, cusolverDnDorgqr)
            }
            (Routine::FormQ, ElementType::Complex32) => {
                form_q!(cusolverDnCungqr_bufferSize, cusolverDnCungqr)
            }
            (Routine::FormQ, _) => form_q!(cusolverDnZungqr_bufferSize, cusolverDnZungqr),
            (Routine::Eigh, _) => untyped!(
                cusolverDnXsyevd_bufferSize,
                cusolverDnXsyevd(vectors, lower, n, full, a, n, real, values)
            ),
            (Routine::PolarSvd, _) => untyped!(
                cusolverDnXgesvdp_bufferSize,
                cusolverDnXgesvdp(
                    vectors, is_thin, m, n, full, a, m, real, values, full, u, m, full, v, n
                ),
                &raw mut perturbation
            ),
            (Routine::IterativeSvd | Routine::SingularValues, _) => untyped!(
                cusolverDnXgesvd_bufferSize,
                cusolverDnXgesvd(
                    svd_job, svd_job, m, n, full, a, m, real, values, full, u, m, full, v, n
                )
            ),
        }
    }
}
