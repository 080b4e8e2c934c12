//! How each element type is ranked. Floats stay at their own width, and mostly rank as integers.

use core::marker::PhantomData;

use crate::codecs::formats::Format;
use crate::isa::{FloatMaximum, Isa};
use crate::lane::Lane;
use crate::vector::Vector;

/// What a long loop keeps for each lane.
pub type Leaders<S, T> = [Vector<S, T>; 3];

/// A total order on codes with NaN at the top, by way of keys that [`Order::max`] compares.
///
/// `Key::MIN` is the key of the lowest value.
pub trait Order<S: Isa> {
    type Key: Lane;
    /// How many of the [`Leaders`] count.
    const LEADERS: usize = 1;

    #[inline(always)]
    fn key(code: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        code
    }

    /// The result that a key stands for. All NaNs give the same one.
    #[inline(always)]
    fn value(key: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        key
    }

    #[inline(always)]
    fn max(a: Vector<S, Self::Key>, b: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        a.max(b)
    }

    /// Codes in the opposite order, in which NaN stays NaN. It is its own inverse.
    #[inline(always)]
    fn negate(code: Vector<S, Self::Key>) -> Vector<S, Self::Key> {
        code ^ Self::Key::from_bits(u64::MAX)
    }

    /// `leaders`, `merge` and `winner` give the same as `key` and `max`, for less work per element.
    #[inline(always)]
    fn leaders(code: Vector<S, Self::Key>) -> Leaders<S, Self::Key> {
        [Self::key(code); 3]
    }

    #[inline(always)]
    fn merge(a: Leaders<S, Self::Key>, b: Leaders<S, Self::Key>) -> Leaders<S, Self::Key> {
        [Self::max(a[0], b[0]); 3]
    }

    /// The key of the maximum.
    #[inline(always)]
    fn winner(leaders: Leaders<S, Self::Key>) -> Vector<S, Self::Key> {
        leaders[0]
    }
}

/// Integers.
pub struct Natural<T>(PhantomData<T>);

impl<S: Isa, T: Lane> Order<S> for Natural<T> {
    type Key = T;
}

/// E8M0, whose NaN is its largest code. Its maximum is that of `u8`.
pub struct Powers;

impl<S: Isa> Order<S> for Powers {
    type Key = u8;

    /// The reciprocal. NaN wraps round to itself.
    #[inline(always)]
    fn negate(code: Vector<S, u8>) -> Vector<S, u8> {
        Vector::splat(code.isa, 0xFE) - code
    }
}

pub struct AnyTrue;

impl<S: Isa> Order<S> for AnyTrue {
    type Key = u8;

    #[inline(always)]
    fn value(key: Vector<S, u8>) -> Vector<S, u8> {
        key.signum()
    }

    #[inline(always)]
    fn negate(code: Vector<S, u8>) -> Vector<S, u8> {
        code.signum() ^ 1
    }

    /// Only zero or not matters, and OR runs on more ports than a maximum.
    #[inline(always)]
    fn max(a: Vector<S, u8>, b: Vector<S, u8>) -> Vector<S, u8> {
        a | b
    }
}

/// The float format `F`, whose top magnitudes are NaN, in the signed integer lanes `T`.
pub struct SignMagnitude<F, T>(PhantomData<(F, T)>);

impl<F: Format, T: Lane> SignMagnitude<F, T> {
    /// NaN codes of each sign.
    const NANS: u64 = F::FLOAT.sign() - 1 - F::FLOAT.top();
}

/// Reverses the negative codes, so that signed order is numeric order. It is its own inverse.
#[inline(always)]
fn mirror<S: Isa, T: Lane>(x: Vector<S, T>) -> Vector<S, T> {
    x ^ x.lt(T::from_bits(0)).keep(T::MAX)
}

impl<S: Isa, F: Format, T: Lane> Order<S> for SignMagnitude<F, T> {
    type Key = T;
    const LEADERS: usize = 2;

    /// Mirrored, the negative NaNs are the lowest integers. Subtracting wraps them round to the top.
    #[inline(always)]
    fn key(code: Vector<S, T>) -> Vector<S, T> {
        mirror(code) - T::from_bits(Self::NANS)
    }

    #[inline(always)]
    fn value(key: Vector<S, T>) -> Vector<S, T> {
        let is_nan = key.gt(T::from_bits(F::FLOAT.top() - Self::NANS));
        is_nan.select(T::from_bits(F::FLOAT.nan()), mirror(key + T::from_bits(Self::NANS)))
    }

    #[inline(always)]
    fn negate(code: Vector<S, T>) -> Vector<S, T> {
        code ^ T::from_bits(F::FLOAT.sign())
    }

