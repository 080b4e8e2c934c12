//! An input or output, whatever kind of object it came as.

use narrowcast::{DType, Error, TensorSpec};
use narrowcast_foreign::{PerAxis, RawTensor};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::array::{self, Array};
use crate::dtype;
use crate::error::exception;
use crate::packed::Packed;

/// A function of `narrowcast._interop`.
pub fn interop<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE.get_or_try_init(py, || py.import("narrowcast._interop").map(Bound::unbind))?.bind(py).getattr(name)
}

#[derive(Clone)]
pub struct Operand<'py> {
    /// The elements; or for a packed tensor, its bytes.
    pub array: Array<'py>,
    pub dtype: DType,
    pub packed: Option<Bound<'py, Packed>>,
    pub is_torch: bool,
}

impl<'py> Operand<'py> {
    pub fn input(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        Self::new(object, "as_input")
    }

    /// Like `input`, but Python's own numbers and lists, which have no type, get `dtype`.
    pub fn input_or(object: &Bound<'py, PyAny>, dtype: DType) -> PyResult<Self> {
        if object.is_exact_instance_of::<PyUntypedArray>() {
            return Self::input(object);
        }
        Self::input(&interop(object.py(), "typed")?.call1((object, dtype.name()))?)
    }

    /// The caller's `out` if there is one, or else a new place for `spec`. `packed` matters only for sub-byte types.
    pub fn place(
        py: Python<'py>,
        out: Option<&Bound<'py, PyAny>>,
        spec: &TensorSpec,
        packed: bool,
    ) -> PyResult<Self> {
        let packed = packed && spec.dtype().is_sub_byte();
        let Some(out) = out else { return Self::empty(py, spec, packed, None) };
        match Self::output(out, spec)? {
            out if packed && out.packed.is_none() => {
                Err(PyTypeError::new_err("with packed=True, out must be a narrowcast.Packed"))
            }
            out => Ok(out),
        }
    }

    /// The caller's `out`, which must be a writable place for exactly `spec`.
    pub fn output(object: &Bound<'py, PyAny>, spec: &TensorSpec) -> PyResult<Self> {
        let out = Self::new(object, "as_output")?;
        if out.dtype != spec.dtype() {
            return Err(exception(Error::DTypeMismatch { expected: spec.dtype(), actual: out.dtype }));
        }
        if !out.shape().iter().eq(spec.shape()) {
            return Err(exception(Error::ShapeMismatch {
                expected: spec.shape().into(),
                actual: out.shape().into(),
            }));
        }
        if !array::is_writable(&out.array) {
            return Err(PyValueError::new_err("out is read-only"));
        }
        let repeats = |(&len, &stride): (&usize, &isize)| len > 1 && stride == 0;
        if out.array.shape().iter().zip(out.array.strides()).any(repeats) && !spec.is_empty() {
            return Err(PyValueError::new_err("out is broadcast, so its elements overlap"));
        }
        Ok(out)
    }

    /// A new, uninitialised place for `spec`.
    pub fn empty(
        py: Python<'py>,
        spec: &TensorSpec,
        packed: bool,
        order: Option<&[usize]>,
    ) -> PyResult<Self> {
        if packed {
            return Ok(Self::of_packed(Packed::empty(py, spec.dtype(), spec.shape())?));
        }
        let array = array::empty(py, spec.dtype(), spec.shape(), order)?;
        Ok(Self { array, dtype: spec.dtype(), packed: None, is_torch: false })
    }

    fn new(object: &Bound<'py, PyAny>, converter: &str) -> PyResult<Self> {
        let (array, is_torch): (Array<'py>, bool) = if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
            (array.clone(), false)
        } else if let Ok(packed) = object.cast_exact::<Packed>() {
            return Ok(Self::of_packed(packed.clone()));
        } else {
            interop(object.py(), converter)?.call1((object,))?.extract()?
        };
        Ok(Self { dtype: dtype::from_numpy(&array.dtype())?, array, packed: None, is_torch })
    }

    fn of_packed(packed: Bound<'py, Packed>) -> Self {
        let (array, dtype) = (packed.get().data.bind(packed.py()).clone(), packed.get().element);
        Self { array, dtype, packed: Some(packed), is_torch: false }
    }

    pub fn shape(&self) -> &[usize] {
        self.packed.as_ref().map_or(self.array.shape(), |packed| &packed.get().lengths)
    }

    pub fn describe(&self) -> (DType, &[usize]) {
        (self.dtype, self.shape())
    }

    pub fn memory_order(&self) -> Option<PerAxis<usize>> {
        self.packed.is_none().then(|| array::memory_order(&self.array)).flatten()
    }

    /// Where it lies, with its axes in `order`. A packed tensor takes no order, and strings have no place.
    pub fn locate(&self, order: Option<&[usize]>) -> PyResult<RawTensor> {
        match self.packed {
            Some(_) => array::locate_packed(&self.array, self.dtype, self.shape()),
            None => array::locate(&self.array, self.dtype, order),
        }
    }

    /// Like `into_result`, for the first of `inputs` that is not packed, and so can be a torch tensor.
    pub fn into_result_of(self, inputs: &[Self]) -> PyResult<Bound<'py, PyAny>> {
        self.into_result(inputs.iter().find(|input| input.packed.is_none()).unwrap_or(&inputs[0]))
    }

    /// A new result, as the kind of object that suits `input`.
    pub fn into_result(self, input: &Self) -> PyResult<Bound<'py, PyAny>> {
        match self.packed {
            Some(packed) => Ok(packed.into_any()),
            None if input.is_torch => interop(self.array.py(), "as_torch")?.call1((self.array,)),
            None => Ok(self.array.into_any()),
        }
    }
}
