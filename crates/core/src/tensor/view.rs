//! A borrowed input.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use bytemuck::checked::{CheckedCastError, try_cast_slice};
use narrowcast_dispatch::Elementwise;
use narrowcast_types::{Input, Storage};

use super::layout::{
    Layout, byte_len, check_bytes, check_dtype, check_len, element_count, resolve_axis, resolve_range,
};
use crate::engine::{Axes, Map};
use crate::{Context, DType, Element, Error, Result};

/// Borrowed elements with a run-time type, shape and strides: the input of every operator.
///
/// ```
/// use narrowcast::{DType, TensorView};
///
/// let x = TensorView::new(&[1, 2, 3, 4, 5, 6], &[2, 3])?;
/// assert_eq!(x.transpose(&[1, 0])?.to_vec::<i32>()?, [1, 4, 2, 5, 3, 6]);
/// // The last column, bottom up, twice.
/// assert_eq!(x.as_strided(&[2, 2], &[0, -3], 5)?.to_vec::<i32>()?, [6, 3, 6, 3]);
///
/// // Bytes as a file holds them: packed, and at any alignment.
/// let codes = TensorView::from_bytes(DType::I4, &[0xE1, 0x03], &[3])?;
/// assert_eq!(format!("{:?}", codes.to_vec::<narrowcast::I4>()?), "[1, -2, 3]");
/// # Ok::<(), narrowcast::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorView<'a> {
    /// Empty for strings. No element of `layout` lies on one of its gaps, which is why these fields are private.
    input: Input<'a>,
    /// Empty for anything else.
    strings: Strings<'a>,
    pub(crate) storage: Storage,
    layout: Layout,
}

#[derive(Clone, Copy)]
enum Strings<'a> {
    Owned(&'a [String]),
    Borrowed(&'a [&'a str]),
}

impl<'a> Strings<'a> {
    #[inline]
    fn len(self) -> usize {
        match self {
            Self::Owned(strings) => strings.len(),
            Self::Borrowed(strings) => strings.len(),
        }
    }

    fn get(self, index: usize) -> &'a str {
        match self {
            Self::Owned(strings) => &strings[index],
            Self::Borrowed(strings) => strings[index],
        }
    }
}

