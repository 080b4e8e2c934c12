//! From f16 or bf16 to any of the seven small signed floats.

use core::marker::PhantomData;

use narrowcast_types::{DType, Specials};

use super::formats::Format;
use super::planes::Planes;
use super::{Attributes, Step, encode_fp4};
use crate::block::Block;
use crate::isa::Isa;
use crate::vector::{Mask, Vector};

pub struct Encode<From, To>(PhantomData<(From, To)>);

impl<From: Format, To: Format> Step for Encode<From, To> {
    type In = u16;
    type Out = u8;
    const OUT_BITS: u32 = To::BITS;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u16>, attributes: Attributes) -> Block<S, u8> {
        Self::encode(x, attributes.cast.saturate, None)
    }
}

impl<From: Format, To: Format> Encode<From, To> {
    /// Whether a magnitude is the source doubled, and not with its sign cleared. That gives bf16's exponent a byte of its own.
    const IS_DOUBLED: bool = matches!(From::DTYPE, DType::BF16);
    /// The bits below the exponent of a magnitude.
    const POINT: u32 = From::FLOAT.mantissa_bits + Self::IS_DOUBLED as u32;
    /// Those of them that a normal result loses.
    const DROPPED: u32 = Self::POINT - To::FLOAT.mantissa_bits;
    /// The source's exponent field at the target's smallest normal value.
    const LOWEST_NORMAL: i32 = From::FLOAT.bias - To::FLOAT.bias + 1;
    /// The top binades of a doubled source pass for negative, and so give codes far below zero. A signed pack makes those
    /// 0x80, which serves as overflow unless 0x7F is a number.
    const MAY_WRAP: bool = Self::IS_DOUBLED && To::FLOAT.max_finite() < 0x7F;

    /// With `nan`, every NaN gives that code, whatever its sign.
    #[inline(always)]
    pub fn encode<S: Isa>(x: Block<S, u16>, saturate: bool, nan: Option<u8>) -> Block<S, u8> {
        x.mix_pairs(
            #[inline(always)]
            |a, b| {
                if const { matches!(From::DTYPE, DType::BF16) && S::ROUNDS_BYTES } {
                    Self::codes_of_planes(Planes::new(a.halves_mixed(b)), saturate, nan)
                } else if const {
                    matches!((From::DTYPE, To::DTYPE), (DType::BF16, DType::F4E2M1)) && S::FAST_SHUFFLES
                } {
                    encode_fp4::codes(a, b, nan)
                } else {
                    Self::codes([a, b], saturate, nan)
                }
            },
        )
    }

    /// Only rounding needs 16 bits. Saturating packs bring the rest to bytes, where it costs half as much.
    #[inline(always)]
    fn codes<S: Isa>([a, b]: [Vector<S, u16>; 2], saturate: bool, nan: Option<u8>) -> Vector<S, u8> {
        let (sign, infinity) =
            (a.narrow_mixed::<i8>(b), (From::FLOAT.exponent() as u16) << u32::from(Self::IS_DOUBLED));
        let (a, b) = if Self::IS_DOUBLED { (a + a, b + b) } else { (a.without_sign(), b.without_sign()) };
        let magnitude = match Self::MAY_WRAP {
            true => Self::rounded(a).narrow_mixed::<i8>(Self::rounded(b)).cast(),
            false => Self::rounded(a).narrow_mixed::<u8>(Self::rounded(b)),
        };
        let is_number = a.saturating_sub(infinity).narrow_mixed::<u8>(b.saturating_sub(infinity)).eq(0);
        Self::finish((magnitude, sign, is_number), saturate, nan)
    }

    /// Where bytes can be rounded, nothing needs 16 bits.
    #[inline(always)]
    fn codes_of_planes<S: Isa>(x: Planes<S>, saturate: bool, nan: Option<u8>) -> Vector<S, u8> {
        let lowest_normal = Vector::splat(x.signs.isa, Self::LOWEST_NORMAL as u8);
        let magnitude = x.magnitudes(lowest_normal, To::FLOAT.mantissa_bits);
        let is_number = x.exponents.eq(0xFF).keep(x.significands).lt(0x81);
        Self::finish((magnitude, x.signs.signed(), is_number), saturate, nan)
    }

