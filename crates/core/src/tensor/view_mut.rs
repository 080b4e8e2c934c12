//! A borrowed output.

use alloc::string::String;
use core::fmt;

use narrowcast_types::{Output, Storage};

use super::layout::{PerAxis, check_bytes, check_dtype, check_len, element_count, per_axis};
use super::resized::Resized;
use super::scattered::Scattered;
use crate::fill::uninit::{into_written_bytes, view_of, written_bytes};
use crate::{DType, Element, Error, Result, Slot, TensorView};

/// A caller's buffer with a run-time type and shape, for an operator to fill in row-major order.
///
/// The buffer may be uninitialised. An operator that returns `Ok` has written all of it; one that
/// fails has written nothing. [`slice_axis`](Self::slice_axis) and [`as_strided`](Self::as_strided) give views of
/// part of it, which every operator takes too.
///
/// ```
/// use narrowcast::{CastOptions, DType, TensorView, TensorViewMut};
///
/// let mut bytes = [0u8; 2];
/// let mut out = TensorViewMut::from_bytes(DType::I4, &mut bytes, &[3])?;
/// narrowcast::cast_into(&TensorView::new(&[1.0, -2.0, 3.0], &[3])?, CastOptions::new(), &mut out)?;
/// assert_eq!(bytes, [0xE1, 0x03]);
/// # Ok::<(), narrowcast::Error>(())
/// ```
pub struct TensorViewMut<'a> {
    /// Empty for strings, and where the elements are scattered. Only a [`Job`](crate::fill::Job) may decide what is written here.
    pub(crate) bytes: Output<'a>,
    /// Where the elements lie, unless they are contiguous.
    pub(super) scattered: Option<Scattered<'a>>,
    /// Empty for anything else.
    pub(crate) strings: &'a mut [String],
    pub(crate) storage: Storage,
    pub(super) shape: PerAxis<usize>,
    /// The bytes are Rust's `bool`, so even a copy must write only 0 and 1.
    pub(crate) is_rust_bool: bool,
    /// A job has filled it. Only `fill` sets this, and only that relies on it.
    pub(crate) is_written: bool,
}

impl<'a> TensorViewMut<'a> {
    /// Wraps elements, or `MaybeUninit`s of them. Their number must match `shape`.
    ///
    /// # Errors
    ///
    /// If the number of elements does not match the shape, or the shape has too many axes or elements.
    #[inline(always)]
    pub fn new<S: Slot>(slots: &'a mut [S], shape: &[usize]) -> Result<Self> {
        check_len("elements", element_count(shape)?, slots.len())?;
        Self::of_slots(slots, Storage::unpacked(S::Element::DTYPE), shape)
    }

    /// Wraps `u8` or `MaybeUninit<u8>`, to be filled in ONNX's layout, with sub-byte types packed.
    ///
    /// The bytes need no alignment. Their number must match `dtype` and `shape`.
    ///
    /// # Errors
    ///
    /// If the type is string, the number of bytes does not match the shape, or the shape is too large.
    #[inline(always)]
    pub fn from_bytes<S: Slot<Element = u8>>(
        dtype: DType,
        bytes: &'a mut [S],
        shape: &[usize],
    ) -> Result<Self> {
        Self::from_stored(bytes, Storage::onnx(dtype), shape)
    }

    /// Like [`from_bytes`](Self::from_bytes), but a sub-byte element gets the low bits of a byte of its
    /// own, as in NumPy.
    ///
    /// # Errors
    ///
    /// If the type is string, the number of bytes does not match the shape, or the shape is too large.
    #[inline(always)]
    pub fn from_unpacked_bytes<S: Slot<Element = u8>>(
        dtype: DType,
        bytes: &'a mut [S],
        shape: &[usize],
    ) -> Result<Self> {
        Self::from_stored(bytes, Storage::unpacked(dtype), shape)
    }

    /// Wraps strings, to be overwritten. Their capacity is reused.
    ///
    /// # Errors
    ///
    /// If the number of strings does not match the shape, or the shape has too many axes or elements.
    pub fn from_strings(strings: &'a mut [String], shape: &[usize]) -> Result<Self> {
        check_len("strings", element_count(shape)?, strings.len())?;
        Self { strings, ..Self::flat(Output::new(&mut []), Storage::onnx(DType::String), false) }
            .with_shape(shape)
    }

    #[inline(always)]
    fn from_stored<S: Slot<Element = u8>>(
        bytes: &'a mut [S],
        storage: Storage,
        shape: &[usize],
    ) -> Result<Self> {
        check_bytes(storage, shape, bytes.len())?;
        Self::of_slots(bytes, storage, shape)
    }

