//! Python objects whose size or number the caller controls. pyo3's own conversions panic if memory is refused.

use std::borrow::Cow;
use std::ffi::CStr;
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyString};

pub type Object<'py> = Bound<'py, PyAny>;

pub fn list<'py, T>(
    py: Python<'py>,
    items: impl IntoIterator<Item = PyResult<Bound<'py, T>>>,
) -> PyResult<Bound<'py, PyList>> {
    // SAFETY: it gives a new list, or null with an exception set.
    let list: Bound<'_, PyList> =
        unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyList_New(0))?.cast_into_unchecked() };
    items.into_iter().try_for_each(|item| list.append(item?.into_any()))?;
    Ok(list)
}

pub fn integer(py: Python<'_>, value: i64) -> PyResult<Object<'_>> {
    // SAFETY: it gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyLong_FromLongLong(value)) }
}

/// The start of `text`: more than any valid name has, or any message shows.
pub fn short_text<'a>(text: &'a Bound<'_, PyString>) -> PyResult<Cow<'a, str>> {
    const LONGEST: isize = 200;
    // SAFETY: `text` is a string. `Substring` gives a new one, or null with an exception set.
    let start: Bound<'_, PyString> = unsafe {
        if ffi::PyUnicode_GetLength(text.as_ptr()) <= LONGEST {
            return Ok(text.to_string_lossy());
        }
        let start = ffi::PyUnicode_Substring(text.as_ptr(), 0, LONGEST);
        Bound::from_owned_ptr_or_err(text.py(), start)?.cast_into_unchecked()
    };
    Ok(start.to_string_lossy().into_owned().into())
}

/// Calls a function of `narrowcast._interop` with one to three arguments.
pub fn interop<'py, const N: usize>(name: &CStr, arguments: [&Object<'py>; N]) -> PyResult<Object<'py>> {
    const { assert!(1 <= N && N <= 3) };
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = arguments[0].py();
    let module = MODULE.get_or_try_init(py, || py.import("narrowcast._interop").map(Bound::unbind))?;
    let [a, b, c, end] =
        std::array::from_fn(|index| arguments.get(index).map_or(null_mut(), |one| one.as_ptr()));
    // SAFETY: the objects are alive, and the arguments end in null. Each call gives a new reference, or null with
    // an exception set.
    unsafe {
        let function =
            Bound::from_owned_ptr_or_err(py, ffi::PyObject_GetAttrString(module.as_ptr(), name.as_ptr()))?;
        Bound::from_owned_ptr_or_err(py, ffi::PyObject_CallFunctionObjArgs(function.as_ptr(), a, b, c, end))
    }
}

/// A `MemoryError`, which has no message if there is no memory for one either.
pub fn memory_error(py: Python<'_>, bytes: usize) -> PyErr {
    // SAFETY: the format takes one `size_t`.
    unsafe { ffi::PyErr_Format(ffi::PyExc_MemoryError, c"could not allocate %zu bytes".as_ptr(), bytes) };
    PyErr::fetch(py)
}