    /// Sees to overflow, signs and NaNs.
    #[inline(always)]
    fn finish<S: Isa>(
        (magnitude, sign, is_number): (Vector<S, u8>, Vector<S, i8>, Mask<S, u8>),
        saturate: bool,
        nan: Option<u8>,
    ) -> Vector<S, u8> {
        let to = To::FLOAT;
        // In every format that can overflow, the code after the largest finite one is what overflow gives.
        let limit = to.max_finite() as u8 + u8::from(!saturate && to.specials != Specials::AllFinite);
        let (number, sign) = (magnitude.min(limit), sign.lt(0).keep(to.sign() as u8));
        match nan {
            Some(nan) => is_number.select(Self::with_sign(number, sign), nan),
            None => Self::with_sign(is_number.select(number, to.nan() as u8), sign),
        }
    }

    #[inline(always)]
    fn with_sign<S: Isa>(code: Vector<S, u8>, sign: Vector<S, u8>) -> Vector<S, u8> {
        match To::FLOAT.specials {
            Specials::NegativeZeroIsNan => code | code.signed().gt(0).keep(sign),
            // Where there is no NaN its code is the sign bit, so this flips the sign as ONNX does.
            _ => code ^ sign,
        }
    }

    /// The nearest code, as if the target's exponent field had no top.
    #[inline(always)]
    fn rounded<S: Isa>(magnitude: Vector<S, u16>) -> Vector<S, u16> {
        let (fixed, scale) = Self::fixed_point(magnitude);
        round_product(if Self::IS_DOUBLED && !Self::MAY_WRAP { fixed.min(0x7FFF) } else { fixed }, scale)
    }

    /// Two factors whose product is the target's code, before rounding, times 2^15.
    ///
    /// For a normal result, the first is the source with its exponent rebased and the second is
    /// constant. For a subnormal one, the first is the significand, and the second halves with each
    /// binade below the normal range.
    #[inline(always)]
    fn fixed_point<S: Isa>(magnitude: Vector<S, u16>) -> (Vector<S, u16>, Vector<S, u16>) {
        let (isa, point) = (magnitude.isa, Self::POINT);
        let leading_one = 1 << point;
        let normal_scale = 15 - Self::DROPPED;
        match Self::LOWEST_NORMAL {
            // f16 to E5M2: the subnormals of both coincide.
            1 => (magnitude, Vector::splat(isa, 1 << normal_scale)),
            // f16 to E5M2FNUZ, whose bias is one more: normals gain an exponent step, subnormals double.
            0 => {
                ((magnitude + magnitude.min(leading_one)).min(0x7FFF), Vector::splat(isa, 1 << normal_scale))
            }
            lowest_normal => {
                // This many binades below the normal range, everything rounds to zero.
                let depth = To::FLOAT.mantissa_bits + 2;
                let vanishing = (lowest_normal as u16 - depth as u16) << point;
                let rebased = magnitude.saturating_sub(vanishing);
                let top = Vector::splat(isa, (depth as u16) << point);
                let height = match Self::IS_DOUBLED {
                    // The low byte of the limit is 0, so one minimum of bytes also clears the mantissa.
                    true => rebased.cast::<u8>().min(top.cast::<u8>().opaque()).cast(),
                    false => (rebased & From::FLOAT.exponent() as u16).signed().min(top.signed()).unsigned(),
                };
                let scale = if const { Self::IS_DOUBLED && S::FAST_SHUFFLES } {
                    // In its high byte, a height of 1 looks up 2^8. The low byte looks up 0.
                    let powers =
                        height.cast::<u8>().lookup(&[0, 1, 2, 4, 8, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
                    powers.cast::<u16>() >> (7 - (normal_scale - depth))
                } else {
                    Vector::new(isa, isa.pow2_16(normal_scale - depth, (height >> point).reg))
                };
                (rebased - height + leading_one, scale)
            }
        }
    }
}

/// `a * b / 2^15` to nearest, ties to even. A multiply gives each lane its own shift, which
/// 16-bit lanes otherwise lack before AVX-512.
#[inline(always)]
fn round_product<S: Isa>(a: Vector<S, u16>, b: Vector<S, u16>) -> Vector<S, u16> {
    let ties_up = a.isa.mul_round_16(a.reg, b.reg);
    // The product's low half is the last kept bit and then the fraction, so 0x4000 is a tie above an even.
    Vector::<S, u16>::new(a.isa, ties_up).decrement_where(a.wrapping_mul(b).eq(0x4000))
}
