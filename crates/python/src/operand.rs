//! An input or output, whatever kind of object it came as.
//!
//! Making one can run the caller's Python code, and that code can change the type, shape, strides, memory or
//! flags of any array. So an operand remembers none of those, and each method reads them afresh.

use std::ffi::CStr;

use narrowcast::{DType, Error, TensorSpec};
use narrowcast_foreign::memory::List;
use narrowcast_foreign::{PerOperand, RawTensor};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::array::{self, AxisOrder};
use crate::error::{OrRaise, exception};
use crate::fields::{self, Array};
use crate::objects::{Object, interop};
use crate::owner;
use crate::packed::Packed;

#[derive(Clone)]
pub struct Operand<'py> {
    /// The elements; or for a packed tensor, its bytes.
    pub array: Array<'py>,
    pub packed: Option<Bound<'py, Packed>>,
    pub is_torch: bool,
}

impl<'py> Operand<'py> {
    pub fn input(object: &Object<'py>) -> PyResult<Self> {
        Self::new(object, c"as_input")
    }

    /// Like `input`, but Python's own numbers and lists, which have no type, get `dtype`.
    pub fn input_or(object: &Object<'py>, dtype: DType) -> PyResult<Self> {
        let is_untyped = object.is_exact_instance_of::<PyInt>()
            || object.is_exact_instance_of::<PyFloat>()
            || object.is_exact_instance_of::<PyList>()
            || object.is_exact_instance_of::<PyTuple>();
        if !is_untyped {
            return Self::input(object);
        }
        let name = PyString::from_bytes(object.py(), dtype.name().as_bytes())?;
        Self::input(&interop(c"typed", [object, name.as_any()])?)
    }

    /// The caller's `out`. Whether it suits the result is checked when it is used.
    pub fn output(object: &Object<'py>) -> PyResult<Self> {
        Self::new(object, c"as_output")
    }

    /// A new, uninitialised place for `spec`. `packed` matters only for the sub-byte types.
    pub fn empty(
        py: Python<'py>,
        spec: &TensorSpec,
        packed: bool,
        order: Option<&AxisOrder>,
    ) -> PyResult<Self> {
        if packed && spec.dtype().is_sub_byte() {
            return Ok(Self::of_packed(Packed::empty(py, spec)?));
        }
        Ok(Self {
            array: array::empty(py, spec.dtype(), spec.shape(), order)?,
            packed: None,
            is_torch: false,
        })
    }

    fn new(object: &Object<'py>, converter: &CStr) -> PyResult<Self> {
        let (array, is_torch) = if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
            (array.clone(), false)
        } else if let Ok(packed) = object.cast_exact::<Packed>() {
            return Ok(Self::of_packed(packed.clone()));
        } else {
            let (view, is_torch): (Object<'py>, bool) = interop(converter, [object])?.extract()?;
            if let Ok(packed) = view.cast_exact::<Packed>() {
                return Ok(Self { is_torch, ..Self::of_packed(packed.clone()) });
            }
            (view.cast_into()?, is_torch)
        };
        Ok(Self { array, packed: None, is_torch })
    }

    fn of_packed(packed: Bound<'py, Packed>) -> Self {
        Self { array: packed.get().data.bind(packed.py()).clone(), packed: Some(packed), is_torch: false }
    }

    /// Its type at this moment.
    #[inline]
    pub fn dtype(&self) -> PyResult<DType> {
        self.packed.as_ref().map_or_else(|| fields::dtype(&self.array), |packed| Ok(packed.get().element))
    }

    /// Python code can free an array's shape, so the slice must not leave this file.
    fn shape(&self) -> &[usize] {
        self.packed.as_ref().map_or(self.array.shape(), |packed| &packed.get().lengths)
    }

    /// Its elements at this moment.
    pub fn count(&self) -> usize {
        self.shape().iter().fold(1, |count, &len| len.saturating_mul(count))
    }

    pub fn memory_order(&self) -> Option<AxisOrder> {
        self.packed.is_none().then(|| AxisOrder::of(&self.array)).flatten()
    }

    /// Checks that at this moment it is a writable place for exactly `spec`.
    #[inline]
    pub fn check_output(&self, spec: &TensorSpec) -> PyResult<()> {
        let dtype = self.dtype()?;
        if dtype != spec.dtype() {
            return Err(exception(Error::ArgumentDTypeMismatch {
                argument: "out",
                expected: spec.dtype(),
                actual: dtype,
            }));
        }
        if !self.shape().iter().eq(spec.shape()) {
            let (expected, actual) = (spec.shape().into(), self.shape().into());
            return Err(exception(Error::ShapeMismatch { expected, actual }));
        }
        if !fields::is_writable(&self.array) {
            return Err(PyValueError::new_err("out is read-only"));
        }
        let repeats = |(&len, &stride): (&usize, &isize)| len > 1 && stride == 0;
        if self.array.shape().iter().zip(self.array.strides()).any(repeats) && !spec.is_empty() {
            return Err(PyValueError::new_err("out is broadcast, so its elements overlap"));
        }
        Ok(())
    }

    /// Where it lies at this moment, with its axes in `order`. A packed tensor takes no order.
    /// It runs no Python code unless it fails.
    #[inline(always)]
    pub fn locate(&self, order: Option<&AxisOrder>) -> PyResult<RawTensor> {
        match &self.packed {
            Some(packed) => array::locate_packed(&self.array, packed.get().element, self.shape()),
            None => array::locate(&self.array, order),
        }
    }

    /// A view for Python code to work on, which keeps the type and shape that the array has at this moment.
    /// NumPy would not notice if the memory were gone, so that is checked here.
    pub fn snapshot(&self) -> PyResult<Object<'py>> {
        owner::check(&self.array, fields::extent(&self.array))?;
        array::view(&self.array)
    }

    /// A new result, as the kind of object that suits the first of `inputs` that was not given as a `Packed`.
    pub fn into_result(self, inputs: &[Self]) -> PyResult<Object<'py>> {
        let telling = inputs.iter().find(|input| input.packed.is_none() || input.is_torch);
        let is_torch = telling.is_some_and(|input| input.is_torch);
        match self.packed {
            Some(packed) => Ok(packed.into_any()),
            None if is_torch => interop(c"as_torch", [self.array.as_any()]),
            None => Ok(self.array.into_any()),
        }
    }
}

/// A tensor's type and shape, as inference takes them.
pub type Described<'a> = (DType, &'a [usize]);

/// Calls `infer` on the types and shapes that `inputs` have at this moment.
///
/// `infer` is `Send`, so it holds no Python object by which to change them while they are borrowed.
#[inline]
pub fn describe<R>(
    inputs: &[Operand<'_>],
    infer: impl FnOnce(&[Described<'_>]) -> narrowcast::Result<R> + Send,
) -> PyResult<R> {
    if let [input] = inputs {
        return infer(&[(input.dtype()?, input.shape())]).or_raise();
    }
    let mut described = PerOperand::new();
    for input in inputs {
        described.try_push((input.dtype()?, input.shape())).or_raise()?;
    }
    infer(&described).or_raise()
}
