//! The common formats whose scale is a formula.

use core::f32::consts::LN_2;
use core::ops::Range;

use narrowcast_simd::driver::{Lookahead, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::{Lane, pow2};
use narrowcast_simd::transposed::{self, MAX_LANES, lanes};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;
use narrowcast_types::gguf::{Direct, Layout, Meaning, Recipe};

use crate::arithmetic::{
    Floats, Ints, ends, extreme, half_of_e4m3, inverse, magnitude, power_of_two, range, rounded_away,
    to_float, truncated,
};
use crate::words::Words;
use crate::{DirectKernel, Format};

/// The most elements in a block.
const LONGEST: usize = 64;
/// Q8_0 and NVFP4 take nine words.
const WORDS: usize = 12;

/// A block for each lane, while it is written.
struct Turn<'a, S: Isa> {
    words: Words<S, WORDS>,
    blocks: &'a [u8],
    lookahead: Lookahead,
}

impl<S: Isa> Turn<'_, S> {
    /// [`Words::write_codes`]. The prefetches are spread over it, since all at once they would hold up the loads.
    #[inline(always)]
    fn write_codes(&mut self, layout: &Layout, codes: Range<usize>, four: impl Fn(usize) -> Ints<S>) {
        let (blocks, lookahead) = (self.blocks, self.lookahead.without_turns());
        self.words.write_codes(
            &layout.codes,
            codes,
            #[inline(always)]
            |first| {
                lookahead.fetch(blocks.as_ptr().wrapping_add(first * S::BYTES), 4 * S::BYTES);
                four(first)
            },
        );
    }
}

