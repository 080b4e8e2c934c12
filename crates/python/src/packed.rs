//! Sub-byte tensors in ONNX's layout, which NumPy cannot describe.

use narrowcast::{DType, Error, TensorSpec};
use narrowcast_foreign::PerAxis;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::arguments::Integers;
use crate::error::{OrRaise, exception};
use crate::operand::interop;
use crate::{array, dtype};

/// A tensor of 6-, 4- or 2-bit elements in ONNX's layout: one bit stream, lowest bits first.
///
/// It borrows `data`, which is contiguous uint8 of exactly the packed size: a NumPy array, a torch
/// tensor, or any buffer such as `bytes`.
#[pyclass(frozen, module = "narrowcast")]
pub struct Packed {
    /// The bytes, as a uint8 array with one axis.
    #[pyo3(get)]
    pub data: Py<PyUntypedArray>,
    pub element: DType,
    pub lengths: PerAxis<usize>,
}

impl Packed {
    pub fn empty<'py>(py: Python<'py>, element: DType, shape: &[usize]) -> PyResult<Bound<'py, Self>> {
        let data =
            array::empty(py, DType::U8, &[TensorSpec::new(element, shape).or_raise()?.byte_len()], None)?;
        Bound::new(py, Self { data: data.unbind(), element, lengths: shape.into() })
    }
}

pub fn require_sub_byte(operation: &'static str, dtype: DType) -> PyResult<()> {
    let expected = "the 6-, 4- and 2-bit types";
    if dtype.is_sub_byte() {
        Ok(())
    } else {
        Err(exception(Error::UnsupportedDType { operation, dtype, expected }))
    }
}

#[pymethods]
impl Packed {
    #[new]
    fn new(data: &Bound<'_, PyAny>, dtype: &Bound<'_, PyAny>, shape: Integers) -> PyResult<Self> {
        let element = dtype::parse(dtype)?;
        require_sub_byte("Packed", element)?;
        let lengths: Option<PerAxis<_>> = shape.values.iter().map(|&len| usize::try_from(len).ok()).collect();
        let lengths = lengths.ok_or_else(|| {
            PyValueError::new_err(format!("shape {:?} has a negative length", shape.values))
        })?;
        let data = interop(data.py(), "as_bytes")?.call1((data,))?.cast_into()?;
        array::locate_packed(&data, element, &lengths)?;
        Ok(Self { data: data.unbind(), element, lengths })
    }

    /// The elements' type, as ml_dtypes has it.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.element)
    }

    /// The length of each axis, in elements.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.lengths)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Packed({}, '{}', {})", self.data.bind(py).repr()?, self.element, self.shape(py)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        Ok((py.get_type::<Self>(), (&self.data, self.element.name(), self.shape(py)?).into_pyobject(py)?))
    }
}
