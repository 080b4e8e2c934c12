//! The orders of signed floats. The plain x86 maximum loses NaNs and the sign of zero, so each has its own way.

use narrowcast_simd::isa::FloatMaximum::{Emulated, F32AsIntegers, NansApart, Native};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{Float, Lane};
use narrowcast_simd::vector::Vector;

use super::{Accumulators, Constants, Order};

/// A float format whose top magnitudes are NaN, in the signed integer lanes `T`.
#[derive(Clone, Copy)]
pub struct SignMagnitude<T> {
    top: T,
    nan: T,
    /// How many NaN codes each sign has.
    nans: T,
}

impl<T: Lane> Order for SignMagnitude<T> {
    type Key = T;

    #[inline(always)]
    fn new(&Constants { top, nan, .. }: &Constants) -> Self {
        Self { top: T::from_bits(top), nan: T::from_bits(nan), nans: T::from_bits(T::MAX.to_bits() - top) }
    }

    /// Mirrored, the negative NaNs are the lowest integers. Subtracting wraps them round to the top.
    #[inline(always)]
    fn key<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        code.mirror_negatives() - self.nans
    }

    #[inline(always)]
    fn code<S: Isa>(self, key: Vector<S, T>) -> Vector<S, T> {
        (key + self.nans).mirror_negatives()
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        code.without_sign().gt(self.top).select(self.nan, code)
    }

    /// A key shows NaN with one comparison, which does not wait for the code.
    #[inline(always)]
    fn result<S: Isa>(self, key: Vector<S, T>) -> Vector<S, T> {
        key.gt(T::from_bits(self.top.to_bits() - self.nans.to_bits())).select(self.nan, self.code(key))
    }

    /// With no keys. The signed maximum is the answer if it is positive, and so below any code that has a sign. Otherwise the
    /// unsigned minimum is. The unsigned maximum shows a negative NaN.
    #[inline(always)]
    fn result_of<S: Isa, const N: usize>(self, codes: [Vector<S, T>; N]) -> Vector<S, T> {
        let (mut highest, [mut nearest, mut farthest]) = (codes[0], [codes[0].unsigned(); 2]);
        for &code in &codes[1..] {
            highest = highest.max(code);
            (nearest, farthest) = (nearest.min(code.unsigned()), farthest.max(code.unsigned()));
        }
        let number = highest.unsigned().min((nearest.cast::<T>() | T::MIN).unsigned());
        highest.max(farthest.without_sign().cast()).gt(self.top).select(self.nan, number.cast::<T>())
    }

    /// The maximum is always one of two codes, which take three instructions to track and not five.
    /// The signed maximum is the answer if there is a positive NaN, or no NaN and anything positive.
    /// Otherwise it is the unsigned minimum, once the negative NaNs are wrapped round to the bottom.
    #[inline(always)]
    fn accumulate<S: Isa>(self, code: Vector<S, T>) -> Accumulators<S, T> {
        [code, code + self.nans, code]
    }

    #[inline(always)]
    fn merge<S: Isa>(a: Accumulators<S, T>, b: Accumulators<S, T>) -> Accumulators<S, T> {
        [a[0].max(b[0]), a[1].unsigned().min(b[1].unsigned()).cast(), a[2]]
    }

    #[inline(always)]
    fn condensed<S: Isa>() -> usize {
        2
    }

    #[inline(always)]
    fn finish<S: Isa>(self, [highest, lowest, _]: Accumulators<S, T>) -> Vector<S, T> {
        // The key of a negative code. From a positive one it is rubbish, but not above `top`, where the negative NaNs go.
        let of_lowest = Vector::splat(lowest.isa, T::MAX) - lowest;
        let signs = highest | of_lowest.gt(self.top).keep(T::MIN);
        signs.lt(T::from_bits(0)).select(of_lowest, highest - self.nans)
    }
}

/// f32 or f64 in their own lanes `T`. Long loops go the instruction set's [way](Isa::FLOAT_MAXIMUM), which puts off most of what an
/// exact maximum takes.
#[derive(Clone, Copy)]
pub struct FloatLanes<T> {
    nan: T,
}

impl<T: Float> Order for FloatLanes<T> {
    type Key = T;