    /// Nothing can fail once the view exists, so it is built where it stays.
    #[inline(always)]
    fn of_slots<S: Slot>(slots: &'a mut [S], storage: Storage, shape: &[usize]) -> Result<Self> {
        Ok(Self { shape: per_axis(shape)?, ..view_of(slots, storage) })
    }

    /// A view for a job, which needs no shape.
    #[inline(always)]
    pub(crate) fn flat(bytes: Output<'a>, storage: Storage, is_rust_bool: bool) -> Self {
        Self {
            bytes,
            scattered: None,
            strings: &mut [],
            storage,
            shape: PerAxis::new(),
            is_rust_bool,
            is_written: false,
        }
    }

    #[inline]
    pub(super) fn with_shape(self, shape: &[usize]) -> Result<Self> {
        Ok(Self { shape: per_axis(shape)?, ..self })
    }

    /// The same elements, which are not strings.
    #[inline]
    pub(crate) fn reborrow(&mut self) -> Result<TensorViewMut<'_>> {
        let scattered = self.scattered.as_mut().map(Scattered::reborrow).transpose()?;
        let view = TensorViewMut::flat(self.bytes.reborrow(), self.storage, self.is_rust_bool);
        TensorViewMut { scattered, ..view }.with_shape(&self.shape)
    }

    /// Other `bytes`, which a job must fill just as it would these.
    pub(crate) fn stand_in<'b>(&self, bytes: Output<'b>) -> TensorViewMut<'b> {
        TensorViewMut::flat(bytes, self.storage, self.is_rust_bool)
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether several elements share a byte.
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.storage.is_packed()
    }

    /// Whether the elements lie end to end in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.scattered.is_none()
    }

    /// What an operator has written here, as the input of the next one. The buffer may have been uninitialised.
    ///
    /// ```
    /// use std::mem::MaybeUninit;
    ///
    /// use narrowcast::{CastOptions, ReduceOptions, TensorViewMut, f16};
    ///
    /// let mut room = [MaybeUninit::<f16>::uninit(); 3];
    /// let mut halves = TensorViewMut::new(&mut room, &[3])?;
    /// assert!(halves.written().is_err());
    /// narrowcast::cast_into(&[1f32, 1e6, 2.0][..].into(), CastOptions::new(), &mut halves)?;
    /// let top = narrowcast::reduce_max(&halves.written()?, &[], ReduceOptions::new())?;
    /// assert_eq!(top.as_slice::<f16>()?, [f16::INFINITY]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the view is not contiguous, or no operator has filled this very view. Filling its parts does not count.
    /// Strings can always be read.
    pub fn written(&self) -> Result<TensorView<'_>> {
        match self.dtype() {
            DType::String => TensorView::from_strings(self.strings, &self.shape),
            _ => TensorView::contiguous(written_bytes(self)?, self.storage, &self.shape),
        }
    }

    /// Like [`written`](Self::written), for as long as the buffer is borrowed.
    ///
    /// # Errors
    ///
    /// As for `written`.
    pub fn into_written(mut self) -> Result<TensorView<'a>> {
        let (storage, shape) = (self.storage, core::mem::take(&mut self.shape));
        match storage.dtype() {
            DType::String => TensorView::from_strings(self.strings, &shape),
            _ => TensorView::contiguous(into_written_bytes(self)?, storage, &shape),
        }
    }

    /// Checks that this is the place for a result of this type and shape.
    #[inline]
    pub(crate) fn expect(&self, argument: &'static str, dtype: DType, shape: &[usize]) -> Result<()> {
        self.expect_resized(argument, dtype, Resized::same(shape))
    }

    /// Like `expect`, for a shape that has not been written out.
    #[inline]
    pub(crate) fn expect_resized(
        &self,
        argument: &'static str,
        dtype: DType,
        shape: Resized<'_>,
    ) -> Result<()> {
        #[cold]
        fn mismatch(expected: Resized<'_>, actual: &[usize]) -> Error {
            Error::ShapeMismatch { expected: expected.lengths().collect(), actual: actual.into() }
        }
        check_dtype(argument, dtype, self.dtype())?;
        if shape.equals(self.shape()) { Ok(()) } else { Err(mismatch(shape, self.shape())) }
    }

    /// Whether it has exactly the bytes of `count` elements of `storage`.
    #[inline(always)]
    pub(crate) fn holds(&self, storage: Storage, count: usize) -> bool {
        self.storage == storage && storage.holds(count, self.bytes.len())
    }
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorViewMut")
            .field("dtype", &self.dtype())
            .field("shape", &self.shape())
            .field("contiguous", &self.is_contiguous())
            .field("packed", &self.is_packed())
            .finish_non_exhaustive()
    }
}