impl<'a> TensorView<'a> {
    /// Views `elements` in row-major order. Their number must match `shape`.
    ///
    /// # Errors
    ///
    /// If the number of elements does not match the shape, or the shape has too many axes or elements.
    #[inline(always)]
    pub fn new<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        check_len("elements", element_count(shape)?, elements.len())?;
        Self::contiguous(bytemuck::cast_slice(elements), Storage::unpacked(T::DTYPE), shape)
    }

    /// Views bytes in ONNX's layout: little-endian, row-major, with sub-byte types packed.
    ///
    /// They need no alignment. Their number must match `dtype` and `shape`.
    ///
    /// # Errors
    ///
    /// If the type is string, the number of bytes does not match the shape, or the shape is too large.
    #[inline(always)]
    pub fn from_bytes(dtype: DType, bytes: &'a [u8], shape: &[usize]) -> Result<Self> {
        Self::from_stored(bytes, Storage::onnx(dtype), shape)
    }

    /// Like [`from_bytes`](Self::from_bytes), but a sub-byte element is the low bits of a byte of its own,
    /// as in NumPy.
    ///
    /// # Errors
    ///
    /// If the type is string, the number of bytes does not match the shape, or the shape is too large.
    #[inline(always)]
    pub fn from_unpacked_bytes(dtype: DType, bytes: &'a [u8], shape: &[usize]) -> Result<Self> {
        Self::from_stored(bytes, Storage::unpacked(dtype), shape)
    }

    /// Views strided elements in memory that cannot be borrowed as a whole, because the gaps between them may be
    /// uninitialised or belong to another thread. No reference to a gap is ever made.
    ///
    /// It is otherwise [`from_unpacked_bytes`](Self::from_unpacked_bytes) of `buffer`, followed by
    /// [`as_strided`](Self::as_strided).
    ///
    /// ```
    /// use narrowcast::{DType, TensorView};
    ///
    /// let pixels = [1u8, 10, 2, 20, 3, 30];
    /// // SAFETY: `pixels` outlives the view, and nothing writes to it.
    /// let evens = unsafe { TensorView::from_raw_strided(DType::U8, &pixels[..], &[3], &[2], 0) }?;
    /// assert_eq!(evens.to_vec::<u8>()?, [1, 2, 3]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Safety
    /// During `'a`, `buffer` is not null and all of it stays allocated and readable. The elements are
    /// initialised, and nothing writes to them.
    ///
    /// # Errors
    ///
    /// If the strides do not match the shape, or an element lies outside `buffer`.
    pub unsafe fn from_raw_strided(
        dtype: DType,
        buffer: *const [u8],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let storage = Storage::unpacked(dtype);
        let size = byte_len(storage, &[])?;
        let layout = Layout::strided(shape, strides, offset, buffer.len() / size)?;
        let input = if layout.len() == 0 {
            Input::new(&[])
        } else if buffer.len().is_multiple_of(size) && layout.covers(buffer.len() / size) {
            // SAFETY: every byte is part of an element, for which the caller promises this.
            Input::new(unsafe { &*buffer })
        } else {
            // SAFETY: as the caller promises.
            unsafe { Input::with_gaps(buffer) }
        };
        Ok(Self { input, strings: Strings::Owned(&[]), storage, layout })
    }

    /// Like [`from_raw_strided`](Self::from_raw_strided), for packed elements that start at the start of `buffer`.
    ///
    /// Strides count elements, and are not negative. They must keep to bytes as [`slice_axis`](Self::slice_axis) does.
    ///
    /// # Safety
    /// As for `from_raw_strided`.
    ///
    /// # Errors
    ///
    /// As for `from_raw_strided`, or if the strides cut a byte.
    pub unsafe fn from_raw_packed(
        dtype: DType,
        buffer: *const [u8],
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let storage = Storage::onnx(dtype);
        let layout = Layout::in_bytes(storage, buffer.len(), shape, strides, 0)?;
        // SAFETY: as the caller promises.
        let input = if layout.len() == 0 { Input::new(&[]) } else { unsafe { Input::with_gaps(buffer) } };
        Self { input, strings: Strings::Owned(&[]), storage, layout }.on_whole_bytes()
    }

    /// Views strings in row-major order.
    ///
    /// # Errors
    ///
    /// If the number of strings does not match the shape, or the shape has too many axes or elements.
    pub fn from_strings(strings: &'a [String], shape: &[usize]) -> Result<Self> {
        Self::from_text(Strings::Owned(strings), shape)
    }

    /// Views string slices in row-major order.
    ///
    /// # Errors
    ///
    /// If the number of strings does not match the shape, or the shape has too many axes or elements.
    pub fn from_strs(strings: &'a [&'a str], shape: &[usize]) -> Result<Self> {
        Self::from_text(Strings::Borrowed(strings), shape)
    }

    #[inline(always)]
    fn from_stored(bytes: &'a [u8], storage: Storage, shape: &[usize]) -> Result<Self> {
        check_bytes(storage, shape, bytes.len())?;
        Self::contiguous(bytes, storage, shape)
    }

    fn from_text(strings: Strings<'a>, shape: &[usize]) -> Result<Self> {
        check_len("strings", element_count(shape)?, strings.len())?;
        Ok(Self { strings, ..Self::contiguous(&[], Storage::onnx(DType::String), shape)? })
    }

    #[inline(always)]
    pub(super) fn contiguous(bytes: &'a [u8], storage: Storage, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            input: Input::new(bytes),
            strings: Strings::Owned(&[]),
            storage,
            layout: Layout::contiguous(shape)?,
        })
    }

    /// `count` elements along a single axis.
    #[inline]
    pub(crate) fn flat(bytes: &'a [u8], storage: Storage, count: usize) -> Self {
        Self { input: Input::new(bytes), strings: Strings::Owned(&[]), storage, layout: Layout::flat(count) }
    }

    /// Like `clone`, which allocates for more than 8 axes.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`] if that memory is refused, where `clone` would abort.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { layout: self.layout.try_clone()?, ..*self })
    }

    /// A view of the indices `range` along `axis`. Nothing is copied.
    ///
    /// ```
    /// use narrowcast::{DType, I4, TensorView};
    ///
    /// let codes = TensorView::from_bytes(DType::I4, &[0x10, 0x32, 0x54, 0x76], &[2, 4])?;
    /// assert_eq!(format!("{:?}", codes.slice_axis(0, 1..2)?.to_vec::<I4>()?), "[4, 5, 6, 7]");
    /// assert_eq!(format!("{:?}", codes.slice_axis(-1, 2..4)?.to_vec::<I4>()?), "[2, 3, 6, 7]");
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the tensor lacks the axis or the range. A view of a packed tensor must start on a byte, and if it is not
    /// contiguous, each of its contiguous pieces must start and end on one. The spare bits of its last byte are
    /// those of the tensor's next elements.
    pub fn slice_axis(&self, axis: i64, range: Range<usize>) -> Result<Self> {
        let axis = resolve_range(self.shape(), axis, &range)?;
        self.narrowed(axis, range, false)?.on_whole_bytes()
    }

    pub(crate) fn on_whole_bytes(self) -> Result<Self> {
        if !self.is_empty() && !self.layout.keeps_to_bytes(self.storage) {
            return Err(self.unusable("a view of packed elements must not cut a byte; unpack them first"));
        }
        Ok(self)
    }

    /// Only the indices `range` along `axis`. With `drops_axis` that is a single one, and the axis goes.
    pub(crate) fn narrowed(&self, axis: usize, range: Range<usize>, drops_axis: bool) -> Result<Self> {
        Ok(Self { layout: self.layout.narrowed(axis, range, drops_axis)?, ..*self })
    }

    /// Another view of the same buffer, whose element at `[i, j, ...]` is the buffer's element
    /// `offset + i * strides[0] + j * strides[1] + ...`.
    ///
    /// Strides count elements, and may be negative or zero. Every element must lie in the buffer that
    /// this view was first made from. A packed tensor cannot be strided, nor one that
    /// [`from_raw_strided`](Self::from_raw_strided) made with gaps.
    ///
    /// # Errors
    ///
    /// If any of that does not hold, or the strides do not match the shape.
    pub fn as_strided(&self, shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        self.refuse_packed()?;
        let bytes = self
            .input
            .whole()
            .ok_or_else(|| self.unusable("the gaps between its elements cannot be viewed"))?;
        let len = bytes.len().checked_div(self.storage.size()).unwrap_or(self.strings.len());
        Ok(Self { layout: Layout::strided(shape, strides, offset, len)?, ..*self })
    }

    /// The view whose axis `i` is this one's axis `perm[i]`. A packed tensor cannot be transposed.
    ///
    /// # Errors
    ///
    /// If the tensor is packed, or `perm` does not name each axis once.
    pub fn transpose(&self, perm: &[i64]) -> Result<Self> {
        check_len("axes in the permutation", self.shape().len(), perm.len())?;
        let mut axes = Axes::new();
        for &axis in perm {
            let axis = resolve_axis(axis, perm.len())?;
            if axes.contains(&axis) {
                return Err(Error::DuplicateAxis { axis });
            }
            axes.push(axis);
        }
        self.refuse_packed()?;
        Ok(Self { layout: self.layout.permuted(&axes)?, ..*self })
    }

    /// The same bits as elements of another type, which is a number of the same width.
    pub(crate) fn retyped(&self, dtype: DType) -> Result<Self> {
        let storage = if self.is_packed() { Storage::onnx(dtype) } else { Storage::unpacked(dtype) };
        assert!(storage.bits() == self.storage.bits() && dtype != DType::String);
        Ok(Self { storage, ..self.try_clone()? })
    }

    /// The view with `axis` moved to the end.
    pub(crate) fn with_axis_last(&self, axis: usize) -> Result<Self> {
        assert!(!self.is_packed());
        let layout = self.layout.changed(|shape, strides| {
            shape[axis..].rotate_left(1);
            strides[axis..].rotate_left(1);
        })?;
        Ok(Self { layout, ..*self })
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The step along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    /// The index of the first element in the buffer that the view was made from.
    #[inline]
    pub fn offset(&self) -> usize {
        self.layout.offset()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether several elements share a byte.
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.storage.is_packed()
    }

    /// Whether the elements lie end to end in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// The bytes of a contiguous tensor that does not hold strings.
    ///
    /// # Errors
    ///
    /// If it is not contiguous, or holds strings.
    pub fn as_bytes(&self) -> Result<&'a [u8]> {
        match self.contiguous_bytes() {
            _ if self.dtype() == DType::String => Err(self.unusable("strings have no bytes of a fixed size")),
            Some(bytes) => Ok(bytes),
            None => Err(self.unusable("it is not contiguous; `to_vec` copies it")),
        }
    }

    /// The elements of a contiguous, aligned and unpacked tensor of `T`.
    ///
    /// For `bool`, every byte must be 0 or 1. [`to_vec`](Self::to_vec) has none of these limits.
    ///
    /// # Errors
    ///
    /// If the tensor is not such a one.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        check_dtype("self", T::DTYPE, self.dtype())?;
        if self.is_packed() {
            return Err(self.unusable("it is packed; `to_vec` unpacks it"));
        }
        match self.as_bytes()? {
            [] => Ok(&[]),
            bytes => try_cast_slice(bytes).map_err(|cause| match cause {
                CheckedCastError::InvalidBitPattern => {
                    self.unusable("a byte is not 0 or 1; `to_vec` makes it so")
                }
                CheckedCastError::PodCastError(_) => self.unusable("it is not aligned; `to_vec` copies it"),
            }),
        }
    }

    /// A copy of the elements of a tensor of `T`, in row-major order.
    ///
    /// # Errors
    ///
    /// If its type is not that of `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        check_dtype("self", T::DTYPE, self.dtype())?;
        let job = Map { op: const { Elementwise::normalize(T::DTYPE) }, x: self };
        Context::without_environment().run_into_vec(&job, self.len(), Storage::unpacked(T::DTYPE))
    }

    /// The elements of a tensor of strings, in row-major order.
    ///
    /// # Errors
    ///
    /// If it holds numbers.
    pub fn strings(&self) -> Result<impl ExactSizeIterator<Item = &'a str>> {
        check_dtype("self", DType::String, self.dtype())?;
        Ok((0..self.len()).map(|index| self.string(index)))
    }

    /// The string with this row-major index.
    pub(crate) fn string(&self, index: usize) -> &'a str {
        self.strings.get(self.layout.position(index, None))
    }

    /// The strings at the indices `range` along `axis`, in row-major order.
    pub(crate) fn strings_in(&self, axis: usize, range: Range<usize>) -> impl Iterator<Item = &'a str> {
        let (count, part) =
            (self.len().checked_div(self.shape()[axis]).unwrap_or(0) * range.len(), (axis, range));
        (0..count).map(move |index| self.strings.get(self.layout.position(index, Some(&part))))
    }

    #[inline]
    pub(crate) fn input(&self) -> Input<'a> {
        self.input
    }

    #[inline]
    pub(crate) fn describe(&self) -> (DType, &[usize]) {
        (self.dtype(), self.shape())
    }

    #[inline]
    pub(crate) fn contiguous_bytes(&self) -> Option<&'a [u8]> {
        if !self.is_contiguous() {
            return None;
        }
        let start = self.storage.bytes(self.offset());
        // SAFETY: the elements lie end to end.
        Some(unsafe { self.input.elements(start..start + self.storage.bytes(self.len())) })
    }

    fn refuse_packed(&self) -> Result<()> {
        if self.is_packed() {
            return Err(
                self.unusable("a packed tensor can only be sliced; unpack it to give it other strides")
            );
        }
        Ok(())
    }

    fn unusable(&self, reason: &'static str) -> Error {
        Error::InvalidLayout { dtype: self.dtype(), reason }
    }
}

/// Views a slice as a tensor with one axis.
impl<'a, T: Element> From<&'a [T]> for TensorView<'a> {
    fn from(elements: &'a [T]) -> Self {
        Self::flat(bytemuck::cast_slice(elements), Storage::unpacked(T::DTYPE), elements.len())
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorView")
            .field("dtype", &self.dtype())
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .field("offset", &self.offset())
            .field("packed", &self.is_packed())
            .finish_non_exhaustive()
    }
}
