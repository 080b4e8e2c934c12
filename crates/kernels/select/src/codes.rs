//! Ranges of codes. Every question that a search asks of a value is whether its code lies in one or two of them.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::{Mask, Vector};
use narrowcast_types::DType;

/// The codes from `first` to `last`, as unsigned numbers. They are never all the codes of a lane.
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    pub first: u64,
    pub last: u64,
}

/// The bits of a lane that hold a code of `dtype`.
pub const fn code_bits(dtype: DType) -> u64 {
    u64::MAX >> (64 - dtype.bits())
}

/// [`Codes`] in the signed lanes `T`. Adding `shift` moves the range to the top, where one comparison finds it.
#[derive(Clone, Copy)]
pub struct CodeTest<S: Isa, T: Lane> {
    shift: Vector<S, T>,
    below: Vector<S, T>,
}

impl<S: Isa, T: Lane> CodeTest<S, T> {
    #[inline(always)]
    pub fn new(isa: S, Codes { first, last }: Codes) -> Self {
        let shift = T::MAX.to_bits().wrapping_sub(last);
        let below = first.wrapping_add(shift).wrapping_sub(1);
        Self {
            shift: Vector::splat(isa, T::from_bits(shift)),
            below: Vector::splat(isa, T::from_bits(below)),
        }
    }

    #[inline(always)]
    pub fn holds(self, codes: Vector<S, T>) -> Mask<S, T::Unsigned> {
        (codes + self.shift).gt(self.below)
    }

    /// Whether either range holds each code.
    #[inline(always)]
    pub fn or_holds(self, other: Self, codes: Vector<S, T>) -> Mask<S, T::Unsigned> {
        other.holds(codes).select(T::MAX, codes + self.shift).gt(self.below)
    }
}
