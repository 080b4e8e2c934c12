//! The operators as users call them: ONNX's rules on types and shapes, checked before anything runs.

pub mod cast;
pub mod linear;
mod pack;
pub mod predicates;
pub mod quantize;
pub mod reduce;
pub mod split;
mod stats;

use alloc::vec::Vec;

use crate::{DType, Error, Result, memory};

/// A tensor's type and shape.
type Described<'a> = (DType, &'a [usize]);

#[inline]
fn require(supported: bool, operation: &'static str, dtype: DType, expected: &'static str) -> Result<()> {
    if supported { Ok(()) } else { Err(Error::UnsupportedDType { operation, dtype, expected }) }
}

/// Whether codes can be made from this type, and turned back into it.
fn is_value(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

#[inline]
pub fn expect_dtype(expected: DType, actual: DType) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(Error::DTypeMismatch { expected, actual }) }
}

fn expect_scale_shape(
    what: &'static str,
    expected: &[usize],
    actual: &[usize],
    reason: &'static str,
) -> Result<()> {
    if expected == actual {
        return Ok(());
    }
    Err(Error::ScaleShapeMismatch { what, expected: expected.into(), actual: actual.into(), reason })
}

/// Collects up to the first error, and treats running out of memory as one.
pub fn collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = memory::reserve(items.len())?;
    for item in items {
        all.push(item?);
    }
    Ok(all)
}
