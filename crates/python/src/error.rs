//! The library's errors as Python's exceptions.

use narrowcast::Error;
use pyo3::exceptions::{PyIndexError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::objects::memory_error;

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

/// An exception that can be made from the library's error, as the code that the bindings share needs.
pub struct Raised(pub PyErr);

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        Self(exception(error))
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        raised.0
    }
}

#[cold]
pub fn exception(error: Error) -> PyErr {
    // The call has not freed anything yet, so even a message may be too much to allocate here.
    if let Error::OutOfMemory { bytes } = error {
        return Python::attach(|py| memory_error(py, bytes));
    }
    let message = error.to_string();
    match error {
        Error::UnknownDType { .. }
        | Error::UnsupportedDType { .. }
        | Error::ArgumentDTypeMismatch { .. }
        | Error::WidthMismatch { .. }
        | Error::PartDTypeMismatch { .. } => PyTypeError::new_err(message),
        Error::IndexOutOfRange { .. } => PyIndexError::new_err(message),
        Error::ThreadsUnavailable { .. } => PyRuntimeError::new_err(message),
        Error::Mismatch(_) => MismatchError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
