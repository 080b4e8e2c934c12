//! Checks that the memory behind a view is still there.
//!
//! The extension makes views of some arguments, and Python code can run before it uses them. A torch tensor can
//! be resized meanwhile, and so can an array with `refcheck=False` or `__setstate__`. Each frees the memory that
//! the view points to.

use std::ops::Range;

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCFunction, PyCapsule, PyMemoryView};

use crate::fields::{self, Array};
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
        Ok(lies_in(addresses, start, len))
    }
}

fn lies_in(addresses: &Range<usize>, start: usize, len: usize) -> bool {
    start <= addresses.start && addresses.end - start <= len
}

/// Fails if `extent`, where the elements of `array` lie, is no longer in the memory of their owner.
/// It runs no Python code unless it fails.
#[inline]
pub fn check(array: &Array<'_>, extent: Range<usize>) -> PyResult<()> {
    let mut next = fields::base(array).filter(|_| !extent.is_empty());
    let is_held = loop {
        let Some(base) = next else { return Ok(()) };
        next = if let Ok(base) = base.cast() {
            match fields::owns(base, &extent) {
                Some(is_held) => break is_held,
                None => fields::base(base),
            }
        } else if let Ok(memory) = base.cast_exact::<TorchMemory>() {
            break memory.get().holds(array.py(), &extent)?;
        } else if let Ok(bytes) = base.cast::<PyBytes>() {
            // `__setstate__` frees an array's memory, and makes the pickle's bytes its base.
            let bytes = bytes.as_bytes();
            break lies_in(&extent, bytes.as_ptr().addr(), bytes.len());
        } else if base.is_exact_instance_of::<PyMemoryView>() {
            // NumPy resizes an array even while it is exported. This getter is written in C.
            Some(base.getattr(intern!(array.py(), "obj"))?)
        } else {
            // Other buffers cannot be resized while they are exported, and DLPack asks the same of its producers.
            return Ok(());
        };
    };
    if !is_held {
        return Err(PyValueError::new_err("a tensor was resized while a view of its memory was in use"));
    }
    Ok(())
}
