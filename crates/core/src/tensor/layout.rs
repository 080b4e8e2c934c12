//! Shapes and strides, and the checks that make arithmetic on them safe everywhere else.

use alloc::format;
use core::convert::identity;
use core::ops::Range;

use narrowcast_types::{Storage, seldom};
use smallvec::SmallVec;

use crate::{DType, Error, MAX_RANK, Result, allocate};

/// Something for each axis. Ordinary ranks need no allocation.
pub type PerAxis<T> = SmallVec<[T; 8]>;

/// The error of a check that every call makes, and that [`seldom`] fails.
#[inline(always)]
pub fn refuse<T>(error: Error) -> Result<T> {
    seldom();
    Err(error)
}

/// A copy of something for each axis.
#[inline(always)]
pub fn per_axis<T: Copy + Default>(items: &[T]) -> Result<PerAxis<T>> {
    allocate::small_copy(items)
}

/// The number of elements. If this succeeds, every product of some of the lengths fits an `isize`.
#[inline(always)]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    let (mut count, mut bound) = (1usize, 1usize);
    for &len in shape {
        (count, bound) = (count.wrapping_mul(len), bound.saturating_mul(len.max(1)));
    }
    if shape.len() <= MAX_RANK && bound <= isize::MAX as usize { Ok(count) } else { Err(too_large(shape)) }
}

#[cold]
fn too_large(shape: &[usize]) -> Error {
    match shape.len() {
        rank if rank > MAX_RANK => Error::RankTooLarge { rank, limit: MAX_RANK },
        _ => Error::SizeOverflow { shape: shape.into() },
    }
}

/// Bytes in a contiguous tensor.
#[inline]
pub fn byte_len(storage: Storage, shape: &[usize]) -> Result<usize> {
    let stored_as = if storage.size() == 1 { DType::U8 } else { storage.dtype() };
    match stored_as.byte_len(element_count(shape)?) {
        Some(bytes) => Ok(bytes),
        None if stored_as == DType::String => Err(Error::UnsupportedDType {
            operation: "a view of bytes",
            dtype: stored_as,
            expected: "any other type",
        }),
        None => Err(too_large(shape)),
    }
}

/// Checks that a contiguous tensor takes exactly so many `bytes`.
#[inline(always)]
pub fn check_bytes(storage: Storage, shape: &[usize], bytes: usize) -> Result<()> {
    #[cold]
    fn explain(storage: Storage, shape: &[usize], actual: usize) -> Error {
        let mismatch = |expected| Error::LengthMismatch { what: "bytes", expected, actual };
        byte_len(storage, shape).map_or_else(identity, mismatch)
    }
    let fits = storage.holds(element_count(shape)?, bytes) && storage.dtype() != DType::String;
    if fits { Ok(()) } else { Err(explain(storage, shape, bytes)) }
}

#[inline]
pub fn check_len(what: &'static str, expected: usize, actual: usize) -> Result<()> {
    if expected == actual { Ok(()) } else { refuse(Error::LengthMismatch { what, expected, actual }) }
}

#[inline]
pub fn check_dtype(argument: &'static str, expected: DType, actual: DType) -> Result<()> {
    if expected == actual {
        Ok(())
    } else {
        refuse(Error::ArgumentDTypeMismatch { argument, expected, actual })
    }
}

/// ONNX's axis number as an index.
#[inline]
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    match usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }) {
        Ok(index) if index < rank => Ok(index),
        _ => refuse(Error::AxisOutOfRange { axis, rank }),
    }
}

/// How many axes lie outside a run of elements that lie end to end, and how long such a run is.
#[inline]
pub fn runs(shape: &[usize], strides: &[isize]) -> (usize, usize) {
    let (mut outer, mut run) = (shape.len(), 1);
    for (&len, &stride) in shape.iter().zip(strides).rev() {
        if len != 1 && stride != run as isize {
            break;
        }
        (outer, run) = (outer - 1, run * len);
    }
    (outer, run)
}

/// The axes of a tensor that are longer than 1, as the size of their stride and their length, from the smallest up.
pub fn by_stride(shape: &[usize], strides: &[isize]) -> SmallVec<[(usize, usize); MAX_RANK]> {
    let axes = strides.iter().zip(shape).map(|(stride, &len)| (stride.unsigned_abs(), len));
    let mut axes: SmallVec<_> = axes.filter(|&(_, len)| len > 1).collect();
    axes.sort_unstable();
    axes
}

/// Checks that `range` lies on `axis`, and returns that counted from the front.
pub fn resolve_range(shape: &[usize], axis: i64, range: &Range<usize>) -> Result<usize> {
    let axis = resolve_axis(axis, shape.len())?;
    if range.start > range.end || range.end > shape[axis] {
        return Err(Error::InvalidSetting {
            name: "the range",
            value: format!("{range:?} on an axis of length {}", shape[axis]),
            expected: "one that does not end before it starts, or after the axis",
        });
    }
    Ok(axis)
}

/// Where a tensor's elements lie in a buffer, counted in elements. Its shape has passed `element_count`.
#[derive(Clone, Debug)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: usize,
    /// These two follow from the others. A call asks for them so often that working them out would be much of its cost.
    len: usize,
    is_contiguous: bool,
}

