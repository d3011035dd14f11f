//! The library's errors as Python's usual exceptions.

use cutensor::Error;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::{PyErr, PyResult, import_exception};

import_exception!(numpy.linalg, LinAlgError);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for cutensor::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::OutOfMemory { .. } | Error::MemoryLimit { .. } => PyMemoryError::new_err(message),
        Error::NotFinite { .. } | Error::Numerical { .. } => LinAlgError::new_err(message),
        Error::NoEngine { .. } | Error::Unavailable { .. } | Error::Backend { .. } => {
            PyRuntimeError::new_err(message)
        }
        _ => PyValueError::new_err(message),
    }
}
