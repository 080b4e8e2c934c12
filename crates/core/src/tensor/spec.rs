//! A tensor's description, without its data.

use narrowcast_types::Storage;

use super::layout::{PerAxis, byte_len, element_count, per_axis};
use crate::{DType, Result};

/// A type and a shape, as [`infer`](crate::infer) returns them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorSpec {
    dtype: DType,
    shape: PerAxis<usize>,
}

impl TensorSpec {
    /// A tensor of this type and shape.
    ///
    /// # Errors
    ///
    /// If the shape has too many axes, elements or bytes.
    #[inline]
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        match dtype {
            DType::String => element_count(shape)?,
            _ => byte_len(Storage::onnx(dtype), shape)?,
        };
        Ok(Self { dtype, shape: per_axis(shape)? })
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Bytes in ONNX's layout, in which sub-byte types are packed; 0 for strings.
    #[inline]
    pub fn byte_len(&self) -> usize {
        Storage::onnx(self.dtype).bytes(self.len())
    }
}