/// Returns the bits of the largest magnitude. If that is not finite, the blocks are rubbish.
pub fn quantize<S: Isa, F: Format>(src: &[u8], mut dst: Output<'_>, lookahead: Lookahead) -> u32 {
    if dst.len() < lanes::<S>() * F::LAYOUT.bytes {
        return with_padding(quantize::<S, F>, (F::LAYOUT, lanes::<S>()), src, dst);
    }
    enter(
        #[inline(always)]
        move |isa: S| {
            let Recipe::Direct(direct) = (const { Recipe::of(F::FORMAT, false) }) else {
                panic!("it is searched")
            };
            let (x, width) =
                (&mut [Vector::splat(isa, 0.0); LONGEST][..F::LAYOUT.len], size_of::<f32>() * F::LAYOUT.len);
            let mut largest = Vector::splat(isa, 0);
            let last = src.len() / width - lanes::<S>();
            // The last turn takes some blocks again, so that every turn has one for each lane and needs no checks.
            for first in (0..last + lanes::<S>()).step_by(lanes::<S>()).map(|first| first.min(last)) {
                let blocks = &src[first * width..][..lanes::<S>() * width];
                transposed::load(isa, &transposed::rows_of::<S>(blocks, width), 0, x);
                let mut turn = Turn { words: Words::zeroed(isa), blocks, lookahead };
                let amax = match direct {
                    Direct::PowerOfTwo => under_power_of_two(F::LAYOUT, x, &mut turn),
                    Direct::E4M3 => under_e4m3(F::LAYOUT, x, &mut turn),
                    _ => under_half(F::LAYOUT, direct, x, &mut turn),
                };
                largest = largest.max(amax.signed());
                let mut out = dst.slice(first * F::LAYOUT.bytes..dst.len());
                turn.words.store(F::LAYOUT.bytes, out.take_front(lanes::<S>() * F::LAYOUT.bytes));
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

/// Has `kernel` take fewer blocks than its `lanes`.
#[inline(never)]
fn with_padding(
    kernel: DirectKernel,
    (layout, lanes): (&Layout, usize),
    src: &[u8],
    mut dst: Output<'_>,
) -> u32 {
    let values = &mut [0; MAX_LANES * LONGEST * size_of::<f32>()][..lanes * layout.len * size_of::<f32>()];
    let blocks = &mut [0; MAX_LANES * WORDS * 4][..lanes * layout.bytes];
    values[..src.len()].copy_from_slice(src);
    let largest = kernel(values, Output::new(blocks), Lookahead::NONE);
    dst.write(0, &blocks[..dst.len()]);
    largest
}

/// [`extreme`], by the cheaper [`ends`]. The [`magnitude`] comes with it.
#[inline(always)]
fn quick_extreme<S: Isa>(x: &[Floats<S>]) -> [Floats<S>; 2] {
    let [positive, negative] = ends(x[0].isa, x.len(), |index| x[index]);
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
    let [positive, negative] = ends(x[0].isa, x.len(), |index| x[index]);
    let [low, high] = match positive.min(negative.without_sign()).gt(0).all() {
        true => [negative.cast(), positive.cast()],
        false => range(x),
    };
    [low, high, positive.max(negative.without_sign()).cast()]
}

/// This and the two after it return the [`magnitude`] of each block, which they mostly need anyway.
#[inline(always)]
fn under_half<S: Isa>(layout: &Layout, direct: Direct, x: &[Floats<S>], turn: &mut Turn<'_, S>) -> Floats<S> {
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
    turn.words.write_halves(layout, scale, minimum);
    // Where the scale or its inverse has overflowed, ggml's codes are all 0.
    let is_sound = (inverse(scale) * scale).lt(2.0);
    let (factor, minimum) = (is_sound.keep(inverse(scale)), is_sound.keep(minimum));
    let offset = is_sound.keep(bias as f32 + 0.5);
    turn.write_codes(
        layout,
        0..x.len(),
        #[inline(always)]
        |first| {
            let codes = as_bytes(u32::array(
                #[inline(always)]
                |index| {
                    let x = x[first + index];
                    let steps = if direct == Direct::Range { x - minimum } else { x } * factor;
                    if direct == Direct::Magnitude { rounded_away(steps) } else { truncated(steps + offset) }
                },
            ));
            if direct == Direct::Extreme { codes.min((highest + bias) as i8) } else { codes }.cast()
        },
    );
    amax
}

/// Gives each lane its four numbers as its bytes. They fit a signed one.
#[inline(always)]
fn as_bytes<S: Isa>([a, b, c, d]: [Ints<S>; 4]) -> Vector<S, i8> {
    // Narrowing leaves each 16 bytes as a matrix with a row from each register, and the shuffle transposes that.
    const COLUMNS: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];
    if !S::FAST_SHUFFLES {
        return (((a & 0xFF) | ((b & 0xFF) << 8)) | (((c & 0xFF) << 16) | (d << 24))).cast();
    }
    let (isa, rows) = (a.isa, a.narrow_mixed::<i16>(b).narrow_mixed::<i8>(c.narrow_mixed(d)));
    Vector::<S, u8>::new(isa, isa.splat_16(&COLUMNS)).lookup_in(rows.reg).cast()
}

#[inline(always)]
fn under_power_of_two<S: Isa>(layout: &Layout, x: &[Floats<S>], turn: &mut Turn<'_, S>) -> Floats<S> {
    let amax = magnitude(x);
    // The top binade of E2M1 starts at 2^2. Where the byte would be negative, ggml's wraps round.
    let byte = amax.gt(0.0).keep((floor_of_log2(amax) + (127 - 2)) & 0xFF);
    turn.words.set(0, byte);
    write_e2m1(layout, (x, 0), power_of_two(byte), turn);
    amax
}

#[inline(always)]
fn under_e4m3<S: Isa>(layout: &Layout, x: &[Floats<S>], turn: &mut Turn<'_, S>) -> Floats<S> {
    let mut largest = Vector::splat(x[0].isa, 0);
    // Unrolled, this measured half as fast on Zen 3, probably by outgrowing the cache of decoded instructions.
    for sub in 0..layout.subs() {
        let first = sub * layout.sub_len;
        let x = &x[first..first + layout.sub_len];
        let amax = magnitude(x);
        let byte = to_e4m3(amax / 6.0);
        largest = largest.max(amax.signed());
        turn.words.set(8 * sub, byte);
        // Under a scale of 0 every code is as near as the first. A scale of 1 gives that code too, for so little.
        write_e2m1(layout, (x, first), byte.eq(0).select(1.0, half_of_e4m3(byte)), turn);
    }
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
///
/// A midpoint has at most seven significant bits, so the lower half of its f32 is zero. A magnitude is then above it
/// exactly if it is so once rounded up to 16 bits, and each comparison takes two values in a lane.
#[inline(always)]
fn write_e2m1<S: Isa>(
    layout: &Layout,
    (x, first): (&[Floats<S>], usize),
    scale: Floats<S>,
    turn: &mut Turn<'_, S>,
) {
    let Meaning::Table(values) = layout.codes.meaning else { panic!("E2M1 is a table") };
    let mut midpoints = [scale.cast::<i16>(); 7];
    for (midpoint, pair) in midpoints.iter_mut().zip(values.windows(2)) {
        // A value that overflows is never the nearest, and halving it only afterwards makes its midpoint infinite.
        let bits = (scale * f32::from(pair[0]) * 0.5 + scale * f32::from(pair[1]) * 0.5).unsigned();
        *midpoint = (bits | (bits >> 16)).cast();
    }
    turn.write_codes(
        layout,
        first..first + x.len(),
        #[inline(always)]
        |index| {
            let [even, odd] = u16::array(
                #[inline(always)]
                |parity| {
                    let at = index - first + parity;
                    let [low, high] = [x[at].unsigned() + 0xFFFF, x[at + 2].unsigned() + 0xFFFF];
                    let pair = ((low >> 16) | (high & 0xFFFF_0000)).cast::<i16>();
                    let (magnitudes, mut codes) = (pair.without_sign(), Vector::splat(scale.isa, 0i16));
                    for midpoint in midpoints {
                        codes = codes.increment_where(magnitudes.gt(midpoint));
                    }
                    // Negated, a code from 1 to 7 has bit 3 set. A zero gets no sign.
                    codes | (codes.with_signs(pair) & 8)
                },
            );
            (even | (odd << 8)).cast()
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
