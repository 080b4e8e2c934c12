//! The rarer formats whose scale is a formula. Most have long blocks, which would take many bytes to unroll.

use narrowcast_simd::driver::{Lookahead, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::transposed::{self, lanes};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;
use narrowcast_types::gguf::{Coding, Direct, Field, Layout, Scale, trit_place};

use crate::arithmetic::{Floats, Ints, inverse, magnitude, rounded_away, to_float};
use crate::words::Words;

/// The most elements in a block.
const LONGEST: usize = 256;
/// TQ2_0 takes 17 words.
type Block<S> = Words<S, 20>;

pub fn takes(layout: &Layout, direct: Direct) -> bool {
    layout.sums.is_some() || matches!(direct, Direct::Unit | Direct::Mean)
}

/// Returns the bits of the largest magnitude. If that is not finite, the blocks are rubbish.
pub fn quantize<S: Isa>(
    layout: &Layout,
    direct: Direct,
    src: &[u8],
    mut dst: Output<'_>,
    lookahead: Lookahead,
) -> u32 {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (x, width) =
                (&mut [Floats::splat(isa, 0.0); LONGEST][..layout.len], size_of::<f32>() * layout.len);
            let (codes, mut largest) =
                (&mut [Ints::splat(isa, 0); LONGEST][..layout.len], Ints::splat(isa, 0));
            for blocks in src.chunks(lanes::<S>() * width) {
                transposed::load(isa, &transposed::rows_of::<S>(blocks, width), 0, x);
                blocks.chunks(128).for_each(
                    #[inline(always)]
                    |part| lookahead.fetch(part.as_ptr(), 128),
                );
                let (amax, words) = (magnitude(x), &mut Block::zeroed(isa));
                largest = largest.max(amax.signed());
                let scale = match direct {
                    Direct::Mean => under_mean(x, codes),
                    _ => under_magnitude(layout, amax, x, codes),
                };
                // Q8_1 keeps the sum of its values where other formats have a minimum.
                let total = if layout.sums.is_some() { to_float(sum(codes)) * scale } else { scale };
                words.write_halves(&Layout { minimum: layout.sums, ..*layout }, scale, total);
                match (layout.coding, layout.scale) {
                    (Coding::Trits, Scale::Half(end)) => write_trits(codes, end, words),
                    _ => write_field(&layout.codes.fields[0], codes, words),
                }
                words.store(layout.bytes, dst.take_front(blocks.len() / width * layout.bytes));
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

/// This and the next fill `codes`, and return the scale.
#[inline(always)]
fn under_mean<S: Isa>(x: &[Floats<S>], codes: &mut [Ints<S>]) -> Floats<S> {
    let mut sum = Vector::splat(x[0].isa, 0.0);
    for (code, x) in codes.iter_mut().zip(x) {
        (sum, *code) = (sum + x.without_sign(), x.lt(0.0).select(0, 1));
    }
    sum / x.len() as f32
}

#[inline(always)]
fn under_magnitude<S: Isa>(
    layout: &Layout,
    amax: Floats<S>,
    x: &[Floats<S>],
    codes: &mut [Ints<S>],
) -> Floats<S> {
    let (bias, top) = (layout.codes.bias(), if layout.codes.bits == 8 { 127.0 } else { 1.0 });
    let scale = amax / top;
    // Where the inverse has overflowed, ggml's conversion gives 0, to which only the ternary formats add their bias.
    let is_sound = (inverse(scale) * scale).lt(2.0);
    let (factor, bias) =
        (is_sound.keep(inverse(scale)), is_sound.select::<i32>(bias, i32::from(layout.len == LONGEST)));
    for (code, &x) in codes.iter_mut().zip(x) {
        *code = rounded_away(x * factor) + bias;
    }
    scale
}

#[inline(always)]
fn sum<S: Isa>(codes: &[Ints<S>]) -> Ints<S> {
    let mut sum = codes[0];
    for &code in &codes[1..] {
        sum = sum + code;
    }
    sum
}

/// Four neighbours lie at equal steps, so they are joined first and located once.
#[inline(always)]
fn write_field<S: Isa>(field: &Field, codes: &[Ints<S>], words: &mut Block<S>) {
    let (step, mask) = ((field.position(1) - field.position(0)) as u32, (1 << field.bits) - 1);
    for (index, &[a, b, c, d]) in codes.as_chunks().0.iter().enumerate() {
        let four =
            (a & mask) | ((b & mask) << step) | ((c & mask) << (2 * step)) | ((d & mask) << (3 * step));
        let position = field.position(4 * index);
        words.set(position, four);
        if position as u32 % 32 + 3 * step >= 32 {
            words.set(
                position.next_multiple_of(32),
                (four.unsigned() >> (32 - position as u32 % 32)).signed(),
            );
        }
    }
}

/// Fills the bytes before `end`.
#[inline(always)]
fn write_trits<S: Isa>(codes: &[Ints<S>], end: usize, words: &mut Block<S>) {
    let mut numbers = [Vector::splat(codes[0].isa, 0u32); 52];
    for (index, code) in codes.iter().enumerate() {
        let (byte, digit) = trit_place(index);
        numbers[byte] = numbers[byte] + code.unsigned().wrapping_mul([81, 27, 9, 3, 1][digit as usize]);
    }
    for (byte, number) in numbers[..end].iter().enumerate() {
        // From 243rds to 256ths, rounded up. 69,042 / 2^16 is so near 256 / 243 that no number below 243 shows it.
        words.set(8 * byte, ((number.wrapping_mul(69_042) + 65_300) >> 16).signed());
    }
}