impl Layout {
    /// In line, the rank is often a constant, and the value is built where it stays.
    #[inline(always)]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let (mut strides, mut len, mut stride) = (per_axis(&[1; MAX_RANK][..shape.len()])?, 1, 1);
        for (own, &axis_len) in strides.iter_mut().zip(shape).rev() {
            (*own, len, stride) = (stride, len * axis_len, stride * axis_len.max(1) as isize);
        }
        Ok(Self { shape: per_axis(shape)?, strides, offset: 0, len, is_contiguous: true })
    }

    /// A single axis.
    #[inline]
    pub fn flat(len: usize) -> Self {
        let (shape, strides) = (PerAxis::from_slice(&[len]), PerAxis::from_slice(&[1]));
        Self { shape, strides, offset: 0, len, is_contiguous: true }
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { shape: per_axis(&self.shape)?, strides: per_axis(&self.strides)?, ..*self })
    }

    /// Checks that every element lies in a buffer of `len`.
    pub fn strided(shape: &[usize], strides: &[isize], offset: usize, len: usize) -> Result<Self> {
        let count = element_count(shape)?;
        check_len("strides", shape.len(), strides.len())?;
        let is_contiguous = count == 0 || runs(shape, strides).0 == 0;
        let layout =
            Self { shape: per_axis(shape)?, strides: per_axis(strides)?, offset, len: count, is_contiguous };
        if count == 0 {
            return Ok(Self { offset: 0, ..layout });
        }
        // The lengths less one sum to under 2^63, so with 63-bit strides these sums fit.
        let reaches = shape.iter().zip(strides).map(|(&len, &stride)| (len as i128 - 1) * stride as i128);
        let (below, above) =
            reaches.fold((0, 0), |(below, above), reach| (below + reach.min(0), above + reach.max(0)));
        if offset as i128 + below < 0 || offset as i128 + above >= len as i128 {
            return Err(Error::OutOfBounds { shape: shape.into(), strides: strides.into(), offset, len });
        }
        Ok(layout)
    }

    /// Like `strided`, in so many `bytes` of `storage`.
    pub fn in_bytes(
        storage: Storage,
        bytes: usize,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        byte_len(storage, &[])?;
        let room = usize::try_from(8 * bytes as u128 / storage.bits() as u128).unwrap_or(usize::MAX);
        Self::strided(shape, strides, offset, room)
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub fn into_shape_and_strides(self) -> (PerAxis<usize>, PerAxis<isize>) {
        (self.shape, self.strides)
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the elements lie end to end in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_contiguous
    }

    /// Whether each run starts on a byte of `storage`, and ends on one unless it is the only run.
    pub fn keeps_to_bytes(&self, storage: Storage) -> bool {
        let (outer, run) = runs(&self.shape, &self.strides);
        let mut steps = self.shape[..outer].iter().zip(&self.strides).filter(|&(&len, _)| len > 1);
        storage.is_whole(self.offset)
            && (outer == 0 || storage.is_whole(run))
            && steps.all(|(_, stride)| storage.is_whole(stride.unsigned_abs()))
    }

    /// Whether the elements of a tensor that is not empty leave no gap in a buffer of `len`.
    pub fn covers(&self, len: usize) -> bool {
        // From the smallest stride up, each axis repeats a solid stretch, and must not step past its end.
        let extend = |solid: usize, (stride, len)| (stride <= solid).then(|| solid + (len - 1) * stride);
        by_stride(&self.shape, &self.strides).into_iter().try_fold(1, extend) == Some(len)
    }

    /// A copy whose shape and strides `change` has changed. The caller sees to it that the elements lie in the buffer.
    pub fn changed(&self, change: impl FnOnce(&mut PerAxis<usize>, &mut PerAxis<isize>)) -> Result<Self> {
        let mut layout = self.try_clone()?;
        change(&mut layout.shape, &mut layout.strides);
        layout.len = layout.shape.iter().product();
        layout.is_contiguous = layout.len == 0 || runs(&layout.shape, &layout.strides).0 == 0;
        Ok(layout)
    }

    /// Only the indices `range` along `axis`. With `drops_axis` that is a single one, and the axis goes.
    pub fn narrowed(&self, axis: usize, range: Range<usize>, drops_axis: bool) -> Result<Self> {
        assert!(range.start <= range.end && range.end <= self.shape[axis]);
        let mut layout = self.changed(|shape, strides| {
            shape[axis] = range.len();
            if drops_axis {
                assert_eq!(shape.remove(axis), 1);
                strides.remove(axis);
            }
        })?;
        // An empty tensor's strides are unchecked, and its offset must stay in the buffer.
        if layout.len > 0 {
            layout.offset = self.offset.wrapping_add_signed(range.start as isize * self.strides[axis]);
        }
        Ok(layout)
    }

    /// The layout whose axis `i` is this one's `axes[i]`. They name each axis once.
    pub fn permuted(&self, axes: &[usize]) -> Result<Self> {
        let layout = self.changed(|shape, strides| {
            for (place, &axis) in axes.iter().enumerate() {
                (shape[place], strides[place]) = (self.shape[axis], self.strides[axis]);
            }
        })?;
        Ok(Self { offset: if self.len == 0 { 0 } else { self.offset }, ..layout })
    }

    /// The buffer index of the element with this row-major index.
    /// With a `part`, the index counts only the elements at those indices along that axis.
    pub fn position(&self, mut index: usize, part: Option<&(usize, Range<usize>)>) -> usize {
        let mut position = self.offset;
        for (axis, (&len, &stride)) in self.shape.iter().zip(&self.strides).enumerate().rev() {
            let indices = part.filter(|part| part.0 == axis).map_or(0..len, |part| part.1.clone());
            let (first, len) = (indices.start, indices.len());
            position = position.wrapping_add_signed((first + index % len) as isize * stride);
            index /= len;
        }
        position
    }
}
