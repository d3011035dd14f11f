//! Gives the ranks the fault of MPICH 4.0, whose minima and maxima take unsigned numbers for signed
//! ones (mpich#6083). A memory limit of `usize::MAX` on one rank would then be the least of all.

use std::ffi::{c_int, c_void};

use cutensor::mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Op};

/// Takes the place of the library's, as MPI's profiling interface allows.
///
/// # Safety
///
/// As for the library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Allreduce(
    own: *const c_void,
    all: *mut c_void,
    count: c_int,
    mut datatype: MPI_Datatype,
    operation: MPI_Op,
    communicator: MPI_Comm,
) -> c_int {
    // SAFETY: the statics are constants. The call is the caller's, with a type of the same size.
    unsafe {
        let twins =
            [(ffi::RSMPI_UINT64_T, ffi::RSMPI_INT64_T), (ffi::RSMPI_UINT32_T, ffi::RSMPI_INT32_T)];
        if [ffi::RSMPI_MIN, ffi::RSMPI_MAX].contains(&operation) {
            datatype = twins.iter().find(|twin| twin.0 == datatype).map_or(datatype, |twin| twin.1);
        }
        ffi::PMPI_Allreduce(own, all, count, datatype, operation, communicator)
    }
}