    /// The maximum is always one of two codes, which take three instructions to track and not five.
    /// The signed maximum is the answer if there is a positive NaN, or no NaN and anything positive.
    /// Otherwise it is the unsigned minimum, once the negative NaNs are wrapped round to the bottom.
    #[inline(always)]
    fn leaders(code: Vector<S, T>) -> Leaders<S, T> {
        [code, code + T::from_bits(Self::NANS), code]
    }

    #[inline(always)]
    fn merge(a: Leaders<S, T>, b: Leaders<S, T>) -> Leaders<S, T> {
        [a[0].max(b[0]), a[1].unsigned().min(b[1].unsigned()).cast(), a[2]]
    }

    #[inline(always)]
    fn winner([highest, lowest, _]: Leaders<S, T>) -> Vector<S, T> {
        Self::key(highest).max(Self::key(lowest - T::from_bits(Self::NANS)))
    }
}

/// f32 or f64 in the float lanes `T`, where integers that wide have no maximum instruction.
pub struct PatchedMax<F, T>(PhantomData<(F, T)>);

impl<S: Isa, F: Format, T: Lane> Order<S> for PatchedMax<F, T> {
    type Key = T;
    const LEADERS: usize = 3;

    #[inline(always)]
    fn value(key: Vector<S, T>) -> Vector<S, T> {
        with_plain_nan::<S, F, T>(key)
    }

    #[inline(always)]
    fn max(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
        let [largest, signs, nan] = <Self as Order<S>>::merge([a; 3], [b; 3]);
        with_sign(largest, signs) | nan
    }

    #[inline(always)]
    fn negate(code: Vector<S, T>) -> Vector<S, T> {
        code ^ T::from_bits(F::FLOAT.sign())
    }

    /// The float maximum loses NaNs and the sign of zero, so both are tracked beside it: the result is
    /// negative only if everything is.
    #[inline(always)]
    fn merge(a: Leaders<S, T>, b: Leaders<S, T>) -> Leaders<S, T> {
        let isa = a[0].isa;
        [a[0].max(b[0]), a[1] & b[1], Vector::new(isa, isa.either_nan::<T>(a[2].reg, b[2].reg))]
    }

    #[inline(always)]
    fn winner([largest, signs, nan]: Leaders<S, T>) -> Vector<S, T> {
        nan.eq(nan).select(with_sign(largest, signs), nan)
    }
}

/// Clears the sign of `x` where that of `signs` is clear.
#[inline(always)]
fn with_sign<S: Isa, T: Lane>(x: Vector<S, T>, signs: Vector<S, T>) -> Vector<S, T> {
    x & (signs | T::from_bits(T::Signed::MAX.to_bits()))
}

#[inline(always)]
fn with_plain_nan<S: Isa, F: Format, T: Lane>(x: Vector<S, T>) -> Vector<S, T> {
    x.eq(x).select(x, T::from_bits(F::FLOAT.nan()))
}

/// The FNUZ formats, whose one NaN is 0x80.
pub struct Fnuz;

impl<S: Isa> Order<S> for Fnuz {
    type Key = i8;

    /// Negative codes are reversed into -128..=-2. The others step down, which wraps NaN round to 127.
    #[inline(always)]
    fn key(code: Vector<S, i8>) -> Vector<S, i8> {
        code.unsigned().gt(0x80).select(code ^ 0x7F, code - 1)
    }

    #[inline(always)]
    fn value(key: Vector<S, i8>) -> Vector<S, i8> {
        key.lt(-1).select(key ^ 0x7F, key + 1)
    }

    /// Zero and NaN have no magnitude, and no negative.
    #[inline(always)]
    fn negate(code: Vector<S, i8>) -> Vector<S, i8> {
        code.without_sign().eq(0).select(code, code ^ i8::MIN)
    }
}

/// The format `F` in its own float lanes `T`, where the instruction set has IEEE's `maximum`.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
pub struct Ieee<F, T>(PhantomData<(F, T)>);

impl<S: FloatMaximum, F: Format, T: Lane> Order<S> for Ieee<F, T> {
    type Key = T;

    #[inline(always)]
    fn value(key: Vector<S, T>) -> Vector<S, T> {
        with_plain_nan::<S, F, T>(key)
    }

    #[inline(always)]
    fn max(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
        Vector::new(a.isa, a.isa.maximum::<T>(a.reg, b.reg))
    }

    #[inline(always)]
    fn negate(code: Vector<S, T>) -> Vector<S, T> {
        code ^ T::from_bits(F::FLOAT.sign())
    }
}

/// FP6 or FP4 in the top bits of a byte, whatever lies below them. Only statistics rank these.
pub struct SubByte;

impl<S: Isa> Order<S> for SubByte {
    type Key = i8;

    #[inline(always)]
    fn key(code: Vector<S, i8>) -> Vector<S, i8> {
        mirror(code)
    }

    #[inline(always)]
    fn value(key: Vector<S, i8>) -> Vector<S, i8> {
        mirror(key)
    }
}
