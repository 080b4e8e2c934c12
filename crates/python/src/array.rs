//! Where the elements of a NumPy array lie, and how to make one.

use std::cmp::Reverse;
use std::ffi::c_int;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use narrowcast::{DType, MAX_RANK};
use narrowcast_foreign::{PerAxis, RawTensor, memory};
use numpy::PyUntypedArrayMethods;
use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::fields::{Array, dense_extent, dtype, fields};
use crate::objects::Object;
use crate::{dtype, owner};

/// The type and the bytes of a C-contiguous array of numbers that is not empty. It runs no Python code unless it fails.
#[inline(always)]
pub fn dense_bytes(array: &Array<'_>) -> PyResult<Option<(DType, *mut [u8])>> {
    let (dtype, extent) = (dtype(array)?, dense_extent(array));
    if !array.is_c_contiguous() || dtype == DType::String || extent.is_empty() {
        return Ok(None);
    }
    let bytes = slice_from_raw_parts_mut(fields(array).data.cast(), extent.len());
    owner::check(array, extent).map(|()| Some((dtype, bytes)))
}

/// Where `array` lies, with its axes in `order` if one is given. It runs no Python code unless it fails.
#[inline(always)]
pub fn locate(array: &Array<'_>, order: Option<&AxisOrder>) -> PyResult<RawTensor> {
    let dtype = dtype(array)?;
    let tensor = match order {
        None if array.is_c_contiguous() => {
            RawTensor::new(fields(array).data.cast(), dtype, false, array.shape(), None).or_raise()
        }
        _ => locate_strided(array, dtype, order),
    };
    // It stays in its `Result`, since each move of it is a measurable part of a small call.
    if let Ok(tensor) = &tensor {
        owner::check(array, tensor.extent())?;
    }
    tensor
}

fn locate_strided(array: &Array<'_>, dtype: DType, order: Option<&AxisOrder>) -> PyResult<RawTensor> {
    // Strings have no bits. `RawTensor` refuses them.
    let (shape, strides, size) = (array.shape(), array.strides(), dtype.bits().div_ceil(8).max(1) as isize);
    if shape.iter().zip(strides).any(|(&len, stride)| len > 1 && stride % size != 0) {
        let message = format!("strides {strides:?} are not whole {dtype} elements; copy the array first");
        return Err(PyValueError::new_err(message));
    }
    let order = order.map(|order| order.axes(shape.len())).transpose()?;
    let axes = (0..shape.len()).map(|axis| order.map_or(axis, |order| order[axis].into()));
    let shape: PerAxis<_> = memory::collect(axes.clone().map(|axis| shape[axis])).or_raise()?;
    let strides: PerAxis<_> = memory::collect(axes.map(|axis| strides[axis] / size)).or_raise()?;
    RawTensor::new(fields(array).data.cast(), dtype, false, &shape, Some(&strides)).or_raise()
}

/// The packed tensor in `bytes`. Python code can reshape or resize an array, so this is checked at each use.
/// It runs no Python code unless it fails.
pub fn locate_packed(bytes: &Array<'_>, element: DType, shape: &[usize]) -> PyResult<RawTensor> {
    let strides = packed_strides(bytes, element, shape)?;
    let tensor =
        RawTensor::new(fields(bytes).data.cast(), element, true, shape, strides.as_deref()).or_raise()?;
    let needed = element.byte_len(tensor.count()).unwrap_or(usize::MAX);
    if !(bytes.is_c_contiguous() || strides.is_some()) || dtype(bytes)? != DType::U8 || bytes.len() != needed
    {
        let (found, count) = (bytes.dtype(), bytes.len());
        let message = format!(
            "{element} {shape:?} packs into {needed} contiguous uint8, but the data is {count} of {found}"
        );
        return Err(PyValueError::new_err(message));
    }
    owner::check(bytes, tensor.extent())?;
    Ok(tensor)
}

/// The strides of the elements, if `bytes` are the rows of a packed tensor with gaps between them.
fn packed_strides(bytes: &Array<'_>, element: DType, shape: &[usize]) -> PyResult<Option<PerAxis<isize>>> {
    let bits = element.bits() as isize;
    let ([outer @ .., _], [byte_outer @ .., row], [steps @ .., last]) =
        (shape, bytes.shape(), bytes.strides())
    else {
        return Ok(None);
    };
    let is_whole = |step: &isize| step.checked_mul(8).is_some_and(|step| step % bits == 0);
    if bytes.is_c_contiguous()
        || outer != byte_outer
        || (*last != 1 && *row > 1)
        || !steps.iter().all(is_whole)
    {
        return Ok(None);
    }
    memory::collect(steps.iter().map(|step| 8 * step / bits).chain([1])).map(Some).or_raise()
}

/// An order in which to take the axes of an array. It names each of them once.
pub struct AxisOrder {
    axes: [u8; MAX_RANK],
    rank: usize,
}

impl AxisOrder {
    /// The axes from the largest stride to the smallest, unless that is the order they have.
    #[inline]
    pub fn of(array: &Array<'_>) -> Option<Self> {
        // A broadcast axis has no place in memory, so such an array stays row-major.
        if array.is_c_contiguous() || array.strides().contains(&0) {
            return None;
        }
        let mut order = Self { axes: std::array::from_fn(|axis| axis as u8), rank: array.ndim() };
        let axes = order.axes.get_mut(..order.rank)?;
        axes.sort_unstable_by_key(|&axis| (Reverse(array.strides()[usize::from(axis)].unsigned_abs()), axis));
        (!axes.is_sorted()).then_some(order)
    }

    fn axes(&self, rank: usize) -> PyResult<&[u8]> {
        if rank != self.rank {
            return Err(PyValueError::new_err("an array was reshaped during the call"));
        }
        Ok(&self.axes[..rank])
    }
}

/// An uninitialised array that is dense when its axes are taken in `order`.
pub fn empty<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    order: Option<&AxisOrder>,
) -> PyResult<Array<'py>> {
    let Some(order) = order else {
        // SAFETY: NumPy allocates the memory itself, and chooses the strides.
        return unsafe { new(py, dtype, shape, None, null_mut(), 0) };
    };
    let (mut strides, mut stride) = ([0; MAX_RANK], dtype.bits().div_ceil(8) as isize);
    for axis in order.axes(shape.len())?.iter().rev().map(|&axis| usize::from(axis)) {
        (strides[axis], stride) = (stride, stride.saturating_mul(shape[axis] as isize));
    }
    // SAFETY: NumPy allocates the memory itself, and the strides cover exactly that, since each axis came once.
    unsafe { new(py, dtype, shape, Some(&strides[..shape.len()]), null_mut(), 0) }
}

/// Another array over the same elements.
pub fn view<'py>(array: &Array<'py>) -> PyResult<Object<'py>> {
    let py = array.py();
    // SAFETY: null keeps the type and the class. It gives a new reference, or null with an exception set.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_View(py, array.as_array_ptr(), null_mut(), null_mut()),
        )
    }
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
