//! Outputs with strides. The gaps between their elements may belong to someone else, so they are never borrowed.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::slice;

use narrowcast_types::{Output, Storage};

use super::layout::{Layout, PerAxis, by_stride, per_axis, resolve_range};
use crate::engine::Places;
use crate::{DType, Error, Result, TensorViewMut, allocate};

/// The elements of a view that is not contiguous. During `'a` they can be written, and nothing else touches them.
pub struct Scattered<'a> {
    /// The element whose indices are all 0.
    first: *mut u8,
    strides: PerAxis<isize>,
    borrow: PhantomData<Output<'a>>,
}

// SAFETY: it stands for a mutable borrow of bytes.
unsafe impl Send for Scattered<'_> {}
// SAFETY: nothing can be done with a shared one.
unsafe impl Sync for Scattered<'_> {}

impl Scattered<'_> {
    pub(super) fn reborrow(&mut self) -> Result<Scattered<'_>> {
        Ok(Scattered { strides: per_axis(&self.strides)?, ..*self })
    }
}

impl<'a> TensorViewMut<'a> {
    /// A view of the indices `range` along `axis`. An operator that fills it leaves the other elements alone.
    ///
    /// ```
    /// use narrowcast::{CastOptions, TensorView, TensorViewMut, f16};
    ///
    /// // A cache of 2 heads, 3 tokens and 2 channels gets its second token.
    /// let mut cache = [f16::ZERO; 12];
    /// let keys = TensorView::new(&[1.0f32, 2.0, 3.0, 4.0], &[2, 1, 2])?;
    /// let mut whole = TensorViewMut::new(&mut cache, &[2, 3, 2])?;
    /// narrowcast::cast_into(&keys, CastOptions::new(), &mut whole.slice_axis(1, 1..2)?)?;
    /// drop(whole);
    /// assert_eq!(cache.map(f32::from), [0., 0., 1., 2., 0., 0., 0., 0., 3., 4., 0., 0.]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the view holds strings, or lacks the axis or the range. Each contiguous piece of a packed view must start
    /// on a byte, and end on one or where this view does.
    pub fn slice_axis(&mut self, axis: i64, range: Range<usize>) -> Result<TensorViewMut<'_>> {
        let axis = resolve_range(self.shape(), axis, &range)?;
        self.require_numbers()?;
        if range.len() == self.shape[axis] {
            return self.reborrow();
        }
        let (mut first, mut whole) = (self.bytes.as_mut_ptr(), Layout::contiguous(self.shape())?);
        if let Some(scattered) = &self.scattered {
            (first, whole) =
                (scattered.first, whole.changed(|_, strides| strides.copy_from_slice(&scattered.strides))?);
        }
        let layout = whole.narrowed(axis, range, false)?;
        if self.is_contiguous()
            && layout.is_contiguous()
            && layout.offset() + layout.len() == whole.len()
            && self.storage.is_whole(layout.offset())
        {
            // The end of a view has its last byte to itself, even if it does not fill it.
            let mut end = self.reborrow()?;
            end.bytes.take_front(end.storage.bytes(layout.offset()));
            return end.with_shape(layout.shape());
        }
        // SAFETY: these are some of this view's elements, and it stays borrowed.
        unsafe { TensorViewMut::at(first, layout, self.storage, self.is_rust_bool) }
    }

    /// A view whose element at `[i, j, ...]` is this one's element `offset + i * strides[0] + j * strides[1] + ...`,
    /// counted in row-major order. Strides may be negative, unless the view is packed.
    ///
    /// # Errors
    ///
    /// If this view is not contiguous, or an element lies outside it, or as for [`slice_axis`](Self::slice_axis).
    /// It is also an error if two elements overlap, as with a stride of 0.
    pub fn as_strided(
        &mut self,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<TensorViewMut<'_>> {
        self.require_numbers()?;
        if !self.is_contiguous() {
            return Err(unusable(self.storage, "the gaps between its elements cannot be viewed"));
        }
        Layout::strided(shape, strides, offset, self.shape().iter().product())?;
        self.strided_in_bytes(shape, strides, offset)
    }

    /// Like `as_strided`, for the view of a job, which has no shape.
    pub(crate) fn strided_in_bytes(
        &mut self,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<TensorViewMut<'_>> {
        let layout = Layout::in_bytes(self.storage, self.bytes.len(), shape, strides, offset)?;
        // SAFETY: the elements lie in this view's bytes, and it stays borrowed.
        unsafe { TensorViewMut::at(self.bytes.as_mut_ptr(), layout, self.storage, self.is_rust_bool) }
    }

    /// Wraps strided elements in memory that cannot be borrowed as a whole, because the gaps between them belong to
    /// someone else. Those are never read or written.
    ///
    /// It is otherwise [`from_unpacked_bytes`](Self::from_unpacked_bytes) of `buffer`, followed by
    /// [`as_strided`](Self::as_strided).
    ///
    /// # Safety
    /// During `'a`, `buffer` stays allocated. The elements can be written, and nothing else touches them.
    ///
    /// # Errors
    ///
    /// If an element lies outside `buffer`, two elements overlap, or packed ones share a byte with a gap.
    pub unsafe fn from_raw_strided(
        dtype: DType,
        buffer: *mut [u8],
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let storage = Storage::unpacked(dtype);
        // SAFETY: as the caller promises.
        unsafe {
            Self::at(
                buffer.cast(),
                Layout::in_bytes(storage, buffer.len(), shape, strides, offset)?,
                storage,
                false,
            )
        }
    }

    /// Like [`from_raw_strided`](Self::from_raw_strided), for packed elements that start at the start of `buffer`.
    ///
    /// # Safety
    /// As for `from_raw_strided`.
    ///
    /// # Errors
    ///
    /// If an element lies outside `buffer`, two elements overlap, or packed ones share a byte with a gap.
    pub unsafe fn from_raw_packed(
        dtype: DType,
        buffer: *mut [u8],
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let storage = Storage::onnx(dtype);
        // SAFETY: as the caller promises.
        unsafe {
            Self::at(
                buffer.cast(),
                Layout::in_bytes(storage, buffer.len(), shape, strides, 0)?,
                storage,
                false,
            )
        }
    }

    /// The offset of `layout` counts from `origin`. Unless the view is packed, it may have wrapped below zero.
    ///
    /// # Safety
    /// During `'a` the elements can be written, and nothing else touches them.
    unsafe fn at(origin: *mut u8, layout: Layout, storage: Storage, is_rust_bool: bool) -> Result<Self> {
        let mut view = Self::flat(Output::new(&mut []), storage, is_rust_bool);
        if layout.len() == 0 {
            return Ok(Self { shape: layout.into_shape_and_strides().0, ..view });
        }
        let is_forwards =
            layout.shape().iter().zip(layout.strides()).all(|(&len, &stride)| len == 1 || stride >= 0);
        if storage.is_packed()
            && !(is_forwards && layout.keeps_to_bytes(storage) && storage.is_whole(layout.len()))
        {
            return Err(unusable(
                storage,
                "an output of packed elements must run forwards, and not share a byte",
            ));
        }
        let skipped = if storage.is_packed() {
            storage.bytes(layout.offset())
        } else {
            layout.offset().wrapping_mul(storage.size())
        };
        let first = origin.wrapping_add(skipped);
        let (count, is_contiguous) = (layout.len(), layout.is_contiguous());
        let (shape, strides) = layout.into_shape_and_strides();
        if is_contiguous {
            // SAFETY: the elements lie end to end, and the caller promises the rest.
            let bytes =
                unsafe { slice::from_raw_parts_mut(first.cast::<MaybeUninit<u8>>(), storage.bytes(count)) };
            view.bytes = Output::uninit(bytes);
        } else if overlaps(&by_stride(&shape, &strides))? {
            return Err(unusable(storage, "the strides of an output make its elements overlap"));
        } else {
            view.scattered = Some(Scattered { first, strides, borrow: PhantomData });
        }
        Ok(Self { shape, ..view })
    }

    /// Where the elements lie, unless they are contiguous.
    pub(crate) fn places(&mut self) -> Option<Places<'_>> {
        let Scattered { first, strides, .. } = self.scattered.as_ref()?;
        // SAFETY: these are the view's own elements, and it stays borrowed. `at` has seen to packed ones.
        Some(unsafe { Places::new(*first, self.storage, &self.shape, strides) })
    }

    fn require_numbers(&self) -> Result<()> {
        match self.dtype() {
            DType::String => Err(unusable(self.storage, "an output of strings must be contiguous")),
            _ => Ok(()),
        }
    }
}

/// Whether two elements share a place, given the strides and lengths of the axes from the smallest stride up.
fn overlaps(axes: &[(usize, usize)]) -> Result<bool> {
    // An axis that steps over all that the axes before it span cannot cause an overlap. Nearly every axis does.
    let (mut count, mut span, mut tangled) = (1, 1, &axes[..0]);
    for (index, &(stride, len)) in axes.iter().enumerate() {
        if stride < span {
            tangled = &axes[..=index];
        }
        (count, span) = (count * len, span + (len - 1) * stride);
        if count > span {
            return Ok(true);
        }
    }
    if tangled.is_empty() {
        return Ok(false);
    }
    let (mut places, mut known) = (allocate::repeat(0, tangled.iter().map(|&(_, len)| len).product())?, 1);
    for &(stride, len) in tangled {
        (known..known * len).for_each(|index| places[index] = places[index - known] + stride);
        known *= len;
    }
    places.sort_unstable();
    Ok(places.windows(2).any(|pair| pair[0] == pair[1]))
}

fn unusable(storage: Storage, reason: &'static str) -> Error {
    Error::InvalidLayout { dtype: storage.dtype(), reason }
}
