//! The arrays of the crate `ndarray`, which shows one that has gaps only through a pointer.

use narrowcast::{Element, Result, TensorView};
use ndarray::{ArrayRef, Dimension};

use crate::RawTensor;

/// The elements of `array`, where they lie.
pub fn view_of_array<A: Element, D: Dimension>(array: &ArrayRef<A, D>) -> Result<TensorView<'_>> {
    let first = array.as_ptr().cast::<u8>().cast_mut();
    let raw = RawTensor::new(first, A::DTYPE, false, array.shape(), Some(array.strides()))?;
    // SAFETY: an array's elements lie in one allocation, and nothing writes to them while it is borrowed.
    unsafe { raw.view() }
}
