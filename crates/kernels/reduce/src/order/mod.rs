//! How codes are ranked. Floats stay at their own width, and mostly rank as integers.
//!
//! An order holds its constants in registers, so that types and operators which differ only in those share a loop.

mod float;
mod integer;

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

pub use self::float::{Flipped, FloatLanes, SignMagnitude};
pub use self::integer::{Masked, Piece, TwoPieces, Unmasked};

/// What tells the users of one order apart. Each order reads the fields that it needs, and their low bits.
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    /// The bits of a code that count.
    pub keep: u64,
    /// The bits of a code that are inverted before it is ranked.
    pub flip: u64,
    /// The largest magnitude that is a number; or for [`TwoPieces`], the last code of the low piece.
    pub top: u64,
    /// The result that stands for every magnitude above `top`.
    pub nan: u64,
    /// See [`TwoPieces`].
    pub pieces: [Piece; 2],
}

impl Constants {
    /// Every code is a number, and ranks as it is.
    pub const NONE: Self =
        Self { keep: u64::MAX, flip: 0, top: u64::MAX, nan: 0, pieces: [Piece { xor: 0, add: 0 }; 2] };
}

/// What a long loop keeps for each lane. Most orders use only the first one or two.
pub type Accumulators<S, T> = [Vector<S, T>; 3];

/// A total order on codes with NaN at the top, by way of keys that [`Order::max`] compares.
///
/// No key is below `Key::MIN`.
pub trait Order: Copy {
    type Key: Lane;

    fn new(constants: &Constants) -> Self;

    #[inline(always)]
    fn key<S: Isa>(self, code: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        code
    }

    /// The inverse of `key`.
    #[inline(always)]
    fn code<S: Isa>(self, key: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        key
    }

    /// Replaces every NaN by the one that results carry.
    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        code
    }

    /// The result that a key stands for.
    #[inline(always)]
    fn result<S: Isa>(self, key: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        self.with_plain_nan(self.code(key))
    }

    /// The result of a few registers of codes, lane by lane.
    #[inline(always)]
    fn result_of<S: Isa, const N: usize>(self, codes: [Vector<S, Self::Key>; N]) -> Vector<S, Self::Key> {
        let mut keys = self.key(codes[0]);
        for &code in &codes[1..] {
            keys = Self::max(keys, self.key(code));
        }
        self.result(keys)
    }

    #[inline(always)]
    fn max<S: Isa>(a: Vector<S, Self::Key>, b: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        a.max(b)
    }

    /// `accumulate`, `merge` and `finish` give the same as `key` and `max`, for less work per element.
    #[inline(always)]
    fn accumulate<S: Isa>(self, code: Vector<S, Self::Key>) -> Accumulators<S, Self::Key> {
        [self.key(code); 3]
    }

    #[inline(always)]
    fn merge<S: Isa>(
        a: Accumulators<S, Self::Key>,
        b: Accumulators<S, Self::Key>,
    ) -> Accumulators<S, Self::Key> {
        [Self::max(a[0], b[0]); 3]
    }

    /// Prepares them for being stored. The last that counts then stands for all after it.
    #[inline(always)]
    fn condense<S: Isa>(accumulators: Accumulators<S, Self::Key>) -> Accumulators<S, Self::Key> {
        accumulators
    }

    /// How many of them count after that.
    #[inline(always)]
    fn condensed<S: Isa>() -> usize {
        1
    }

    /// The key of the maximum.
    #[inline(always)]
    fn finish<S: Isa>(self, accumulators: Accumulators<S, Self::Key>) -> Vector<S, Self::Key> {
        accumulators[0]
    }
}
