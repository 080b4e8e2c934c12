//! Between integers and f32 or f64.

use core::marker::PhantomData;

use super::wide_float::F64ToF32;
use super::{Attributes, Step};
use crate::block::Block;
use crate::isa::Isa;
use crate::lane::{Float, Integer, Lane, mantissa_bits, pow2};
use crate::vector::Vector;

/// From the integer `I` to the float `F`, which is at least as wide.
pub struct IntToFloat<I, F>(PhantomData<(I, F)>);

impl<I: Integer, F: Float> Step for IntToFloat<I, F> {
    type In = I;
    type Out = F;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, I>, _: Attributes) -> Block<S, F> {
        x.resize::<F::Unsigned>().map(
            #[inline(always)]
            |x| Vector::new(x.isa, x.isa.int_to_float::<I, F>(x.reg)),
        )
    }
}

/// Rounds to odd those integers that the float of the same width cannot hold, so that it then can.
pub struct IntToOdd<I>(PhantomData<I>);

impl<I: Integer> Step for IntToOdd<I> {
    type In = I;
    type Out = I;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, I>, _: Attributes) -> Block<S, I> {
        let precision =
            1 + if I::BYTES == 4 { mantissa_bits::<f32>() } else { mantissa_bits::<f64>() } as u32;
        // Shifts the integers that are exact as they stand to 0..2^precision.
        let offset = I::from_bits(u64::from(I::SIGNED) << (precision - 1));
        x.map(
            #[inline(always)]
            |x| {
                // In two's complement, clearing low bits rounds down, so this is right for negatives too.
                let odd = x.round_to_odd(I::BITS - precision);
                ((x + offset) & I::from_bits(u64::MAX << precision)).eq(I::from_bits(0)).select(x, odd)
            },
        )
    }
}

/// From the 32-bit integer `I` to an f32 that rounds to every narrower float as the integer does.
pub struct OddF32<I>(PhantomData<I>);

impl<I: Integer> Step for OddF32<I> {
    type In = I;
    type Out = f32;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, I>, attributes: Attributes) -> Block<S, f32> {
        // These are exact, and convert as signed whatever `I` is.
        if all_below(x, I::from_bits(u64::from(I::SIGNED) << 24), 24 + u32::from(I::SIGNED)) {
            return IntToFloat::<i32, f32>::apply(x.cast(), attributes);
        }
        <(IntToOdd<I>, IntToFloat<I, f32>)>::apply(x, attributes)
    }
}

/// Whether each lane plus `offset` is from 0 up to 2^`bits`. Most integers are counts or indices, and so are small.
#[inline(always)]
fn all_below<S: Isa, I: Integer>(x: Block<S, I>, offset: I, bits: u32) -> bool {
    let mut spill = x.get(0) + offset;
    for register in 1..I::BYTES {
        spill = spill | (x.get(register) + offset);
    }
    (spill >> bits).eq(I::from_bits(0)).all()
}

/// From the 64-bit integer `I` to f32.
pub struct LongToF32<I>(PhantomData<I>);

impl<I: Integer> Step for LongToF32<I> {
    type In = I;
    type Out = f32;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, I>, attributes: Attributes) -> Block<S, f32> {
        // Where a whole block fits i32, that converts in a fifth of the instructions.
        let offset = I::from_bits(u64::from(I::SIGNED) << 31);
        if all_below(x, offset, 31 + u32::from(I::SIGNED)) {
            return IntToFloat::<i32, f32>::apply(x.resize(), attributes);
        }
        <((IntToOdd<I>, IntToFloat<I, f64>), F64ToF32)>::apply(x, attributes)
    }
}

/// From the float `F` to the integer `I`, which is no wider: truncates, saturates, and makes NaN zero.
pub struct FloatToInt<F, I>(PhantomData<(F, I)>);

impl<F: Float, I: Integer> Step for FloatToInt<F, I> {
    type In = F;
    type Out = I;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, F>, _: Attributes) -> Block<S, I> {
        if const { F::BYTES == 8 && (I::BYTES < 4 || (I::BYTES == 4 && I::SIGNED)) } {
            return x
                .merge_pairs::<i32>(
                    #[inline(always)]
                    |a, b| Vector::new(a.isa, a.isa.f64_to_i32(Self::clamped(a).reg, Self::clamped(b).reg)),
                )
                .resize_in_range();
        }
        x.map::<F::Unsigned>(
            #[inline(always)]
            |x| {
                let whole = Vector::new(x.isa, x.isa.float_to_int::<F, I>(Self::clamped(x).reg));
                if I::BYTES < F::BYTES {
                    return whole;
                }
                // At equal width the floats are too sparse to reach the largest integer.
                x.gt(Self::last_in_range()).select(F::Unsigned::from_bits(I::MAX.to_bits()), whole)
            },
        )
        .resize_in_range()
    }
}

impl<F: Float, I: Integer> FloatToInt<F, I> {
    #[inline(always)]
    fn last_in_range() -> F {
        F::from_bits(F::from_f64(pow2(I::BITS as i32 - i32::from(I::SIGNED))).to_bits() - 1)
    }

    #[inline(always)]
    fn clamped<S: Isa>(x: Vector<S, F>) -> Vector<S, F> {
        if !I::SIGNED {
            // One comparison turns both NaN and the negatives away.
            return x.gt(F::from_f64(0.0)).keep(x).min(Self::last_in_range());
        }
        // The conversion to i32 saturates at the bottom by itself, and so do the packs from there.
        let raised = if I::BYTES <= 4 { x } else { x.max(F::from_f64(I::MIN.to_f64())) };
        x.eq(x).keep(raised.min(Self::last_in_range()))
    }
}

/// From a float to the low bits of the nearest integer, for the 4- and 2-bit targets.
pub struct FloatToLowBits<F>(PhantomData<F>);

impl<F: Float> Step for FloatToLowBits<F> {
    type In = F;
    type Out = u8;

    #[inline(always)]
    fn apply<S: Isa>(x: Block<S, F>, _: Attributes) -> Block<S, u8> {
        x.map::<F::Unsigned>(
            #[inline(always)]
            |x| Vector::new(x.isa, x.isa.round_low_bits::<F>(x.reg)) & F::Unsigned::from_bits(0xF),
        )
        .resize_in_range()
    }
}
