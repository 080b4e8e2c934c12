//! From numbers to bools, by their bits.

use core::marker::PhantomData;

use narrowcast_types::{Kind, Specials};

use super::formats::Format;
use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// The cast to bool, for `T`-sized codes. `HAS_NEGATIVE_ZERO` says that the sign alone is false.
pub struct NonZero<T, const HAS_NEGATIVE_ZERO: bool>(PhantomData<T>);

impl<S: Isa, T: Lane, const HAS_NEGATIVE_ZERO: bool> Step<S> for NonZero<T, HAS_NEGATIVE_ZERO> {
    type In = T;
    type Out = u8;

    #[inline(always)]
    fn apply(x: Block<S, T>, _: Attributes) -> Block<S, u8> {
        let is_zero = x.test(
            #[inline(always)]
            |x| if HAS_NEGATIVE_ZERO { x.without_sign() } else { x }.eq(T::from_bits(0)),
        );
        is_zero.select(0, 1u8).into()
    }
}

/// The cast to bool from E8M0, which has no zero.
pub struct AlwaysTrue;

impl<S: Isa> Step<S> for AlwaysTrue {
    type In = u8;
    type Out = u8;

    #[inline(always)]
    fn apply(x: Block<S, u8>, _: Attributes) -> Block<S, u8> {
        Vector::splat(x.get(0).isa, 1u8).into()
    }
}

/// IsInf for the IEEE format `F`, held in `T` lanes. At least one of the flags is set.
pub struct IsInf<F, T>(PhantomData<(F, T)>);

impl<S: Isa, F: Format, T: Lane> Step<S> for IsInf<F, T> {
    type In = T;
    type Out = u8;
    const OUT_BITS: u32 = 1;

    #[inline(always)]
    fn apply(x: Block<S, T>, attributes: Attributes) -> Block<S, u8> {
        let (sign, flags) = (F::FLOAT.sign(), attributes.is_inf);
        let compared = if flags.detect_negative && flags.detect_positive { !sign } else { u64::MAX };
        let wanted = F::FLOAT.exponent() | if flags.detect_positive { 0 } else { sign };
        let found = x.test(
            #[inline(always)]
            |x| (x & T::from_bits(compared)).eq(T::from_bits(wanted)),
        );
        found.keep(1u8).into()
    }
}

/// IsNaN for the format `F`, which has a NaN, held in the signed lanes `T`.
pub struct IsNan<F, T>(PhantomData<(F, T)>);

impl<S: Isa, F: Format, T: Lane> Step<S> for IsNan<F, T> {
    type In = T;
    type Out = u8;
    const OUT_BITS: u32 = 1;

    #[inline(always)]
    fn apply(x: Block<S, T>, _: Attributes) -> Block<S, u8> {
        let found = x.test(
            #[inline(always)]
            |x| match Kind::of(F::DTYPE) {
                Kind::Float(format) if format.specials == Specials::NegativeZeroIsNan => x.eq(T::MIN),
                Kind::Float(format) => x.without_sign().gt(T::from_bits(format.top())),
                _ => x.eq(T::from_bits(0xFF)),
            },
        );
        found.keep(1u8).into()
    }
}
