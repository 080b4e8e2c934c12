//! The orders whose key is an integer, with nothing else to track.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

use super::{Constants, Order};

/// Codes under two masks, in the signed lanes `T`: integers and bools in both directions, and the magnitudes
/// of floats. On AVX-512 both masks together take one instruction.
#[derive(Clone, Copy)]
pub struct Masked<T: Lane> {
    keep: T,
    flip: T,
    top: T::Unsigned,
    nan: T,
}

impl<T: Lane> Order for Masked<T> {
    type Key = T;

    #[inline(always)]
    fn new(&Constants { keep, flip, top, nan, .. }: &Constants) -> Self {
        Self {
            keep: T::from_bits(keep),
            flip: T::from_bits(flip),
            top: Lane::from_bits(top),
            nan: T::from_bits(nan),
        }
    }

    #[inline(always)]
    fn key<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        (code & self.keep) ^ self.flip
    }

    #[inline(always)]
    fn code<S: Isa>(self, key: Vector<S, T>) -> Vector<S, T> {
        key ^ self.flip
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        code.unsigned().gt(self.top).select(self.nan, code)
    }
}

/// Codes that rank as the lanes `T` do, signed or unsigned. It saves the masks of [`Masked`].
#[derive(Clone, Copy)]
pub struct Unmasked<T: Lane>(Masked<T>);

impl<T: Lane> Order for Unmasked<T> {
    type Key = T;

    #[inline(always)]
    fn new(constants: &Constants) -> Self {
        Self(Masked::new(constants))
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        self.0.with_plain_nan(code)
    }
}

/// The key `(code ^ xor) + add`, which can reverse a range of codes and move it anywhere.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub xor: u8,
    pub add: u8,
}

impl Piece {
    #[inline(always)]
    fn key<S: Isa>(self, code: Vector<S, u8>) -> Vector<S, u8> {
        (code ^ self.xor) + self.add
    }

    #[inline(always)]
    fn code<S: Isa>(self, key: Vector<S, u8>) -> Vector<S, u8> {
        (key - self.add) ^ self.xor
    }
}

/// Bytes under one [`Piece`] up to some code, and another above that. It serves the floats with a single NaN or none.
#[derive(Clone, Copy)]
pub struct TwoPieces {
    keep: u8,
    last_low: u8,
    pieces: [Piece; 2],
}

impl Order for TwoPieces {
    type Key = i8;

    #[inline(always)]
    fn new(&Constants { keep, top, pieces, .. }: &Constants) -> Self {
        Self { keep: keep as u8, last_low: top as u8, pieces }
    }

    #[inline(always)]
    fn key<S: Isa>(self, code: Vector<S, i8>) -> Vector<S, i8> {
        let ([low, high], code) = (self.pieces, code.unsigned() & self.keep);
        code.gt(self.last_low).select(high.key(code), low.key(code)).signed()
    }

    /// Where both pieces have a code for the key, as for magnitudes, the low one is the result.
    #[inline(always)]
    fn code<S: Isa>(self, key: Vector<S, i8>) -> Vector<S, i8> {
        let ([low, high], key) = (self.pieces, key.unsigned());
        low.code(key).gt(self.last_low).select(high.code(key), low.code(key)).signed()
    }
}
