//! An owned result.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use narrowcast_types::Storage;

use super::layout::{PerAxis, byte_len, check_dtype, check_len, element_count, per_axis};
use crate::fill::Buffer;
use crate::{DType, Element, Result, TensorView, TensorViewMut, allocate};

/// A contiguous tensor that owns its elements: what the allocating form of an operator returns.
///
/// A cast or a quantization packs sub-byte types as in ONNX. The reductions, TopK, the splits and Concat pack their
/// results only if their first input is packed.
#[derive(Clone)]
pub struct Tensor {
    bytes: Buffer,
    strings: Vec<String>,
    storage: Storage,
    shape: PerAxis<usize>,
}

impl Tensor {
    /// Takes over bytes in ONNX's layout. They are copied only if the vector has spare room, or is not aligned as a
    /// `u64` is.
    ///
    /// # Errors
    ///
    /// As for [`TensorView::from_bytes`].
    pub fn from_bytes(dtype: DType, bytes: Vec<u8>, shape: &[usize]) -> Result<Self> {
        Self::of_numbers(Storage::onnx(dtype), shape, |len| {
            check_len("bytes", len, bytes.len())?;
            Buffer::from_vec(bytes)
        })
    }

    /// `buffer` makes so many bytes.
    pub(crate) fn of_numbers(
        storage: Storage,
        shape: &[usize],
        buffer: impl FnOnce(usize) -> Result<Buffer>,
    ) -> Result<Self> {
        Ok(Self {
            bytes: buffer(byte_len(storage, shape)?)?,
            strings: Vec::new(),
            storage,
            shape: per_axis(shape)?,
        })
    }

    /// A tensor of empty strings.
    pub(crate) fn of_strings(shape: &[usize]) -> Result<Self> {
        let strings = allocate::repeat(String::new(), element_count(shape)?)?;
        Ok(Self {
            bytes: Buffer::default(),
            strings,
            storage: Storage::onnx(DType::String),
            shape: per_axis(shape)?,
        })
    }

    /// The tensor as the input of another operator.
    pub fn view(&self) -> TensorView<'_> {
        self.try_view().unwrap_or_else(|_| self.shape_was_refused())
    }

    /// The tensor as the output of another operator, to use its memory again.
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        let shape = self.shape.clone();
        self.with_shape(shape)
    }

    pub(crate) fn try_view(&self) -> Result<TensorView<'_>> {
        match self.dtype() {
            DType::String => TensorView::from_strings(&self.strings, &self.shape),
            _ => TensorView::contiguous(self.bytes.bytes(), self.storage, &self.shape),
        }
    }

    /// Above rank 8 a view allocates its shape. A method that returns no `Result` then fails as `Clone` would.
    #[cold]
    fn shape_was_refused(&self) -> ! {
        alloc::alloc::handle_alloc_error(core::alloc::Layout::for_value(self.shape()))
    }

    /// The tensor as the output of a job.
    pub(crate) fn try_view_mut(&mut self) -> Result<TensorViewMut<'_>> {
        let shape = per_axis(&self.shape)?;
        Ok(self.with_shape(shape))
    }

    fn with_shape(&mut self, shape: PerAxis<usize>) -> TensorViewMut<'_> {
        TensorViewMut {
            shape,
            strings: &mut self.strings,
            ..TensorViewMut::flat(self.bytes.output(), self.storage, false)
        }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes, which are aligned as a `u64` is. There are none for strings.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.bytes()
    }

    /// The elements of a tensor of strings.
    ///
    /// # Errors
    ///
    /// If it holds numbers.
    pub fn as_strings(&self) -> Result<&[String]> {
        check_dtype("self", DType::String, self.dtype()).map(|()| &self.strings[..])
    }

    /// The elements, as [`TensorView::as_slice`] gives them.
    ///
    /// # Errors
    ///
    /// As for [`TensorView::as_slice`].
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.try_view()?.as_slice()
    }

    /// A copy of the elements, unpacked if they are packed.
    ///
    /// # Errors
    ///
    /// If its type is not that of `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.try_view()?.to_vec()
    }

    /// The elements, in the tensor's own memory. A packed tensor is copied, to unpack it. So is any other if
    /// the global allocator aligns to less than a `u64`.
    ///
    /// ```
    /// use narrowcast::{CastOptions, DType};
    ///
    /// let tensor = narrowcast::cast(&[1.5f32, -2.0][..].into(), DType::F64, CastOptions::new())?;
    /// let start = tensor.as_bytes().as_ptr();
    /// let elements = tensor.into_vec::<f64>()?;
    /// assert_eq!((&elements[..], elements.as_ptr().cast()), (&[1.5, -2.0][..], start));
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If its type is not that of `T`.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        let is_plain = self.storage == Storage::unpacked(T::DTYPE);
        is_plain.then(|| self.bytes.take_vec()).flatten().map_or_else(|| self.to_vec(), Ok)
    }

    /// What [`as_bytes`](Self::as_bytes) gives. It is in the tensor's own memory if no element is wider than a byte.
    pub fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.take_vec().unwrap_or_else(|| self.as_bytes().into())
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
