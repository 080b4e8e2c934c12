//! Tensors behind raw pointers, as C, NumPy and DLPack describe them. **Internal** to the fronts.

#![expect(unsafe_code, reason = "foreign memory")]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use narrowcast::{DType, Error, Result, TensorSpec, TensorView, TensorViewMut};

/// Something for each axis, with no allocation at ordinary ranks.
pub type PerAxis<T> = smallvec::SmallVec<[T; 8]>;

/// Where a tensor lies in foreign memory. Making one checks the arithmetic, and touches nothing.
#[derive(Clone, Debug)]
pub struct RawTensor {
    /// The lowest byte of any element, and the distance from there to just past the highest.
    start: *mut u8,
    len: usize,
    spec: TensorSpec,
    packed: bool,
    /// Unless it is contiguous: its strides, and the index of its first element from `start`.
    /// Boxed, because moving this struct is much of what a small call costs.
    strided: Option<Box<(PerAxis<isize>, usize)>>,
}

impl RawTensor {
    /// `first` is the address of the element whose indices are all 0. Strides count elements, and none
    /// means row-major. `packed` matters only for the sub-byte types.
    #[inline]
    pub fn new(
        first: *mut u8,
        dtype: DType,
        packed: bool,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<Self> {
        let (spec, packed) = (TensorSpec::new(dtype, shape)?, packed && dtype.is_sub_byte());
        if spec.is_empty() {
            return Ok(Self { start: NonNull::dangling().as_ptr(), len: 0, spec, packed, strided: None });
        }
        let size = dtype.bits().div_ceil(8);
        let (len, strided) = match strides.filter(|strides| !is_row_major(shape, strides)) {
            None if packed => (spec.byte_len(), None),
            None => (spec.len() * size, None),
            Some(_) if packed => {
                return Err(Error::InvalidLayout { dtype, reason: "a packed tensor is always contiguous" });
            }
            Some(strides) => {
                let (offset, len) = reach(shape, strides, size)?;
                (len, Some(Box::new((strides.into(), offset))))
            }
        };
        let start = first.wrapping_sub(strided.as_deref().map_or(0, |(_, offset)| offset * size));
        if start.is_null() || start > first || start.addr().checked_add(len).is_none() {
            return Err(Error::InvalidLayout { dtype, reason: "it reaches outside the address space" });
        }
        Ok(Self { start, len, spec, packed, strided })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.spec.shape()
    }

    /// Whether it is row-major with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.strided.is_none()
    }

    /// The addresses from its lowest byte to its highest.
    pub fn extent(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.len
    }

    /// Whether the two extents share a byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (a, b) = (self.extent(), other.extent());
        a.start.max(b.start) < a.end.min(b.end)
    }

    /// The address of the first element of `part`, which is a view cut from this tensor's own.
    pub fn address_of(&self, part: &TensorView<'_>) -> *const u8 {
        self.start.wrapping_add(part.offset() * (self.dtype().bits() / 8))
    }

    /// # Safety
    /// The extent is readable, and nothing writes to the elements during `'a`.
    #[inline]
    pub unsafe fn view<'a>(&self) -> Result<TensorView<'a>> {
        // SAFETY: `new` checked the pointer and the length; the caller promises the rest.
        let bytes = unsafe { slice::from_raw_parts(self.start, self.len) };
        match self.strided.as_deref() {
            None if self.packed => TensorView::from_bytes(self.dtype(), bytes, self.shape()),
            None => TensorView::from_unpacked_bytes(self.dtype(), bytes, self.shape()),
            Some((strides, offset)) => {
                let elements = self.len / self.dtype().bits().div_ceil(8);
                TensorView::from_unpacked_bytes(self.dtype(), bytes, &[elements])?.as_strided(
                    self.shape(),
                    strides,
                    *offset,
                )
            }
        }
    }

    /// # Safety
    /// The extent is writable, and nothing else touches it during `'a`.
    #[inline]
    pub unsafe fn view_mut<'a>(&self) -> Result<TensorViewMut<'a>> {
        if !self.is_contiguous() {
            return Err(Error::InvalidLayout { dtype: self.dtype(), reason: "an output must be contiguous" });
        }
        // SAFETY: `new` checked the pointer and the length; the caller promises the rest.
        let bytes = unsafe { slice::from_raw_parts_mut(self.start.cast::<MaybeUninit<u8>>(), self.len) };
        if self.packed {
            TensorViewMut::from_bytes(self.dtype(), bytes, self.shape())
        } else {
            TensorViewMut::from_unpacked_bytes(self.dtype(), bytes, self.shape())
        }
    }
}

/// The elements below the first one, and the bytes from the lowest to just past the highest.
fn reach(shape: &[usize], strides: &[isize], size: usize) -> Result<(usize, usize)> {
    // The shape has passed, so these sums fit 128 bits whatever the strides are.
    let reaches = shape.iter().zip(strides).map(|(&len, &stride)| (len as i128 - 1) * stride as i128);
    let below: i128 = reaches.clone().map(|reach| -reach.min(0)).sum();
    let elements = isize::try_from(reaches.map(i128::abs).sum::<i128>() + 1).ok();
    match elements.and_then(|elements| elements.checked_mul(size as isize)) {
        Some(len) => Ok((below as usize, len as usize)),
        None => Err(Error::SizeOverflow { shape: shape.into() }),
    }
}

fn is_row_major(shape: &[usize], strides: &[isize]) -> bool {
    let step = |inner: isize, (&len, &stride): (&usize, &isize)| {
        (len == 1 || stride == inner).then(|| inner * len as isize)
    };
    shape.iter().zip(strides).rev().try_fold(1, step).is_some()
}

/// The places in `tensors` of two that overlap, if any do.
pub fn find_overlap<'a>(tensors: impl Iterator<Item = &'a RawTensor>) -> Option<[usize; 2]> {
    let mut extents: PerAxis<_> =
        tensors.map(RawTensor::extent).enumerate().filter(|(_, extent)| !extent.is_empty()).collect();
    extents.sort_unstable_by_key(|(_, extent)| extent.start);
    extents.windows(2).find(|pair| pair[0].1.end > pair[1].1.start).map(|pair| [pair[0].0, pair[1].0])
}
