//! Quantizing and dequantizing: the casts to and from f32, with the arithmetic between them.

use core::marker::PhantomData;
use core::ops::{Add, Div, Mul, Sub};

use narrowcast_types::{DType, Encoding, Kind};

use super::encode::Encode;
use super::formats::{BF16, Format};
use super::wide_float::{Bf16ToF32, F16ToF32, F32ToBf16, F32ToF16, F32ToOddBf16};
use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// The one NaN that results carry, since CPUs disagree on the sign and payload of those that they compute.
pub const PLAIN_NAN: f32 = f32::from_bits(0x7FC0_0000);

/// Each element's scale and zero point.
#[derive(Clone, Copy)]
pub struct Operands<S: Isa> {
    pub scales: Block<S, f32>,
    pub zeros: Option<Block<S, f32>>,
}

/// An elementwise function that also takes [`Operands`], in two halves with f32 between them.
/// Its sides are those of two [`Step`]s.
pub trait ScaledStep<S: Isa> {
    type First: Step<S>;
    type Last: Step<S>;

    fn scale(
        x: Block<S, <Self::First as Step<S>>::In>,
        operands: Operands<S>,
        precision: DType,
    ) -> Block<S, f32>;
    fn finish(y: Block<S, f32>, encoding: Encoding, to: DType) -> Block<S, <Self::Last as Step<S>>::Out>;
}

/// Runs a step that gives f32, or its bits.
#[inline(always)]
fn widen<S: Isa, K: Step<S>>(x: Block<S, K::In>) -> Block<S, f32> {
    K::apply(x, Attributes::default()).cast()
}

#[inline(always)]
fn replace_nan<S: Isa>(x: Block<S, f32>, stand_in: f32) -> Block<S, f32> {
    // The sum is NaN if any lane is. A branch on it is cheaper than four blends, and nothing waits for it.
    let sum = (x.get(0) + x.get(1)) + (x.get(2) + x.get(3));
    if sum.eq(sum).all() {
        return x;
    }
    x.map(
        #[inline(always)]
        |x| x.eq(x).select(x, stand_in),
    )
}

#[inline(always)]
fn with_zeros<S: Isa>(
    x: Block<S, f32>,
    zeros: Option<Block<S, f32>>,
    step: impl Fn(Vector<S, f32>, Vector<S, f32>) -> Vector<S, f32>,
) -> Block<S, f32> {
    match zeros {
        Some(zeros) => x.zip(zeros, step),
        None => x,
    }
}

/// `x / scales`, rounded to `precision`. f32 has over twice the bits of f16 and bf16, so rounding its
/// quotient again gives what dividing in those would.
#[inline(always)]
fn quotient<S: Isa>(x: Block<S, f32>, scales: Block<S, f32>, precision: DType) -> Block<S, f32> {
    let quotient = x.zip(scales, Div::div);
    match precision {
        DType::F16 => widen::<S, (F32ToF16, F16ToF32)>(quotient),
        DType::BF16 => widen::<S, (F32ToBf16, Bf16ToF32)>(quotient.cast()),
        _ => quotient,
    }
}

/// What a quotient that is NaN becomes.
#[inline(always)]
pub fn nan_code<F: Format>(encoding: Encoding) -> u8 {
    if encoding.nan_is_zero { 0 } else { F::FLOAT.nan() as u8 }
}

/// Widens by `W`, divides, and encodes the small float `F`.
pub struct QuantizeToFloat<W, F>(PhantomData<(W, F)>);

impl<S: Isa, W: Step<S>, F: Format> ScaledStep<S> for QuantizeToFloat<W, F> {
    type First = W;
    type Last = Encode<BF16, F>;

    #[inline(always)]
    fn scale(x: Block<S, W::In>, Operands { scales, zeros }: Operands<S>, precision: DType) -> Block<S, f32> {
        with_zeros(quotient(widen::<S, W>(x), scales, precision), zeros, Add::add)
    }

    #[inline(always)]
    fn finish(y: Block<S, f32>, encoding: Encoding, _: DType) -> Block<S, u8> {
        Encode::<BF16, F>::encode(
            F32ToOddBf16::apply(y.cast(), Attributes::default()),
            encoding.saturate,
            Some(nan_code::<F>(encoding)),
        )
    }
}

/// Widens by `W`, divides, rounds and clamps. `C` is the identity on the unsigned codes; the target may be
/// their signed twin.
pub struct QuantizeToInt<W, C>(PhantomData<(W, C)>);

/// Its last place is 1, so a sum with it is rounded to an integer, ties to even, and holds that in its low bits.
/// Quotients too large for this stay beyond any clamp.
const MAGIC: f32 = 1.5 * (1 << 23) as f32;

impl<S: Isa, W: Step<S>, C: Step<S>> ScaledStep<S> for QuantizeToInt<W, C> {
    type First = W;
    type Last = C;

    #[inline(always)]
    fn scale(x: Block<S, W::In>, Operands { scales, zeros }: Operands<S>, precision: DType) -> Block<S, f32> {
        let rounded = quotient(widen::<S, W>(x), scales, precision).map(
            #[inline(always)]
            |y| y + MAGIC,
        );
        with_zeros(rounded, zeros, Add::add)
    }

    #[inline(always)]
    fn finish(y: Block<S, f32>, encoding: Encoding, to: DType) -> Block<S, C::Out> {
        let sign_bit = u32::from(Kind::of(to) == Kind::Signed) << (C::OUT_BITS - 1);
        let lowest = MAGIC - sign_bit as f32;
        let highest = lowest + ((1u32 << C::OUT_BITS) - 1) as f32;
        // Counted from the lowest value, both signednesses narrow alike. Flipping the sign bit undoes the offset.
        replace_nan(y, if encoding.nan_is_zero { MAGIC } else { lowest })
            .map(
                #[inline(always)]
                |y| y.max(lowest).min(highest).unsigned() - lowest.to_bits(),
            )
            .resize_in_range::<C::Out>()
            .map(
                #[inline(always)]
                |code| code ^ C::Out::from_bits(sign_bit.into()),
            )
    }
}

/// Widens codes by `W`, multiplies, and rounds by `N`.
pub struct Dequantize<W, N>(PhantomData<(W, N)>);

impl<S: Isa, W: Step<S>, N: Step<S>> ScaledStep<S> for Dequantize<W, N> {
    type First = W;
    type Last = N;

    #[inline(always)]
    fn scale(x: Block<S, W::In>, Operands { scales, zeros }: Operands<S>, _: DType) -> Block<S, f32> {
        with_zeros(widen::<S, W>(x), zeros, Sub::sub).zip(scales, Mul::mul)
    }

    #[inline(always)]
    fn finish(y: Block<S, f32>, _: Encoding, _: DType) -> Block<S, N::Out> {
        N::apply(replace_nan(y, PLAIN_NAN).cast(), Attributes::default())
    }
}
