//! Quantizing and dequantizing: the casts to and from f32, with the arithmetic between them.

use core::marker::PhantomData;
use core::ops::{Add, Div, Mul, Sub};

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::encode::Encode;
use narrowcast_simd::codecs::formats::{BF16, Format};
use narrowcast_simd::codecs::integer::Resize;
use narrowcast_simd::codecs::wide_float::{Bf16ToF32, F16ToF32, F32ToBf16, F32ToF16, F32ToOddBf16};
use narrowcast_simd::codecs::{Attributes, Step};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{DType, Encoding, Kind};

/// The one NaN that results carry, since CPUs disagree on the sign and payload of those that they compute.
pub const PLAIN_NAN: f32 = f32::from_bits(0x7FC0_0000);

/// The side of a kernel that is f32 already.
pub type Unchanged = Resize<u32, u32>;

/// Each element's scale and zero point.
#[derive(Clone, Copy)]
pub struct Operands<S: Isa> {
    pub scales: Block<S, f32>,
    pub zeros: Option<Block<S, f32>>,
}

/// An elementwise function that also takes [`Operands`], in two halves with f32 between them.
/// Its sides are those of two [`Step`]s.
pub trait ScaledStep {
    type First: Step;
    type Last: Step;
    const PERMUTES_BYTES: bool = Self::First::PERMUTES_BYTES;
    /// Whether it is so common under one scale for a whole tensor that a second loop earns its bytes.
    const HAS_UNIFORM_LOOP: bool = false;

    fn scale<S: Isa>(
        x: Block<S, <Self::First as Step>::In>,
        operands: Operands<S>,
        precision: DType,
    ) -> Block<S, f32>;
    fn finish<S: Isa>(y: Block<S, f32>, encoding: Encoding, to: DType)
    -> Block<S, <Self::Last as Step>::Out>;
}

/// Runs a step that gives f32, or its bits.
#[inline(always)]
fn widen<S: Isa, K: Step>(x: Block<S, K::In>) -> Block<S, f32> {
    K::apply(x, Attributes::default()).cast()
}

#[inline(always)]
pub fn replace_nan<S: Isa>(x: Block<S, f32>, stand_in: f32) -> Block<S, f32> {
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

impl<W: Step, F: Format> ScaledStep for QuantizeToFloat<W, F> {
    type First = W;
    type Last = Encode<BF16, F>;

    #[inline(always)]
    fn scale<S: Isa>(
        x: Block<S, W::In>,
        Operands { scales, zeros }: Operands<S>,
        precision: DType,
    ) -> Block<S, f32> {
        with_zeros(quotient(widen::<S, W>(x), scales, precision), zeros, Add::add)
    }

    #[inline(always)]
    fn finish<S: Isa>(y: Block<S, f32>, encoding: Encoding, _: DType) -> Block<S, u8> {
        Encode::<BF16, F>::encode(
            F32ToOddBf16::apply(y.cast(), Attributes::default()),
            encoding.saturate,
            Some(nan_code::<F>(encoding)),
        )
    }
}

/// [`QuantizeToFloat`] up to its cast, for the floats that have no fused kernel.
pub struct Divide;

impl ScaledStep for Divide {
    type First = Unchanged;
    type Last = Unchanged;

    #[inline(always)]
    fn scale<S: Isa>(
        x: Block<S, u32>,
        Operands { scales, zeros }: Operands<S>,
        precision: DType,
    ) -> Block<S, f32> {
        with_zeros(quotient(x.cast(), scales, precision), zeros, Add::add)
    }

    #[inline(always)]
    fn finish<S: Isa>(y: Block<S, f32>, encoding: Encoding, _: DType) -> Block<S, u32> {
        replace_nan(y, if encoding.nan_is_zero { 0.0 } else { PLAIN_NAN }).cast()
    }
}

/// Widens by `W`, divides, rounds and clamps. `C` is the identity on the unsigned codes; the target may be
/// their signed twin.
pub struct QuantizeToInt<W, C>(PhantomData<(W, C)>);

/// Its last place is 1, so a sum with it is rounded to an integer, ties to even, and holds that in its low bits.
/// Quotients too large for this stay beyond any clamp.
const MAGIC: f32 = 1.5 * (1 << 23) as f32;

impl<W: Step, C: Step> ScaledStep for QuantizeToInt<W, C> {
    type First = W;
    type Last = C;
    const HAS_UNIFORM_LOOP: bool = C::OUT_BITS == 8;

    #[inline(always)]
    fn scale<S: Isa>(
        x: Block<S, W::In>,
        Operands { scales, zeros }: Operands<S>,
        precision: DType,
    ) -> Block<S, f32> {
        let rounded = quotient(widen::<S, W>(x), scales, precision).map(
            #[inline(always)]
            |y| y + MAGIC,
        );
        with_zeros(rounded, zeros, Add::add)
    }

    #[inline(always)]
    fn finish<S: Isa>(y: Block<S, f32>, encoding: Encoding, to: DType) -> Block<S, C::Out> {
        let sign_bit = u32::from(Kind::of(to) == Kind::Signed) << (C::OUT_BITS - 1);
        let lowest = MAGIC - sign_bit as f32;
        let highest = lowest + ((1u32 << C::OUT_BITS) - 1) as f32;
        // Counted from the lowest value, both signednesses narrow alike. Flipping the sign bit undoes the offset.
        replace_nan(y, if encoding.nan_is_zero { MAGIC } else { lowest })
            .map(
                #[inline(always)]
                |y| {
                    // Packing into whole bytes saturates at the top by itself.
                    let y = if C::OUT_BITS == 8 { y.max(lowest) } else { y.max(lowest).min(highest) };
                    y.unsigned() - lowest.to_bits()
                },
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

impl<W: Step, N: Step> ScaledStep for Dequantize<W, N> {
    type First = W;
    type Last = N;

    #[inline(always)]
    fn scale<S: Isa>(x: Block<S, W::In>, Operands { scales, zeros }: Operands<S>, _: DType) -> Block<S, f32> {
        with_zeros(widen::<S, W>(x), zeros, Sub::sub).zip(scales, Mul::mul)
    }

    #[inline(always)]
    fn finish<S: Isa>(y: Block<S, f32>, _: Encoding, _: DType) -> Block<S, N::Out> {
        N::apply(replace_nan(y, PLAIN_NAN).cast(), Attributes::default())
    }
}
