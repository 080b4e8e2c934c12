//! NumPy arrays at the level of their C struct: where they lie, and how to make them.

use std::ffi::c_int;
use std::ptr::null_mut;

use narrowcast::DType;
use narrowcast_foreign::{PerAxis, RawTensor};
use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, PyArrayObject_fields, get_type_object};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::dtype;
use crate::error::OrRaise;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

fn fields<'a>(array: &'a Array<'_>) -> &'a PyArrayObject_fields {
    // SAFETY: it is an array, and is alive while it is borrowed.
    unsafe { &(*array.as_array_ptr()).fields }
}

pub fn is_writable(array: &Array<'_>) -> bool {
    fields(array).flags & NPY_ARRAY_WRITEABLE != 0
}

/// Where `array` lies, with its axes in `order` if one is given. `dtype` is its own, and not a string.
pub fn locate(array: &Array<'_>, dtype: DType, order: Option<&[usize]>) -> PyResult<RawTensor> {
    let (data, shape) = (fields(array).data.cast(), array.shape());
    if order.is_none() && array.is_c_contiguous() {
        return RawTensor::new(data, dtype, false, shape, None).or_raise();
    }
    let size = dtype.bits().div_ceil(8) as isize;
    if shape.iter().zip(array.strides()).any(|(&len, stride)| len > 1 && stride % size != 0) {
        let message =
            format!("strides {:?} are not whole {dtype} elements; copy the array first", array.strides());
        return Err(PyValueError::new_err(message));
    }
    let axes = (0..shape.len()).map(|axis| order.map_or(axis, |order| order[axis]));
    let (shape, strides): (PerAxis<_>, PerAxis<_>) =
        axes.map(|axis| (shape[axis], array.strides()[axis] / size)).unzip();
    RawTensor::new(data, dtype, false, &shape, Some(&strides)).or_raise()
}

/// The packed tensor in `bytes`. Python code can reshape or resize an array, so this is checked at each use.
pub fn locate_packed(bytes: &Array<'_>, dtype: DType, shape: &[usize]) -> PyResult<RawTensor> {
    let tensor = RawTensor::new(fields(bytes).data.cast(), dtype, true, shape, None).or_raise()?;
    let needed = tensor.extent().len();
    if !bytes.is_c_contiguous() || dtype::from_numpy(&bytes.dtype())? != DType::U8 || bytes.len() != needed {
        let (found, count) = (bytes.dtype(), bytes.len());
        let message = format!(
            "{dtype} {shape:?} packs into {needed} contiguous uint8, but the data is {count} of {found}"
        );
        return Err(PyValueError::new_err(message));
    }
    Ok(tensor)
}

/// The axes from the largest stride to the smallest, unless that is the order they have.
pub fn memory_order(array: &Array<'_>) -> Option<PerAxis<usize>> {
    // A broadcast axis has no place in memory, so such an array stays row-major.
    if array.is_c_contiguous() || array.strides().contains(&0) {
        return None;
    }
    let mut order: PerAxis<usize> = (0..array.ndim()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(array.strides()[axis].unsigned_abs()));
    (!order.is_sorted()).then_some(order)
}

/// An uninitialised array that is dense when its axes are taken in `order`. `shape` has passed inference.
pub fn empty<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    order: Option<&[usize]>,
) -> PyResult<Array<'py>> {
    let strides = order.map(|order| {
        let (mut strides, mut stride) =
            (PerAxis::from_elem(0, shape.len()), dtype.bits().div_ceil(8) as isize);
        for &axis in order.iter().rev() {
            (strides[axis], stride) = (stride, stride.saturating_mul(shape[axis] as isize));
        }
        strides
    });
    // SAFETY: NumPy allocates the memory itself, and the strides cover exactly that.
    unsafe { new(py, dtype, shape, strides.as_deref(), null_mut(), 0) }
}

/// An array over the memory at `data`, with strides in bytes, that keeps `owner` alive.
///
/// # Safety
/// The elements are valid for as long as `owner` lives, and may be written if `writable`.
pub unsafe fn borrowing<'py>(
    owner: &Bound<'py, PyAny>,
    (data, dtype): (*mut u8, DType),
    (shape, strides): (&[usize], Option<&[isize]>),
    writable: bool,
) -> PyResult<Array<'py>> {
    // SAFETY: as the caller promises. `SetBaseObject` takes over the new reference to `owner`.
    unsafe {
        let array =
            new(owner.py(), dtype, shape, strides, data, if writable { NPY_ARRAY_WRITEABLE } else { 0 })?;
        match PY_ARRAY_API.PyArray_SetBaseObject(owner.py(), array.as_array_ptr(), owner.clone().into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(owner.py())),
        }
    }
}

/// # Safety
/// `data` is null, or holds the elements. There is a stride for each axis, if there are any.
unsafe fn new<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    strides: Option<&[isize]>,
    data: *mut u8,
    flags: c_int,
) -> PyResult<Array<'py>> {
    let descriptor = dtype::to_numpy(py, dtype)?.into_ptr();
    let strides = strides.map_or(null_mut(), |strides| strides.as_ptr().cast_mut());
    // SAFETY: NumPy takes over `descriptor`, only reads the two lists, and refuses lengths that look negative.
    unsafe {
        let (class, rank, shape) =
            (get_type_object(py, NpyTypes::PyArray_Type), shape.len() as c_int, shape.as_ptr().cast_mut());
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            descriptor.cast(),
            rank,
            shape.cast(),
            strides,
            data.cast(),
            flags,
            null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}
