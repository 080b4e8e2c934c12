//! The library's errors as Python's exceptions.

use narrowcast::Error;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    narrowcast,
    MismatchError,
    PyRuntimeError,
    "A backend disagreed with the scalar reference."
);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for narrowcast::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

#[cold]
pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::UnknownDType { .. } | Error::UnsupportedDType { .. } | Error::DTypeMismatch { .. } => {
            PyTypeError::new_err(message)
        }
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::ThreadsUnavailable { .. } => PyRuntimeError::new_err(message),
        Error::Mismatch(_) => MismatchError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
