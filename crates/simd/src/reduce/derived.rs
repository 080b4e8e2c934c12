//! Orders whose maximum is the minimum, or the largest magnitude, so that the same loops find those.

use core::marker::PhantomData;

use super::order::{Leaders, Order};
use crate::codecs::formats::Format;
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// The order `O` backwards, with NaN still at the top.
pub struct Reversed<O>(PhantomData<O>);

impl<S: Isa, O: Order<S>> Order<S> for Reversed<O> {
    type Key = O::Key;
    const LEADERS: usize = O::LEADERS;

    #[inline(always)]
    fn key(code: Vector<S, O::Key>) -> Vector<S, O::Key> {
        O::key(O::negate(code))
    }

    /// Negating gives NaN a sign, which another pass through `O` takes off.
    #[inline(always)]
    fn value(key: Vector<S, O::Key>) -> Vector<S, O::Key> {
        O::value(Self::key(O::value(key)))
    }

    #[inline(always)]
    fn max(a: Vector<S, O::Key>, b: Vector<S, O::Key>) -> Vector<S, O::Key> {
        O::max(a, b)
    }

    #[inline(always)]
    fn leaders(code: Vector<S, O::Key>) -> Leaders<S, O::Key> {
        O::leaders(O::negate(code))
    }

    #[inline(always)]
    fn merge(a: Leaders<S, O::Key>, b: Leaders<S, O::Key>) -> Leaders<S, O::Key> {
        O::merge(a, b)
    }

    #[inline(always)]
    fn winner(leaders: Leaders<S, O::Key>) -> Vector<S, O::Key> {
        O::winner(leaders)
    }
}

/// The magnitudes of the format `F`, whose top ones are NaN, in the signed integer lanes `T`.
pub struct Magnitude<F, T>(PhantomData<(F, T)>);

impl<S: Isa, F: Format, T: Lane> Order<S> for Magnitude<F, T> {
    type Key = T;

    #[inline(always)]
    fn key(code: Vector<S, T>) -> Vector<S, T> {
        code.without_sign()
    }

    #[inline(always)]
    fn value(key: Vector<S, T>) -> Vector<S, T> {
        key.gt(T::from_bits(F::FLOAT.top())).select(T::from_bits(F::FLOAT.nan()), key)
    }
}

/// The magnitudes of the FNUZ formats. Their NaN, 0x80, is above them all as it stands.
pub struct FnuzMagnitude;

impl<S: Isa> Order<S> for FnuzMagnitude {
    type Key = u8;

    #[inline(always)]
    fn key(code: Vector<S, u8>) -> Vector<S, u8> {
        code.eq(0x80).select(code, code.without_sign())
    }
}
