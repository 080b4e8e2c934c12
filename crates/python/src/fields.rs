//! What the C struct of a NumPy array says at this moment.

use std::ops::Range;

use narrowcast::DType;
use numpy::npyffi::{NPY_ARRAY_OWNDATA, NPY_ARRAY_WRITEABLE, PyArrayObject_fields, PyDataType_ELSIZE};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::dtype;
use crate::objects::Object;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// A copy, since Python code can change any of them.
#[inline]
pub fn fields(array: &Array<'_>) -> PyArrayObject_fields {
    // SAFETY: it is an array, and is alive while it is borrowed.
    unsafe { (&raw const (*array.as_array_ptr()).fields).read() }
}

/// Its type at this moment. It runs no Python code unless it fails.
#[inline(always)]
pub fn dtype(array: &Array<'_>) -> PyResult<DType> {
    // SAFETY: the array holds its descriptor, and no Python code runs while that is borrowed.
    let descriptor = unsafe { Borrowed::from_ptr(array.py(), fields(array).descr.cast()).cast_unchecked() };
    match dtype::shared(&descriptor) {
        Some(dtype) => Ok(dtype),
        None => dtype::from_numpy(&array.dtype()),
    }
}

/// The object from which it has its memory, if that is not its own.
#[inline]
pub fn base<'py>(array: &Array<'py>) -> Option<Object<'py>> {
    // SAFETY: the field is null, or a reference that the array holds.
    unsafe { Bound::from_borrowed_ptr_or_opt(array.py(), fields(array).base) }
}

#[inline]
fn item_size(array: &Array<'_>) -> usize {
    // SAFETY: the array holds its descriptor.
    unsafe { PyDataType_ELSIZE(array.py(), fields(array).descr) as usize }
}

/// The addresses that its elements would take with no gaps.
#[inline]
pub fn dense_extent(array: &Array<'_>) -> Range<usize> {
    let first = fields(array).data.addr();
    first..first + array.len() * item_size(array)
}

/// The addresses from its lowest byte to its highest, whatever its type.
pub fn extent(array: &Array<'_>) -> Range<usize> {
    if array.is_contiguous() {
        return dense_extent(array);
    }
    let (first, size) = (fields(array).data.addr(), item_size(array));
    let (mut start, mut end) = (first, first + size);
    for (&len, &stride) in array.shape().iter().zip(array.strides()) {
        let reach = (len as isize - 1).saturating_mul(stride);
        (start, end) = (start.saturating_add_signed(reach.min(0)), end.saturating_add_signed(reach.max(0)));
    }
    start..end
}

/// Whether `addresses` lie in its memory, if it owns that.
#[inline]
pub fn owns(array: &Array<'_>, addresses: &Range<usize>) -> Option<bool> {
    let holds = |owned: Range<usize>| owned.start <= addresses.start && addresses.end <= owned.end;
    // NumPy allocates no gaps, but an extension may have.
    (fields(array).flags & NPY_ARRAY_OWNDATA != 0).then(|| holds(dense_extent(array)) || holds(extent(array)))
}

pub fn is_writable(array: &Array<'_>) -> bool {
    fields(array).flags & NPY_ARRAY_WRITEABLE != 0
}
