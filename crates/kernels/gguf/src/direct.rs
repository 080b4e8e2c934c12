//! The common formats whose scale is a formula.

use core::f32::consts::LN_2;

use narrowcast_simd::compile::unrolled;
use narrowcast_simd::driver::{Lookahead, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::pow2;
use narrowcast_simd::transposed::{self, lanes};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;
use narrowcast_types::gguf::{Direct, Layout, Meaning, Recipe};

use crate::Format;
use crate::arithmetic::{
    Floats, Ints, extreme, half_of_e4m3, inverse, magnitude, power_of_two, range, rounded_away, to_float,
    truncated,
};
use crate::words::Words;

/// The most elements in a block.
const LONGEST: usize = 64;
/// Q8_0 and NVFP4 take nine words.
type Block<S> = Words<S, 12>;

/// Returns the bits of the largest magnitude. If that is not finite, the blocks are rubbish.
pub fn quantize<S: Isa, F: Format>(src: &[u8], mut dst: Output<'_>, lookahead: Lookahead) -> u32 {
    enter(
        #[inline(always)]
        move |isa: S| {
            let Recipe::Direct(direct) = (const { Recipe::of(F::FORMAT, false) }) else {
                panic!("it is searched")
            };
            let (x, width) =
                (&mut [Vector::splat(isa, 0.0); LONGEST][..F::LAYOUT.len], size_of::<f32>() * F::LAYOUT.len);
            let mut largest = Vector::splat(isa, 0);
            for blocks in src.chunks(lanes::<S>() * width) {
                lookahead.fetch(blocks.as_ptr(), lanes::<S>() * width);
                transposed::load(isa, &transposed::rows_of::<S>(blocks, width), 0, x);
                let mut words = Block::zeroed(isa);
                let amax = match direct {
                    Direct::PowerOfTwo => under_power_of_two(F::LAYOUT, x, &mut words),
                    Direct::E4M3 => under_e4m3(F::LAYOUT, x, &mut words),
                    _ => under_half(F::LAYOUT, direct, x, &mut words),
                };
                largest = largest.max(amax.signed());
                let count = blocks.len() / width;
                words.store(F::LAYOUT.bytes, dst.take_front(count * F::LAYOUT.bytes));
            }
            largest
                .fold_lanes(
                    #[inline(always)]
                    |a, b| a.max(b),
                )
                .first() as u32
        },
    )
}

/// The largest positive value and the largest negative one, or zeros, as maxima of their bits. As signed numbers the
/// positive values rank highest, and as unsigned ones the negative.
#[inline(always)]
fn ends<S: Isa>(x: &[Floats<S>]) -> [Ints<S>; 2] {
    let (mut positive, mut negative) =
        (Vector::splat(x[0].isa, 0), Vector::splat(x[0].isa, (-0f32).to_bits()));
    for x in x {
        (positive, negative) = (positive.max(x.signed()), negative.max(x.unsigned()));
    }
    [positive, negative.signed()]
}

/// [`extreme`], by the cheaper [`ends`]. The [`magnitude`] comes with it.
#[inline(always)]
fn quick_extreme<S: Isa>(x: &[Floats<S>]) -> [Floats<S>; 2] {
    let [positive, negative] = ends(x);
    let (opposite, are_zeros) = (negative.without_sign(), positive.eq(0));
    // Only a tie needs to know which came first.
    let found = if are_zeros.select(1, (positive ^ opposite).min(1)).eq(1).all() {
        opposite.gt(positive).select(negative.cast::<f32>(), positive.cast::<f32>())
    } else {
        extreme(x)
    };
    [found, positive.max(opposite).cast()]
}

/// [`range`] and the [`magnitude`]. Where a block has values on both sides of zero, its [`ends`] are its range.
#[inline(always)]
fn quick_range<S: Isa>(x: &[Floats<S>]) -> [Floats<S>; 3] {
    let [positive, negative] = ends(x);
    let [low, high] = match positive.min(negative.without_sign()).gt(0).all() {
        true => [negative.cast(), positive.cast()],
        false => range(x),
    };
    [low, high, positive.max(negative.without_sign()).cast()]
}

/// This and the two after it return the [`magnitude`] of each block, which they mostly need anyway.
#[inline(always)]
fn under_half<S: Isa>(layout: &Layout, direct: Direct, x: &[Floats<S>], words: &mut Block<S>) -> Floats<S> {
    let ([lowest, highest], bias, zero) =
        (layout.codes.range(), layout.codes.bias(), Vector::splat(x[0].isa, 0.0));
    let (scale, minimum, amax) = match direct {
        Direct::Extreme => {
            let [extreme, amax] = quick_extreme(x);
            (extreme / lowest as f32, zero, amax)
        }
        Direct::Range => {
            let [low, high, amax] = quick_range(x);
            ((high - low) / highest as f32, low, amax)
        }
        _ => {
            let amax = magnitude(x);
            (amax / highest as f32, zero, amax)
        }
    };
    words.write_halves(layout, scale, minimum);
    // Where the scale or its inverse has overflowed, ggml's codes are all 0.
    let is_sound = (inverse(scale) * scale).lt(2.0);
    let (factor, minimum) = (is_sound.keep(inverse(scale)), is_sound.keep(minimum));
    let offset = is_sound.keep(bias as f32 + 0.5);
    words.write_codes(
        &layout.codes,
        0..x.len(),
        #[inline(always)]
        |index| {
            let steps = if direct == Direct::Range { x[index] - minimum } else { x[index] } * factor;
            match direct {
                Direct::Extreme => truncated(steps + offset).min(highest + bias),
                Direct::Magnitude => rounded_away(steps) & 0xFF,
                _ => truncated(steps + offset),
            }
        },
    );
    amax
}

#[inline(always)]
fn under_power_of_two<S: Isa>(layout: &Layout, x: &[Floats<S>], words: &mut Block<S>) -> Floats<S> {
    let amax = magnitude(x);
    // The top binade of E2M1 starts at 2^2. Where the byte would be negative, ggml's wraps round.
    let byte = amax.gt(0.0).keep((floor_of_log2(amax) + (127 - 2)) & 0xFF);
    words.set(0, byte);
    write_e2m1(layout, (x, 0), power_of_two(byte), words);
    amax
}

#[inline(always)]
fn under_e4m3<S: Isa>(layout: &Layout, x: &[Floats<S>], words: &mut Block<S>) -> Floats<S> {
    let mut largest = Vector::splat(x[0].isa, 0);
    unrolled::<4>(
        layout.subs(),
        #[inline(always)]
        |sub| {
            let first = sub * layout.sub_len;
            let x = &x[first..first + layout.sub_len];
            let amax = magnitude(x);
            let byte = to_e4m3(amax / 6.0);
            largest = largest.max(amax.signed());
            words.set(8 * sub, byte);
            // Under a scale of 0 every code is as near as the first. The largest scale gives that code too.
            write_e2m1(layout, (x, first), byte.eq(0).select(f32::MAX, half_of_e4m3(byte)), words);
        },
    );
    largest.cast()
}

/// ggml's rounding to E4M3. Ties go up, a subnormal never rounds to a normal, and all the top binade becomes 448.
#[inline(always)]
fn to_e4m3<S: Isa>(x: Floats<S>) -> Ints<S> {
    // Half of the last place that is kept carries into it, and the exponent's bias goes from 127 to 7.
    let normal = ((x.signed() + (1 << 19)) >> 20) - ((127 - 7) << 3);
    let subnormal = Ints::new(x.isa, x.isa.f32_to_i32((x * 512.0 + 0.5).min(7.0).reg));
    x.lt(pow2(-6) as f32).select(subnormal, normal.gt(0x77).select(0x7E, normal))
}

/// Sets the codes from `first` on. The layout's table has twice the values of E2M1, and `scale` is half of theirs.
#[inline(always)]
fn write_e2m1<S: Isa>(
    layout: &Layout,
    (x, first): (&[Floats<S>], usize),
    scale: Floats<S>,
    words: &mut Block<S>,
) {
    let Meaning::Table(values) = layout.codes.meaning else { panic!("E2M1 is a table") };
    let mut midpoints = [scale; 7];
    for (midpoint, pair) in midpoints.iter_mut().zip(values.windows(2)) {
        // A value that overflows is never the nearest, and halving it only afterwards makes its midpoint infinite.
        *midpoint = scale * f32::from(pair[0]) * 0.5 + scale * f32::from(pair[1]) * 0.5;
    }
    words.write_codes(
        &layout.codes,
        first..first + x.len(),
        #[inline(always)]
        |index| {
            let x = x[index - first].signed();
            let (magnitude, mut code) = (x.without_sign(), Vector::splat(scale.isa, 0));
            for midpoint in midpoints {
                code = code.increment_where(magnitude.gt(midpoint.signed()));
            }
            // The sign moves to bit 3, unless the code is zero.
            code | code.gt(0).keep((x >> 28) & 8)
        },
    );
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
    let places = Ints::new(x.isa, x.isa.f32_to_i32((reach * LN_2).reg));
    ((bits + places) >> 23) - bias
}
