//! Between f64, f32, f16 and bf16.
//!
//! A cast must round once. Where one passes through a format in between, that step rounds to odd:
//! it truncates, and sets the last bit if anything was lost. With two bits to spare, the result lies
//! on the same side of every value and every midpoint of the target as the source did.

use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::vector::Vector;

/// Declares a step that is one conversion of the instruction set.
macro_rules! conversion {
    ($name:ident: $in:ty => $out:ty, split_each $method:ident) => {
        conversion!($name: $in => $out, |x| x.split_each(#[inline(always)] |isa, reg| isa.$method(reg)));
    };
    ($name:ident: $in:ty => $out:ty, merge_pairs $method:ident) => {
        conversion!($name: $in => $out, |x| x.merge_pairs(
            #[inline(always)] |a, b| Vector::new(a.isa, a.isa.$method(a.reg, b.reg))
        ));
    };
    ($name:ident: $in:ty => $out:ty, |$x:ident| $body:expr) => {
        pub struct $name;

        impl Step for $name {
            type In = $in;
            type Out = $out;

            #[inline(always)]
            fn apply<S: Isa>($x: Block<S, $in>, _: Attributes) -> Block<S, $out> {
                $body
            }
        }
    };
}

conversion!(F16ToF32: u16 => f32, split_each f16_to_f32);
conversion!(F32ToF64: f32 => f64, split_each f32_to_f64);
conversion!(F32ToF16: f32 => u16, merge_pairs f32_to_f16);
conversion!(F64ToF32: f64 => f32, merge_pairs f64_to_f32);

pub struct Bf16ToF32;

impl Step for Bf16ToF32 {
    type In = u16;
    type Out = u32;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u16>, _: Attributes) -> Block<S, u32> {
        x.split_each(
            #[inline(always)]
            |isa, reg| isa.zip_mixed(isa.splat(0u16), isa.mix(reg, 2), 2),
        )
    }
}

/// In integers, because x86's own instruction flushes subnormals; in halves, for twice the lanes.
/// Without `PAYLOADS`, the only NaN that it takes is the plain one, which rounds to itself.
pub struct F32ToBf16<const PAYLOADS: bool = true>;

impl<const PAYLOADS: bool> Step for F32ToBf16<PAYLOADS> {
    type In = u32;
    type Out = u16;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u32>, _: Attributes) -> Block<S, u16> {
        // One NaN makes the sum a NaN, so most blocks need no more care for them than that.
        let floats = x.cast::<f32>();
        let sum = (floats.get(0) + floats.get(1)) + (floats.get(2) + floats.get(3));
        if !PAYLOADS || sum.eq(sum).all() {
            return x.join_halves(
                #[inline(always)]
                |dropped, kept| kept.rounded(dropped),
            );
        }
        x.join_halves(
            #[inline(always)]
            |dropped, kept| {
                let is_nan = (kept.without_sign() | dropped.signum()).signed().gt(0x7F80);
                is_nan.select(kept | 0x0040, kept.rounded(dropped))
            },
        )
    }
}

/// For values that bf16 holds exactly, which are their upper halves.
pub struct ExactBf16;

impl Step for ExactBf16 {
    type In = u32;
    type Out = u16;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u32>, _: Attributes) -> Block<S, u16> {
        x.join_halves(|_, kept| kept)
    }
}

/// A value is *raised* if it is multiplied by this. Its last place is then that of its own bf16.
pub const RAISED: f32 = 65536.0;

/// Rounds a value to bf16, given it raised. It must be normal or zero, and finite when raised. A zero comes out positive.
///
/// The product is the raised value less the value, which is so rounded, and the difference recovers it. In a tie the
/// raised value is even, and so the result is.
#[inline(always)]
pub fn lower_to_bf16<S: Isa>(raised: Vector<S, f32>) -> Vector<S, f32> {
    raised - raised * (1.0 - 1.0 / RAISED)
}

/// One lane of each in turn, as bf16. That holds them exactly.
#[inline(always)]
pub fn zip_as_bf16<S: Isa>(even: Vector<S, f32>, odd: Vector<S, f32>) -> Vector<S, u16> {
    ((even.unsigned() >> 16) | odd.unsigned()).cast()
}

/// For targets of at most five mantissa bits.
pub struct F32ToOddBf16;

impl Step for F32ToOddBf16 {
    type In = u32;
    type Out = u16;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u32>, _: Attributes) -> Block<S, u16> {
        x.join_halves(
            #[inline(always)]
            |dropped, kept| kept | dropped.signum(),
        )
    }
}

/// Rounds to odd so coarsely that `F64ToF32` is exact wherever a narrower target could tell.
pub struct F64ToOdd;

impl Step for F64ToOdd {
    type In = u64;
    type Out = u64;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u64>, _: Attributes) -> Block<S, u64> {
        // f16 needs 10 + 2 mantissa bits. Around 2^-134, bf16's lowest midpoint, f32 still has 15.
        const KEPT: u32 = 13;
        x.map(
            #[inline(always)]
            |x| x.round_to_odd(52 - KEPT),
        )
    }
}

/// The same in half the instructions, for f16 alone. The lower half of each lane becomes one bit, at its top.
pub struct F64ToOddForF16;

impl Step for F64ToOddForF16 {
    type In = u64;
    type Out = u64;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, u64>, _: Attributes) -> Block<S, u64> {
        x.map(
            #[inline(always)]
            |x| {
                // Both constants leave the upper half as it is. The product is a shift by 31.
                let limits = Vector::splat(x.isa, 0xFFFF_FFFF_0000_0001u64).opaque();
                let factors = Vector::splat(x.isa, 0x0000_0001_8000_0000u64);
                x.cast::<u32>().min(limits.cast()).wrapping_mul(factors.cast()).cast()
            },
        )
    }
}
