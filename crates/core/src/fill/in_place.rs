//! Elements that are replaced by others in their own memory.

use core::slice;

use crate::{DType, Element, Result};

/// The elements that are converted at a time. Even as f64 they stay in the first-level cache.
const BATCH: usize = 2048;

/// Has `convert` turn each batch of `elements` into as many `U`, which then take the front of their memory.
pub fn replace_in_place<T: Element, U: Element>(
    elements: &mut [T],
    convert: impl Fn(&[T], &mut [U]) -> Result<()>,
) -> Result<&mut [U]> {
    assert!(
        T::DTYPE != DType::Bool && size_of::<U>() <= size_of::<T>() && align_of::<U>() <= align_of::<T>()
    );
    let (len, mut batch) = (elements.len(), [U::zeroed(); BATCH]);
    for start in (0..len).step_by(BATCH) {
        let count = BATCH.min(len - start);
        convert(&elements[start..start + count], &mut batch[..count])?;
        // SAFETY: `U` is no wider and no more aligned, so these places lie among the elements that have been read. Any
        // bits are a valid `T`, since it is not `bool`.
        unsafe {
            elements.as_mut_ptr().cast::<U>().add(start).copy_from_nonoverlapping(batch.as_ptr(), count)
        };
    }
    // SAFETY: so many `U` have been written there, and `elements` stays borrowed.
    Ok(unsafe { slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), len) })
}
