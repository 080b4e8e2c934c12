//! The operators' attributes. Each struct starts with its own size, so that one from another header is never misread.

mod elementwise;
mod quantize;
mod reduce;
mod split;

use narrowcast::{DType, Error};

pub use self::{elementwise::*, quantize::*, reduce::*, split::*};
use crate::narrowcast_status::NARROWCAST_BAD_ARGUMENT;
use crate::pointers;
use crate::status::{Failure, Result};

/// A C struct of numbers that starts with its size, and stands for Rust options.
pub(crate) trait Options: Sized {
    type Rust;

    fn convert(&self) -> Result<Self::Rust>;

    /// # Safety
    /// `pointer` is null, or points to as many bytes as its first field says.
    unsafe fn read(pointer: *const Self) -> Result<Self::Rust>
    where
        Self::Rust: Default,
    {
        // SAFETY: as the caller promises.
        if pointer.is_null() { Ok(Default::default()) } else { unsafe { Self::require("options", pointer) } }
    }

    /// # Safety
    /// As for `read`.
    unsafe fn require(name: &str, pointer: *const Self) -> Result<Self::Rust> {
        // SAFETY: as the caller promises.
        unsafe { sized(name, pointer) }?.convert()
    }
}

/// # Safety
/// `T` starts with its size. `pointer` is null, or points to as many bytes as its first field says, which last for `'a`.
pub(crate) unsafe fn sized<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    // SAFETY: the size comes first, and the rest is read only if that says it is there.
    unsafe {
        match *pointers::one(name, pointer.cast::<usize>())? {
            size if size == size_of::<T>() => pointers::one(name, pointer),
            size => Err(Failure(
                NARROWCAST_BAD_ARGUMENT,
                format!(
                    "`struct_size` is {size}, but this library knows {}: start from the _INIT macro, \
                     of this library's own header",
                    size_of::<T>()
                ),
            )),
        }
    }
}

pub(crate) fn dtype(number: i64) -> Result<DType> {
    let unknown = |_| Error::UnknownDType { name: number.to_string() };
    Ok(DType::from_onnx(number.try_into().map_err(unknown)?)?)
}

fn optional_dtype(number: i64) -> Result<Option<DType>> {
    (number != 0).then(|| dtype(number)).transpose()
}
