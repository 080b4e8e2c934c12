//! Shapes and strides, and the checks that make arithmetic on them safe everywhere else.

use alloc::format;
use core::ops::Range;

use narrowcast_types::Storage;
use smallvec::SmallVec;

use crate::{DType, Error, MAX_RANK, Result, allocate};

/// Something for each axis. Ordinary ranks need no allocation.
pub type PerAxis<T> = SmallVec<[T; 8]>;

/// A copy of something for each axis.
#[inline]
pub fn per_axis<T: Copy + Default>(items: &[T]) -> Result<PerAxis<T>> {
    allocate::small_copy(items)
}

/// The number of elements. If this succeeds, every product of some of the lengths fits an `isize`.
#[inline]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(Error::RankTooLarge { rank: shape.len(), limit: MAX_RANK });
    }
    match shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len.max(1))) {
        Some(product) if product <= isize::MAX as usize => Ok(if shape.contains(&0) { 0 } else { product }),
        _ => Err(Error::SizeOverflow { shape: shape.into() }),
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
        None => Err(Error::SizeOverflow { shape: shape.into() }),
    }
}

#[inline]
pub fn check_len(what: &'static str, expected: usize, actual: usize) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(Error::LengthMismatch { what, expected, actual }) }
}

#[inline]
pub fn check_dtype(argument: &'static str, expected: DType, actual: DType) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(Error::ArgumentDTypeMismatch { argument, expected, actual }) }
}

/// ONNX's axis number as an index.
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let from_front = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(from_front).ok().filter(|&index| index < rank).ok_or(Error::AxisOutOfRange { axis, rank })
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
    pub shape: PerAxis<usize>,
    pub strides: PerAxis<isize>,
    pub offset: usize,
}

impl Layout {
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let mut strides = per_axis(&[1; MAX_RANK][..shape.len()])?;
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Ok(Self { shape: per_axis(shape)?, strides, offset: 0 })
    }

    /// A single axis.
    #[inline]
    pub fn flat(len: usize) -> Self {
        Self { shape: PerAxis::from_slice(&[len]), strides: PerAxis::from_slice(&[1]), offset: 0 }
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { shape: per_axis(&self.shape)?, strides: per_axis(&self.strides)?, offset: self.offset })
    }

    /// Checks that every element lies in a buffer of `len`.
    pub fn strided(shape: &[usize], strides: &[isize], offset: usize, len: usize) -> Result<Self> {
        let count = element_count(shape)?;
        check_len("strides", shape.len(), strides.len())?;
        let layout = Self { shape: per_axis(shape)?, strides: per_axis(strides)?, offset };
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
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the elements lie end to end in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.runs().0 == 0 || self.len() == 0
    }

    #[inline]
    pub fn runs(&self) -> (usize, usize) {
        runs(&self.shape, &self.strides)
    }

    /// Whether each run starts on a byte of `storage`, and ends on one unless it is the only run.
    pub fn keeps_to_bytes(&self, storage: Storage) -> bool {
        let (outer, run) = self.runs();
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

    /// Keeps only the indices `range` along `axis`.
    pub fn narrow(&mut self, axis: usize, range: Range<usize>) {
        assert!(range.start <= range.end && range.end <= self.shape[axis]);
        self.shape[axis] = range.len();
        // An empty tensor's strides are unchecked, and its offset must stay in the buffer.
        if self.len() > 0 {
            self.offset = self.offset.wrapping_add_signed(range.start as isize * self.strides[axis]);
        }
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
