//! From C's pointers to references, with every check that can be made.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::slice;

use crate::narrowcast_status::{NARROWCAST_BAD_POINTER, NARROWCAST_BAD_SHAPE};
use crate::status::{Failure, Result};

pub fn check<T>(name: &str, pointer: *const T, len: usize) -> Result<()> {
    if pointer.is_null() || !pointer.is_aligned() {
        let fault = if pointer.is_null() { "null" } else { "misaligned" };
        return Err(Failure(NARROWCAST_BAD_POINTER, format!("`{name}` is {fault}")));
    }
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(Failure(NARROWCAST_BAD_SHAPE, format!("`{name}` cannot have {len} entries")));
    }
    Ok(())
}

/// # Safety
/// `pointer` is null, or points to a `T` that lasts for `'a`.
pub unsafe fn one<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    // SAFETY: as the caller promises.
    Ok(&unsafe { many(name, pointer, 1) }?[0])
}

/// # Safety
/// As for `one`.
pub unsafe fn optional<'a, T>(name: &str, pointer: *const T) -> Result<Option<&'a T>> {
    // SAFETY: as the caller promises.
    (!pointer.is_null()).then(|| unsafe { one(name, pointer) }).transpose()
}

/// # Safety
/// `pointer` is null, or points to `len` of `T` that last for `'a`.
pub unsafe fn many<'a, T>(name: &str, pointer: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    check(name, pointer, len)?;
    // SAFETY: checked above, and promised by the caller.
    Ok(unsafe { slice::from_raw_parts(pointer, len) })
}

/// # Safety
/// `pointer` is null, or points to room for `len` of `T` that nothing else touches during `'a`.
pub unsafe fn room<'a, T>(name: &str, pointer: *mut T, len: usize) -> Result<&'a mut [MaybeUninit<T>]> {
    if len == 0 {
        return Ok(&mut []);
    }
    check(name, pointer, len)?;
    // SAFETY: checked above, and promised by the caller.
    Ok(unsafe { slice::from_raw_parts_mut(pointer.cast(), len) })
}

/// The text of `name`. One that is longer than any message shows is cut, so that a copy of it stays small.
///
/// # Safety
/// `name` is null, or a C string that lasts for `'a`.
pub unsafe fn name<'a>(name: *const c_char) -> Result<Cow<'a, str>> {
    const LONGEST: usize = 512;
    check("name", name, 1)?;
    // SAFETY: checked above, and promised by the caller.
    let bytes = unsafe { CStr::from_ptr(name) }.to_bytes();
    Ok(String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]))
}

pub fn check_capacity(name: &str, needed: usize, capacity: usize) -> Result<()> {
    if needed > capacity {
        return Err(Failure(
            NARROWCAST_BAD_SHAPE,
            format!("`{name}` has room for {capacity}, but needs {needed}"),
        ));
    }
    Ok(())
}
