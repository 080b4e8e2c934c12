//! The operators as users call them: ONNX's rules on types and shapes, checked before anything runs.

pub mod cast;
mod pack;
pub mod predicates;
pub mod reduce;
pub mod split;
mod stats;

use alloc::vec::Vec;

use crate::{DType, Error, Result, memory};

#[inline]
fn require(supported: bool, operation: &'static str, dtype: DType, expected: &'static str) -> Result<()> {
    if supported { Ok(()) } else { Err(Error::UnsupportedDType { operation, dtype, expected }) }
}

/// Collects up to the first error, and treats running out of memory as one.
pub fn collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = memory::reserve(items.len())?;
    for item in items {
        all.push(item?);
    }
    Ok(all)
}
