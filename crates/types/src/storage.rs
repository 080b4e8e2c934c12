//! How a run of elements lies in bytes.

use crate::DType;

/// An element type, and whether its elements share bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage {
    dtype: DType,
    bits: u8,
}

impl Storage {
    /// Bools, eight to a byte.
    pub const BIT_MASK: Self = Self { dtype: DType::Bool, bits: 1 };

    /// ONNX's layout: sub-byte elements form one bit stream, lowest bits first.
    #[inline]
    pub const fn onnx(dtype: DType) -> Self {
        Self { dtype, bits: dtype.bits() as u8 }
    }

    /// NumPy's layout: a sub-byte element has the low bits of a byte of its own.
    #[inline]
    pub const fn unpacked(dtype: DType) -> Self {
        Self { dtype, bits: dtype.bits().next_multiple_of(8) as u8 }
    }

    /// The element type.
    #[inline]
    pub const fn dtype(self) -> DType {
        self.dtype
    }

    /// Bits from one element to the next.
    #[inline]
    pub const fn bits(self) -> usize {
        self.bits as usize
    }

    /// Bytes in an element that is not packed.
    #[inline]
    pub const fn size(self) -> usize {
        self.bits() / 8
    }

    /// Whether elements share bytes.
    #[inline]
    pub const fn is_packed(self) -> bool {
        matches!(self.bits, 1..8)
    }

    /// Bytes that `count` elements take. The result must fit a `usize`; the bit count need not.
    #[inline]
    pub const fn bytes(self, count: usize) -> usize {
        count / 8 * self.bits() + (count % 8 * self.bits()).div_ceil(8)
    }

    /// Whether `count` elements end on a byte.
    #[inline]
    pub const fn is_whole(self, count: usize) -> bool {
        (count % 8 * self.bits()).is_multiple_of(8)
    }

    /// Whether `count` elements take exactly `bytes`.
    #[inline]
    pub const fn holds(self, count: usize, bytes: usize) -> bool {
        (count as u128 * self.bits as u128).div_ceil(8) == bytes as u128
    }
}
