//! The orders of signed floats. The plain x86 maximum loses NaNs and the sign of zero, so each has its own way.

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
    const ACCUMULATORS: usize = 2;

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
    fn finish<S: Isa>(self, [highest, lowest, _]: Accumulators<S, T>) -> Vector<S, T> {
        // The key of a negative code. From a positive one it is rubbish, but not above `top`, where the negative NaNs go.
        let of_lowest = Vector::splat(lowest.isa, T::MAX) - lowest;
        let signs = highest | of_lowest.gt(self.top).keep(T::MIN);
        signs.lt(T::from_bits(0)).select(of_lowest, highest - self.nans)
    }
}

/// f32 or f64 in their own lanes `T`, by [`Isa::maximum`]. It holds the NaN that results carry.
#[derive(Clone, Copy)]
pub struct NativeFloat<T>(T);

impl<T: Float> Order for NativeFloat<T> {
    type Key = T;

    #[inline(always)]
    fn new(constants: &Constants) -> Self {
        Self(T::from_bits(constants.nan))
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        code.eq(code).select(code, self.0)
    }

    #[inline(always)]
    fn max<S: Isa>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
        Vector::new(a.isa, a.isa.maximum::<T>(a.reg, b.reg))
    }
}

/// Like [`NativeFloat`], where that maximum needs a mask for the NaNs. Long loops gather those beside it, with none.
#[derive(Clone, Copy)]
pub struct NansApart<T>(NativeFloat<T>);

impl<T: Float> Order for NansApart<T> {
    type Key = T;

    #[inline(always)]
    fn new(constants: &Constants) -> Self {
        Self(NativeFloat::new(constants))
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        self.0.with_plain_nan(code)
    }

    #[inline(always)]
    fn max<S: Isa>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
        NativeFloat::max(a, b)
    }

    #[inline(always)]
    fn merge<S: Isa>(a: Accumulators<S, T>, b: Accumulators<S, T>) -> Accumulators<S, T> {
        let isa = a[0].isa;
        let largest = isa.maximum_of_numbers::<T>(a[0].reg, b[0].reg);
        [Vector::new(isa, largest), Vector::new(isa, isa.take_nans::<T>(a[1].reg, b[1].reg)), a[2]]
    }

    #[inline(always)]
    fn condense<S: Isa>([largest, nans, _]: Accumulators<S, T>) -> Accumulators<S, T> {
        [Vector::new(largest.isa, largest.isa.take_nans::<T>(largest.reg, nans.reg)); 3]
    }

    #[inline(always)]
    fn finish<S: Isa>(self, accumulators: Accumulators<S, T>) -> Vector<S, T> {
        Self::condense(accumulators)[0]
    }
}

/// Like [`NativeFloat`], where that maximum takes many instructions. Long loops put most of them off.
#[derive(Clone, Copy)]
pub struct EmulatedFloat<T>(NativeFloat<T>);

impl<T: Float> Order for EmulatedFloat<T> {
    type Key = T;
    const ACCUMULATORS: usize = 3;

    #[inline(always)]
    fn new(constants: &Constants) -> Self {
        Self(NativeFloat::new(constants))
    }

    #[inline(always)]
    fn with_plain_nan<S: Isa>(self, code: Vector<S, T>) -> Vector<S, T> {
        self.0.with_plain_nan(code)
    }

    #[inline(always)]
    fn max<S: Isa>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
        NativeFloat::max(a, b)
    }

    /// Beside the plain maximum, it tracks whether every sign is set, and whether there is a NaN.
    #[inline(always)]
    fn merge<S: Isa>(a: Accumulators<S, T>, b: Accumulators<S, T>) -> Accumulators<S, T> {
        let isa = a[0].isa;
        [a[0].max(b[0]), a[1] & b[1], Vector::new(isa, isa.either_nan::<T>(a[2].reg, b[2].reg))]
    }

    /// The result is negative only if everything is.
    #[inline(always)]
    fn finish<S: Isa>(self, [largest, signs, nan]: Accumulators<S, T>) -> Vector<S, T> {
        nan.eq(nan).select(largest & (signs | T::from_bits(T::Signed::MAX.to_bits())), nan)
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
    const ACCUMULATORS: usize = O::ACCUMULATORS;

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
    fn finish<S: Isa>(self, accumulators: Accumulators<S, O::Key>) -> Vector<S, O::Key> {
        self.order.finish(accumulators)
    }
}
