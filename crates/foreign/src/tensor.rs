//! A tensor behind a raw pointer, as C, NumPy and ONNX Runtime describe one.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;

use narrowcast::{ConcatOptions, Context, DType, Error, Result, TensorSpec, TensorView, TensorViewMut};

use crate::{PerAxis, memory};

/// Where a tensor lies in foreign memory. Making one checks the arithmetic, and touches nothing.
#[derive(Debug)]
pub struct RawTensor {
    /// The lowest byte of any element, and the distance from there to just past the highest.
    start: *mut u8,
    len: usize,
    spec: TensorSpec,
    count: usize,
    packed: bool,
    /// Its strides, unless it is contiguous.
    strides: Option<PerAxis<isize>>,
    /// The index of its first element from `start`.
    offset: usize,
}

impl RawTensor {
    /// `first` is the address of the element whose indices are all 0. Strides count elements, and none
    /// means row-major. `packed` matters only for the sub-byte types.
    #[inline(always)]
    pub fn new(
        first: *mut u8,
        dtype: DType,
        packed: bool,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<Self> {
        if dtype == DType::String {
            return Err(Error::UnsupportedDType {
                operation: "a view of bytes",
                dtype,
                expected: "any other type",
            });
        }
        let (spec, packed) = (TensorSpec::new(dtype, shape)?, packed && dtype.is_sub_byte());
        let count = spec.len();
        if count == 0 {
            return Ok(Self {
                start: NonNull::dangling().as_ptr(),
                len: 0,
                spec,
                count,
                packed,
                strides: None,
                offset: 0,
            });
        }
        let size = dtype.bits().div_ceil(8);
        if let Some(strides) = strides.filter(|strides| strides.len() != shape.len()) {
            return Err(Error::LengthMismatch {
                what: "strides",
                expected: shape.len(),
                actual: strides.len(),
            });
        }
        let (len, strides, offset) = match strides.filter(|strides| !is_row_major(shape, strides)) {
            None if packed => (spec.byte_len(), None, 0),
            None => (count * size, None, 0),
            Some(strides) if packed => {
                let (byte_shape, byte_strides) = as_bytes(dtype, shape, strides)?;
                let (_, len) = reach(&byte_shape, &byte_strides, 1)?;
                (len, Some(memory::collect(strides.iter().copied())?), 0)
            }
            Some(strides) => {
                let (offset, len) = reach(shape, strides, size)?;
                (len, Some(memory::collect(strides.iter().copied())?), offset)
            }
        };
        let start = first.wrapping_sub(offset * size);
        if start.is_null() || start > first || start.addr().checked_add(len).is_none() {
            return Err(Error::InvalidLayout { dtype, reason: "it reaches outside the address space" });
        }
        Ok(Self { start, len, spec, count, packed, strides, offset })
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.spec.shape()
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether it is row-major with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.strides.is_none()
    }

    /// The addresses from its lowest byte to its highest.
    #[inline]
    pub fn extent(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.len
    }

    /// Whether its extent shares a byte with `addresses`.
    #[inline]
    pub fn overlaps(&self, addresses: Range<usize>) -> bool {
        let extent = self.extent();
        extent.start.max(addresses.start) < extent.end.min(addresses.end)
    }

    /// The address of the first element of `part`, which is a view cut from this tensor's own.
    pub fn address_of(&self, part: &TensorView<'_>) -> *const u8 {
        let bits = if self.packed { self.dtype().bits() } else { self.dtype().bits().next_multiple_of(8) };
        self.start.wrapping_add((part.offset() as u128 * bits as u128 / 8) as usize)
    }

    /// # Safety
    /// The extent is readable, and nothing writes to the elements during `'a`.
    #[inline]
    pub unsafe fn view<'a>(&self) -> Result<TensorView<'a>> {
        let extent = ptr::slice_from_raw_parts(self.start.cast_const(), self.len);
        // SAFETY: `new` checked the pointer and the length; the caller promises the rest. Only a tensor with no
        // gaps is borrowed whole.
        unsafe {
            match &self.strides {
                None if self.packed => TensorView::from_bytes(self.dtype(), &*extent, self.shape()),
                None => TensorView::from_unpacked_bytes(self.dtype(), &*extent, self.shape()),
                Some(strides) if self.packed => {
                    TensorView::from_raw_packed(self.dtype(), extent, self.shape(), strides)
                }
                Some(strides) => {
                    TensorView::from_raw_strided(self.dtype(), extent, self.shape(), strides, self.offset)
                }
            }
        }
    }

    /// # Safety
    /// Its elements are writable, and nothing else touches them during `'a`.
    #[inline]
    pub(crate) unsafe fn view_mut<'a>(&self) -> Result<TensorViewMut<'a>> {
        let (dtype, shape, extent) =
            (self.dtype(), self.shape(), ptr::slice_from_raw_parts_mut(self.start, self.len));
        // SAFETY: as for `view`.
        unsafe {
            match &self.strides {
                None if self.packed => TensorViewMut::from_bytes(dtype, self.bytes_mut(), shape),
                None => TensorViewMut::from_unpacked_bytes(dtype, self.bytes_mut(), shape),
                Some(strides) if self.packed => TensorViewMut::from_raw_packed(dtype, extent, shape, strides),
                Some(strides) => TensorViewMut::from_raw_strided(dtype, extent, shape, strides, self.offset),
            }
        }
    }

    /// # Safety
    /// As for `view_mut`, and it is contiguous.
    #[inline]
    pub(crate) unsafe fn bytes_mut<'a>(&self) -> &'a mut [MaybeUninit<u8>] {
        // SAFETY: `new` checked the pointer and the length; the caller promises the rest.
        unsafe { slice::from_raw_parts_mut(self.start.cast(), self.len) }
    }

    /// The bytes that its elements would take with no gaps.
    pub(crate) fn dense_len(&self) -> usize {
        if self.packed { self.spec.byte_len() } else { self.count * self.dtype().bits().div_ceil(8) }
    }

    /// A contiguous tensor of the same type and shape at `start`.
    pub(crate) fn dense_at(&self, start: *mut u8) -> Result<Self> {
        Self::new(start, self.dtype(), self.packed, self.shape(), None)
    }

    /// Overwrites its elements, and leaves the gaps between them alone.
    ///
    /// # Safety
    /// Its elements are writable, and nothing else touches them. `dense` came from its `dense_at`, is readable,
    /// and lies apart from it.
    pub(crate) unsafe fn copy_from(&self, dense: &Self) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            if self.is_contiguous() {
                self.start.copy_from_nonoverlapping(dense.start, self.len);
                return Ok(());
            }
            // Joining one part copies any type.
            Context::without_environment().concat_into(
                &[dense.view()?],
                ConcatOptions::new(),
                &mut self.view_mut()?,
            )
        }
    }
}

/// The shape and strides of the bytes of a packed tensor that is not contiguous.
fn as_bytes(dtype: DType, shape: &[usize], strides: &[isize]) -> Result<(PerAxis<usize>, PerAxis<isize>)> {
    let reason = "a packed tensor that is not contiguous needs rows of whole bytes, and strides of whole bytes forwards";
    let bytes = |count: isize| match count % 8 * dtype.bits() as isize % 8 {
        0 if count >= 0 => Ok(count / 8 * dtype.bits() as isize + count % 8 * dtype.bits() as isize / 8),
        _ => Err(Error::InvalidLayout { dtype, reason }),
    };
    // The last axes form one row, as far as their elements lie end to end.
    let first_in_row = (0..shape.len()).find(|&axis| is_row_major(&shape[axis..], &strides[axis..]));
    let (outer, row) = shape.split_at(first_in_row.unwrap_or(shape.len()));
    let steps = outer.iter().zip(strides).map(|(&len, &stride)| if len > 1 { bytes(stride) } else { Ok(0) });
    let row = bytes(row.iter().product::<usize>() as isize)? as usize;
    Ok((memory::collect(outer.iter().copied().chain([row]))?, memory::try_collect(steps.chain([Ok(1)]))?))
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
