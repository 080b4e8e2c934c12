//! From f16 or bf16 to any of the seven small signed floats, in 16-bit lanes.

use core::marker::PhantomData;

use narrowcast_types::Specials;

use super::formats::Format;
use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::vector::Vector;

pub struct Encode<From, To>(PhantomData<(From, To)>);

impl<S: Isa, From: Format, To: Format> Step<S> for Encode<From, To> {
    type In = u16;
    type Out = u8;
    const OUT_BITS: u32 = To::BITS;

    #[inline(always)]
    fn apply(x: Block<S, u16>, attributes: Attributes) -> Block<S, u8> {
        x.map(
            #[inline(always)]
            |x| Self::code(x, attributes.cast.saturate),
        )
        .resize_in_range()
    }
}

impl<From: Format, To: Format> Encode<From, To> {
    /// Mantissa bits that a normal result loses.
    const DROPPED: u32 = From::FLOAT.mantissa_bits - To::FLOAT.mantissa_bits;
    /// The source's exponent field at the target's smallest normal value.
    const LOWEST_NORMAL: i32 = From::FLOAT.bias - To::FLOAT.bias + 1;

    #[inline(always)]
    fn code<S: Isa>(x: Vector<S, u16>, saturate: bool) -> Vector<S, u16> {
        let to = To::FLOAT;
        let magnitude = x.without_sign();
        let (fixed, scale) = Self::fixed_point(magnitude);

        // In every format that can overflow, the code after the largest finite one is what overflow gives.
        let limit = to.max_finite() as u16 + u16::from(!saturate && to.specials != Specials::None);
        // One short of the limit still rounds to it, and stays below 2^15 where the limit is 0x80.
        let number = round_product(fixed.min((limit << Self::DROPPED) - 1), scale);

        let is_nan = magnitude.signed().gt(From::FLOAT.exponent() as i16);
        let code = is_nan.select(to.nan() as u16, number);
        let sign = (x >> (16 - To::BITS)) & to.sign() as u16;
        match to.specials {
            Specials::NegativeZeroIsNan => code | code.signed().gt(0).keep(sign),
            // Where there is no NaN its code is the sign bit, so this flips the sign as ONNX does.
            _ => code ^ sign,
        }
    }

    /// Two factors whose product is the target's code, before rounding, times 2^15.
    ///
    /// For a normal result, the first is the source with its exponent rebased and the second is
    /// constant. For a subnormal one, the first is the significand, and the second halves with each
    /// binade below the normal range.
    #[inline(always)]
    fn fixed_point<S: Isa>(magnitude: Vector<S, u16>) -> (Vector<S, u16>, Vector<S, u16>) {
        let (isa, point) = (magnitude.isa, From::FLOAT.mantissa_bits);
        let leading_one = 1 << point;
        let normal_scale = 15 - Self::DROPPED;
        match Self::LOWEST_NORMAL {
            // f16 to E5M2: the subnormals of both coincide.
            1 => (magnitude, Vector::splat(isa, 1 << normal_scale)),
            // f16 to E5M2FNUZ, whose bias is one more: normals gain an exponent step, subnormals double.
            0 => (magnitude + magnitude.min(leading_one), Vector::splat(isa, 1 << normal_scale)),
            lowest_normal => {
                // This many binades below the normal range, everything rounds to zero.
                let depth = To::FLOAT.mantissa_bits + 2;
                let rebased = magnitude.saturating_sub((lowest_normal as u16 - depth as u16) << point);
                let height = (rebased & From::FLOAT.exponent() as u16).min((depth as u16) << point);
                let scale = isa.pow2_16(normal_scale - depth, (height >> point).reg);
                (rebased - height + leading_one, Vector::new(isa, scale))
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
    Vector::new(a.isa, a.isa.decrement_16(a.wrapping_mul(b).eq(0x4000).bits, ties_up))
}
