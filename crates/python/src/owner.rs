//! Checks that the memory behind a view is still there.
//!
//! The extension makes views of some arguments, and Python code can run before it uses them. A torch tensor can
//! be resized meanwhile, and so can an array with `refcheck=False`. Both free the memory that the view points to.

use std::ops::Range;

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCapsule};

use crate::array::{self, Array};
use crate::objects::Object;

/// The base of a view of a torch tensor.
#[pyclass(frozen, module = "narrowcast")]
pub struct TorchMemory {
    _capsule: Py<PyCapsule>,
    /// Methods of the storage, which they keep alive. They are written in C, so they run no Python code.
    data_ptr: Py<PyCFunction>,
    nbytes: Py<PyCFunction>,
}

impl TorchMemory {
    pub fn new<'py>(capsule: &Bound<'py, PyCapsule>, storage: &Object<'py>) -> PyResult<Bound<'py, Self>> {
        let py = capsule.py();
        let method = |name| PyResult::Ok(storage.getattr(name)?.cast_into::<PyCFunction>()?.unbind());
        let (data_ptr, nbytes) = (method(intern!(py, "data_ptr"))?, method(intern!(py, "nbytes"))?);
        Bound::new(py, Self { _capsule: capsule.clone().unbind(), data_ptr, nbytes })
    }

    fn holds(&self, py: Python<'_>, addresses: &Range<usize>) -> PyResult<bool> {
        let start: usize = self.data_ptr.call0(py)?.extract(py)?;
        let len: usize = self.nbytes.call0(py)?.extract(py)?;
        Ok(start <= addresses.start && addresses.end - start <= len)
    }
}

/// Fails if `extent`, where the elements of `array` lie, is no longer in the memory of their owner.
/// It runs no Python code unless it fails.
#[inline]
pub fn check(array: &Array<'_>, extent: Range<usize>) -> PyResult<()> {
    let mut next = array::base(array).filter(|_| !extent.is_empty());
    let is_held = loop {
        let Some(base) = next else { return Ok(()) };
        let Ok(base) = base.cast() else {
            // A buffer cannot be resized while it is exported, and DLPack asks the same of its producers.
            let Ok(memory) = base.cast_exact::<TorchMemory>() else { return Ok(()) };
            break memory.get().holds(array.py(), &extent)?;
        };
        match array::owns(base, &extent) {
            Some(is_held) => break is_held,
            None => next = array::base(base),
        }
    };
    if !is_held {
        return Err(PyValueError::new_err("a tensor was resized while a view of its memory was in use"));
    }
    Ok(())
}
