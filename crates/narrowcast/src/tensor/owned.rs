//! An owned result.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use narrowcast_types::Storage;

use super::Strings;
use super::layout::{PerAxis, byte_len, element_count};
use crate::memory::{Buffer, reserve};
use crate::{DType, Element, Result, TensorView, TensorViewMut};

/// A contiguous tensor that owns its elements: what the allocating form of an operator returns.
///
/// Sub-byte types are packed as in ONNX, except in the result of [`unpack`](crate::unpack).
#[derive(Clone)]
pub struct Tensor {
    bytes: Buffer,
    strings: Vec<String>,
    storage: Storage,
    shape: PerAxis<usize>,
}

impl Tensor {
    /// A tensor that must not be read, or leave the crate, until an operator has filled it.
    pub(crate) fn unfilled(storage: Storage, shape: &[usize]) -> Result<Self> {
        let (bytes, count) = match storage.dtype() {
            DType::String => (0, element_count(shape)?),
            _ => (byte_len(storage, shape)?, 0),
        };
        let mut strings = reserve(count)?;
        strings.resize(count, String::new());
        Ok(Self { bytes: Buffer::unfilled(bytes)?, strings, storage, shape: PerAxis::from_slice(shape) })
    }

    pub(crate) fn filled_by(
        storage: Storage,
        shape: &[usize],
        operator: impl FnOnce(&mut TensorViewMut<'_>) -> Result<()>,
    ) -> Result<Self> {
        let mut tensor = Self::unfilled(storage, shape)?;
        operator(&mut tensor.view_mut())?;
        Ok(tensor)
    }

    /// The tensor as the input of another operator.
    pub fn view(&self) -> TensorView<'_> {
        let view = TensorView::contiguous(self.bytes.bytes(), self.storage, &self.shape);
        TensorView { strings: Strings::Owned(&self.strings), ..view }
    }

    /// The tensor as the output of another operator, to use its memory again.
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        let view = TensorViewMut::wrap(self.bytes.output(), self.storage, &self.shape);
        TensorViewMut { strings: &mut self.strings, ..view }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes; none for strings.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.bytes()
    }

    /// The elements of a tensor of strings.
    pub fn as_strings(&self) -> Result<&[String]> {
        self.view().strings().map(|_| &self.strings[..])
    }

    /// The elements, as [`TensorView::as_slice`] gives them.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.view().as_slice()
    }

    /// A copy of the elements, unpacked if they are packed.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor")
            .field("dtype", &self.dtype())
            .field("shape", &self.shape())
            .field("packed", &self.storage.is_packed())
            .finish_non_exhaustive()
    }
}
