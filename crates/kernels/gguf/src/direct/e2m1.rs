//! MXFP4 and NVFP4, whose codes are E2M1.
//!
//! Their scales are half of E2M1's, and in *steps* of half that again, its midpoints are 1, 3, 5, 7, 10, 14 and 20. A tie
//! goes down, so a code follows from the last whole number that lies below a value's steps, and that fits a byte.
//! It could overflow only for values that NVFP4 refuses.

use core::f32::consts::LN_2;

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{Lane, pow2};
use narrowcast_simd::vector::Vector;
use narrowcast_types::gguf::Direct;

use super::{Operands, Turn, as_bytes};
use crate::arithmetic::{Floats, Ints, half_of_e4m3, over, to_float, truncated};

/// The midpoint between E2M1's 3 and its 4.
const BELOW_FOUR: i32 = 14;

#[inline(always)]
pub fn write_powers_of_two<S: Isa>(turn: &mut Turn<'_>, amax: Floats<S>) -> Operands<S> {
    // The top binade of E2M1 starts at 2^2. Where the byte would be negative, ggml's wraps round.
    let byte = amax.gt(0.0).keep((floor_of_log2(amax) + (127 - 2)) & 0xFF);
    for (lane, word) in byte.bytes().chunks_exact(4).enumerate() {
        turn.out.write(lane * turn.layout.bytes, &word[..1]);
    }
    // It gives a quarter of the steps, because the factor for all of them could overflow.
    let factor = ((Vector::splat(amax.isa, 2 * 127) - byte).max(0) << 23).cast();
    // Under the scale 2^125, E2M1's 4 overflows, and so is never the nearest.
    [factor, in_each_byte(byte.eq(253).select(i32::from(i8::MAX), BELOW_FOUR - 1)), factor]
}

#[inline(always)]
pub fn write_e4m3s<S: Isa>(turn: &mut Turn<'_>, amax: Floats<S>) -> Operands<S> {
    let byte = to_e4m3(amax / 6.0);
    let halves = byte.narrow_mixed::<i16>(byte);
    for (block, bytes) in halves.narrow_mixed::<u8>(halves).bytes().chunks_exact(16).enumerate() {
        turn.out.write(block * turn.layout.bytes, &bytes[..4]);
    }
    // The factor is short by 1 part in 4096. That brings a midpoint below its whole number, but not the next bf16.
    // Under a scale of 0 every code is as near as the first.
    let factor = byte.gt(0).keep(over(2.0 - pow2(-11) as f32, half_of_e4m3(byte)));
    [factor, in_each_byte(Vector::splat(amax.isa, BELOW_FOUR - 1)), factor]
}

#[inline(always)]
fn in_each_byte<S: Isa>(number: Ints<S>) -> Floats<S> {
    number.unsigned().wrapping_mul(0x0101_0101).cast()
}

/// Each 16 bytes get the codes of their lanes in all four registers.
#[inline(always)]
pub fn codes<S: Isa>(
    direct: Direct,
    x: [Floats<S>; 4],
    [factor, before_four, _]: Operands<S>,
) -> Vector<S, u8> {
    let steps = as_bytes(u32::array(
        #[inline(always)]
        |index| {
            truncated(match direct {
                // The first product is exact, and the second is the f32 just before four times that.
                Direct::PowerOfTwo => x[index] * factor * 4f32.next_down(),
                // A midpoint has at most seven significant bits. So a magnitude is above it exactly if it is so once
                // rounded up to bf16.
                _ => ((x[index].unsigned() + 0xFFFF) & 0xFFFF_0000).cast::<f32>() * factor,
            })
        },
    ));
    let below = steps.with_signs(steps);
    let mut codes = ((below + 1) >> 1).min(4);
    for before in [Vector::splat(steps.isa, 10 - 1), before_four.cast(), Vector::splat(steps.isa, 20 - 1)] {
        codes = codes.increment_where(below.gt(before));
    }
    // Negated, a code from 1 to 7 has bit 3 set. A zero gets no sign.
    (codes | (codes.with_signs(steps) & 8)).unsigned()
}

/// ggml's rounding to E4M3. Ties go up, a subnormal never rounds to a normal, and all the top binade becomes 448.
#[inline(always)]
fn to_e4m3<S: Isa>(x: Floats<S>) -> Ints<S> {
    // Half of the last place that is kept carries into it, and the exponent's bias goes from 127 to 7.
    let normal = ((x.signed() + (1 << 19)) >> 20) - ((127 - 7) << 3);
    let subnormal = truncated((x * 512.0 + 0.5).min(7.0));
    x.lt(pow2(-6) as f32).select(subnormal, normal.gt(0x77).select(0x7E, normal))
}

/// The floor of the logarithm after that was rounded to f32, which lifts the values just below a power of two.
///
/// A value `n` places below 2^k has a logarithm `n * 2^-24 / ln 2` below k. That rounds to k if it is within half the
/// gap below k, which is `2^-24` times the power of two at or below `|k - 1/2|`.
#[inline(always)]
fn floor_of_log2<S: Isa>(x: Floats<S>) -> Ints<S> {
    const LIFT: i32 = 32;
    let is_subnormal = x.lt(f32::MIN_POSITIVE);
    let bits = is_subnormal.select(x * pow2(LIFT) as f32, x).signed();
    let bias = is_subnormal.select::<i32>(127 + LIFT, 127);
    let reach = (to_float((bits >> 23) - bias) + 0.5).without_sign() & f32::INFINITY;
    let places = truncated(reach * LN_2);
    ((bits + places) >> 23) - bias
}