    #[inline(always)]
    fn new(constants: &Constants) -> Self {
        Self { nan: T::from_bits(constants.nan) }
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        code.eq(code).select(code, self.nan)
    }

    #[inline(always)]
    fn max<S: Isa>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
        Vector::new(a.isa, a.isa.maximum::<T>(a.reg, b.reg))
    }

    #[inline(always)]
    fn merge<S: Isa>(a: Accumulators<S, T>, b: Accumulators<S, T>) -> Accumulators<S, T> {
        let isa = a[0].isa;
        match S::FLOAT_MAXIMUM {
            Native => [Self::max(a[0], b[0]); 3],
            NansApart => {
                let largest = isa.maximum_of_numbers::<T>(a[0].reg, b[0].reg);
                [Vector::new(isa, largest), Vector::new(isa, isa.take_nans::<T>(a[1].reg, b[1].reg)), a[2]]
            }
            // Beside the plain maximum, it tracks whether every sign is set, and whether there is a NaN.
            Emulated | F32AsIntegers => {
                [a[0].max(b[0]), a[1] & b[1], Vector::new(isa, isa.either_nan::<T>(a[2].reg, b[2].reg))]
            }
        }
    }

    #[inline(always)]
    fn condense<S: Isa>(all @ [largest, nans, _]: Accumulators<S, T>) -> Accumulators<S, T> {
        match S::FLOAT_MAXIMUM {
            NansApart => [Vector::new(largest.isa, largest.isa.take_nans::<T>(largest.reg, nans.reg)); 3],
            _ => all,
        }
    }

    #[inline(always)]
    fn condensed<S: Isa>() -> usize {
        if matches!(S::FLOAT_MAXIMUM, Native | NansApart) { 1 } else { 3 }
    }

    #[inline(always)]
    fn finish<S: Isa>(self, all @ [largest, signs, nan]: Accumulators<S, T>) -> Vector<S, T> {
        match S::FLOAT_MAXIMUM {
            Native | NansApart => Self::condense(all)[0],
            // The result is negative only if everything is.
            Emulated | F32AsIntegers => {
                nan.eq(nan).select(largest & (signs | T::from_bits(T::Signed::MAX.to_bits())), nan)
            }
        }
    }
}

/// The order `O` of codes whose sign may first be flipped. The minimum is the maximum of the negatives.
#[derive(Clone, Copy)]
pub struct Flipped<O: Order> {
    order: O,
    flip: O::Key,
}

impl<O: Order> Order for Flipped<O> {
    type Key = O::Key;

    #[inline(always)]
    fn new(constants: &Constants) -> Self {
        Self { order: O::new(constants), flip: Lane::from_bits(constants.flip) }
    }

    #[inline(always)]
    fn key<S: Isa>(self, code: Vector<S, O::Key>) -> Vector<S, O::Key> {
        self.order.key(code ^ self.flip)
    }

    #[inline(always)]
    fn code<S: Isa>(self, key: Vector<S, O::Key>) -> Vector<S, O::Key> {
        self.order.code(key) ^ self.flip
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, O::Key>) -> Vector<S, O::Key> {
        self.order.with_plain_nan(code)
    }

    #[inline(always)]
    fn max<S: Isa>(a: Vector<S, O::Key>, b: Vector<S, O::Key>) -> Vector<S, O::Key> {
        O::max(a, b)
    }

    #[inline(always)]
    fn accumulate<S: Isa>(self, code: Vector<S, O::Key>) -> Accumulators<S, O::Key> {
        self.order.accumulate(code ^ self.flip)
    }

    #[inline(always)]
    fn merge<S: Isa>(a: Accumulators<S, O::Key>, b: Accumulators<S, O::Key>) -> Accumulators<S, O::Key> {
        O::merge(a, b)
    }

    #[inline(always)]
    fn condense<S: Isa>(accumulators: Accumulators<S, O::Key>) -> Accumulators<S, O::Key> {
        O::condense(accumulators)
    }

    #[inline(always)]
    fn condensed<S: Isa>() -> usize {
        O::condensed::<S>()
    }

    #[inline(always)]
    fn finish<S: Isa>(self, accumulators: Accumulators<S, O::Key>) -> Vector<S, O::Key> {
        self.order.finish(accumulators)
    }
}
