//! Sub-byte tensors in ONNX's layout, which NumPy cannot describe.

use narrowcast::{DType, Error, MAX_RANK, TensorSpec};
use narrowcast_foreign::{PerAxis, memory};
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};

use crate::arguments::Integers;
use crate::array;
use crate::dtype;
use crate::error::{OrRaise, Raised, exception};
use crate::fields::Array;
use crate::objects::{Object, interop};

/// A tensor of 6-, 4- or 2-bit elements in ONNX's layout: one bit stream, lowest bits first.
///
/// It borrows `data`, which is contiguous uint8 of exactly the packed size: a NumPy array, a torch
/// tensor, or any buffer such as `bytes`. Indexing it with slices gives a view, which must not cut a byte.
#[pyclass(frozen, mapping, module = "narrowcast")]
pub struct Packed {
    /// The bytes, as a uint8 array with one axis. In a view that is not contiguous, they have an axis for each of
    /// the tensor's.
    #[pyo3(get)]
    pub data: Py<PyUntypedArray>,
    pub element: DType,
    pub lengths: PerAxis<usize>,
}

impl Packed {
    pub fn empty<'py>(py: Python<'py>, spec: &TensorSpec) -> PyResult<Bound<'py, Self>> {
        let data = array::empty(py, DType::U8, &[spec.byte_len()], None)?.unbind();
        let lengths = memory::collect(spec.shape().iter().copied()).or_raise()?;
        Bound::new(py, Self { data, element: spec.dtype(), lengths })
    }

    fn of(data: Array<'_>, element: DType, Integers { values: shape, .. }: &Integers) -> PyResult<Self> {
        if shape.len() > MAX_RANK {
            return Err(exception(Error::RankTooLarge { rank: shape.len(), limit: MAX_RANK }));
        }
        let negative = |_| Raised(PyValueError::new_err(format!("shape {shape:?} has a negative length")));
        let lengths: PerAxis<_> =
            memory::try_collect(shape.iter().map(|&len| usize::try_from(len).map_err(negative)))?;
        array::locate_packed(&data, element, &lengths)?;
        Ok(Self { data: data.unbind(), element, lengths })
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
        Self::of(interop(c"as_bytes", [data])?.cast_into()?, element, &shape)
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

    fn __getitem__<'py>(&self, key: &Object<'py>) -> PyResult<Self> {
        let py = key.py();
        let layout = (self.element.bits(), self.shape(py)?).into_pyobject(py)?;
        let arguments = [self.data.bind(py).as_any(), layout.as_any(), key];
        let (data, shape): (Array<'py>, Integers) = interop(c"packed_bytes", arguments)?.extract()?;
        Self::of(data, self.element, &shape)
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        // Python joins the parts, since NumPy's print options can make the first as long as the data.
        let parts = (&self.data, self.element.name(), self.shape(py)?);
        PyString::new(py, "Packed({!r}, '{}', {})").call_method1("format", parts)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        // This copies the bytes of a view that is not contiguous, and no others.
        let data = self.data.bind(py).call_method0("ravel")?;
        Ok((py.get_type::<Self>(), (data, self.element.name(), self.shape(py)?).into_pyobject(py)?))
    }
}
