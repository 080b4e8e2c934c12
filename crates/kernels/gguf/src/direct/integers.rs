//! The formats of 32 integer codes under an f16 scale.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::transposed;
use narrowcast_simd::vector::Vector;
use narrowcast_types::gguf::{Direct, Layout};

use super::{LONGEST, Operands, Turn, as_bytes};
use crate::arithmetic::{Floats, Ints, extreme, inverse, range, rounded_away, truncated};
use crate::words::Words;

/// It takes the [`ends`](crate::arithmetic::ends) of each block, or those of its magnitudes if the signs do not count.
#[inline(always)]
pub fn write_scales<S: Isa>(turn: &mut Turn<'_>, ends: [Ints<S>; 2]) -> Operands<S> {
    let (isa, layout) = (ends[0].isa, turn.layout);
    let ([lowest, highest], zero) = (layout.codes.range(), Vector::splat(isa, 0.0));
    let (scale, minimum) = match turn.direct {
        Direct::Extreme => (quick_extreme(ends, turn.values) / lowest as f32, zero),
        Direct::Range => {
            let [low, high] = quick_range(ends, turn.values);
            ((high - low) / highest as f32, low)
        }
        _ => (ends[0].cast::<f32>() / highest as f32, zero),
    };
    let mut heads = Words::<S, 4>::zeroed(isa);
    heads.write_halves(layout, scale, minimum);
    // Where a block has no minimum, its codes take the place of that later.
    for (lane, word) in heads.first().bytes().chunks_exact(4).enumerate() {
        turn.out.write(lane * layout.bytes, word);
    }
    // Where the scale or its inverse has overflowed, ggml's codes are all 0.
    let is_sound = (inverse(scale) * scale).lt(2.0);
    [is_sound.keep(minimum), is_sound.keep(inverse(scale)), is_sound.keep(layout.codes.bias() as f32 + 0.5)]
}

/// Each 16 bytes get the codes of their lanes in all four registers.
#[inline(always)]
pub fn codes<S: Isa>(
    (layout, direct): (&Layout, Direct),
    x: [Floats<S>; 4],
    [minimum, factor, offset]: Operands<S>,
) -> Vector<S, u8> {
    let codes = as_bytes(u32::array(
        #[inline(always)]
        |index| {
            let steps = if direct == Direct::Range { x[index] - minimum } else { x[index] } * factor;
            if direct == Direct::Magnitude { rounded_away(steps) } else { truncated(steps + offset) }
        },
    ));
    let top = layout.codes.range()[1] + layout.codes.bias();
    if direct == Direct::Extreme { codes.min(top as i8) } else { codes }.unsigned()
}

/// [`extreme`], from the ends of each block.
#[inline(always)]
fn quick_extreme<S: Isa>([positive, negative]: [Ints<S>; 2], blocks: &[u8]) -> Floats<S> {
    let (opposite, are_zeros) = (negative.without_sign(), positive.eq(0));
    // Only a tie needs to know which came first.
    if are_zeros.select(1, (positive ^ opposite).min(1)).eq(1).all() {
        opposite.gt(positive).select(negative.cast::<f32>(), positive.cast::<f32>())
    } else {
        extreme(&in_order(positive.isa, blocks))
    }
}

/// [`range`]. Where a block has values on both sides of zero, its ends are its range.
#[inline(always)]
fn quick_range<S: Isa>([positive, negative]: [Ints<S>; 2], blocks: &[u8]) -> [Floats<S>; 2] {
    match positive.min(negative.without_sign()).gt(0).all() {
        true => [negative.cast(), positive.cast()],
        false => range(&in_order(positive.isa, blocks)),
    }
}

/// A block in each lane, for the turns in which the order of the values counts.
#[inline(always)]
fn in_order<S: Isa>(isa: S, blocks: &[u8]) -> [Floats<S>; LONGEST] {
    let mut x = [Vector::splat(isa, 0.0); LONGEST];
    transposed::load(isa, &transposed::rows_of::<S>(blocks, size_of::<f32>() * LONGEST), 0, &mut x);
    x
}
