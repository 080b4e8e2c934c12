//! Where ggml's arithmetic stops giving sense: values beyond a format's scales, and importances near the ends of f32.

use narrowcast_types::gguf::{GgufFormat, Items, Layout, Meaning, Recipe, Scale};

use super::arithmetic::floats;
use super::bits::read_half;

const LARGEST_HALF: f32 = 65504.0;
/// Below 2^-80, an importance times the square of a small weight vanishes.
const FAINT: f32 = f32::from_bits((127 - 80) << 23);
/// Below 2^104, an importance times the square of a value leaves room for the codes and the sums.
const LOUD: f32 = f32::from_bits((127 + 104) << 23);

/// Up to the first of these magnitudes a formula fits every block to `format`, and above the second nothing does.
/// Otherwise only [`first_overflow`] can tell, since a search may fit a scale of a hundred times the values.
pub fn magnitude_limits(format: GgufFormat) -> [f32; 2] {
    let layout = Layout::of(format);
    match layout.scale {
        Scale::PowerOfTwo => return [f32::MAX; 2],
        // The top code under the top scale. ggml would clamp what is larger.
        Scale::E4M3 => return [6.0 * 448.0; 2],
        Scale::None => return [448.0; 2],
        // The scale is rounded twice, so above this its top code could overflow.
        Scale::Single => return [f32::MAX * (1.0 - 2.0 * f32::EPSILON); 2],
        Scale::Half(_) | Scale::Nibbles(_) => {}
    }
    let reach = |items: &Items| match items.meaning {
        Meaning::Table(_) => 127.0,
        _ => items.range()[1].max(-items.range()[0]) as f32,
    };
    let largest = LARGEST_HALF * reach(&layout.codes) * layout.multipliers.as_ref().map_or(1.0, reach);
    // The sum of a block is an f16 too.
    [LARGEST_HALF / layout.sums.map_or(1.0, |_| layout.len as f32), 2.0 * largest]
}

/// The first of `blocks` whose scale, minimum or sum is not finite.
pub fn first_overflow(format: GgufFormat, blocks: &[u8]) -> Option<usize> {
    let layout = Layout::of(format);
    let Scale::Half(scale) = layout.scale else { return None };
    let offsets = [scale, layout.minimum.or(layout.sums).unwrap_or(scale)];
    blocks.chunks(layout.bytes).position(|block| offsets.iter().any(|&at| !read_half(block, at).is_finite()))
}

/// Whether the searches can use these importances as they are, for values up to `amax`.
pub fn are_usable(format: GgufFormat, columns: &[u8], amax: f32) -> bool {
    !matches!(Recipe::of(format, true), Recipe::Searched(_))
        || columns.chunks(4 * Layout::of(format).sub_len).all(|sub| is_in_range(sub, amax))
}

/// Makes them so. Only the ratios within a block count, and a power of two keeps those.
pub fn make_usable(format: GgufFormat, columns: &mut [u8], amax: f32) {
    let layout = Layout::of(format);
    for len in [layout.len, layout.sub_len] {
        for part in columns.chunks_mut(4 * len).filter(|part| !is_in_range(part, amax)) {
            let largest = f64::from(largest_of(part));
            let power = f64::from_bits(largest.to_bits() >> 52 << 52);
            for bytes in part.as_chunks_mut().0 {
                let value = if largest == 0.0 { 1.0 } else { f64::from(f32::from_le_bytes(*bytes)) / power };
                *bytes = (value as f32).to_le_bytes();
            }
        }
    }
}

fn is_in_range(columns: &[u8], amax: f32) -> bool {
    (FAINT..LOUD / (amax * amax).max(1.0)).contains(&largest_of(columns))
}

fn largest_of(columns: &[u8]) -> f32 {
    // Magnitudes rank as their bits do, and integers compare in vectors.
    f32::from_bits(floats(columns).fold(0, |bits, value| value.abs().to_bits().max(bits)))
}
