//! GGUF's block formats. Each sum and product is in the order that ggml takes it, because the bytes depend on that.

mod arithmetic;
mod bits;
mod direct;
pub mod limits;
mod searched;
mod searches;

use narrowcast_types::gguf::{Coding, GgufFormat, Importance, Layout, Recipe, Scale};
use narrowcast_types::{DType, Output, Storage};

use self::arithmetic::floats;
pub(crate) use self::arithmetic::power_of_two;
pub(crate) use self::direct::half_of_e4m3;
use crate::codes::write_codes;
use crate::quantize::{from_f32, to_f32};

/// The most elements in a block.
const LONGEST: usize = 256;

/// Fills `dst` with the blocks of `src`, which holds finite f32.
pub fn quantize(format: GgufFormat, src: &[u8], importance: Option<Importance<'_>>, mut dst: Output<'_>) {
    let (layout, recipe) = (Layout::of(format), Recipe::of(format, importance.is_some()));
    for (index, src) in src.chunks(size_of::<f32>() * layout.len).enumerate() {
        let (x, block) = (&mut [0.0; LONGEST][..layout.len], dst.take_front(layout.bytes).into_zeroed());
        x.iter_mut().zip(floats(src)).for_each(|(x, value)| *x = value);
        match recipe {
            Recipe::Direct(direct) => direct::quantize(layout, direct, x, block),
            Recipe::Cast => block[0] = from_f32(x[0], DType::F8E4M3Fn, true) as u8,
            Recipe::Searched(searched) => {
                let own = importance.map(|all| Importance { first: all.first + index * layout.len, ..all });
                searched::quantize(layout, searched, x, own, block);
            }
        }
    }
}

/// Fills `dst` with the values of the blocks `src`, as f32, f16 or bf16.
pub fn dequantize(format: GgufFormat, src: &[u8], dst: Output<'_>, to: DType) {
    let layout = Layout::of(format);
    let values = src.chunks(layout.bytes).flat_map(|block| {
        (0..layout.subs()).flat_map(move |sub| {
            let (scale, subtracted) = factors(layout, block, sub);
            let code = move |index| match layout.coding {
                Coding::Element => to_f32(block[0].into(), DType::F8E4M3Fn),
                _ => bits::read_code(block, layout, sub * layout.sub_len + index) as f32,
            };
            (0..layout.sub_len).map(move |index| from_f32(scale * code(index) - subtracted, to, false))
        })
    });
    write_codes(values, Storage::onnx(to), dst);
}

/// `sum`, plus the square of each f32 of `src` in turn.
pub fn add_squares(sum: f32, src: &[u8]) -> f32 {
    floats(src).fold(sum, |sum, x| sum + x * x)
}

/// What the codes of a sub-block are multiplied by, and what is then subtracted.
fn factors(layout: &Layout, block: &[u8], sub: usize) -> (f32, f32) {
    let scale = match layout.scale {
        Scale::Half(offset) => bits::read_half(block, offset),
        Scale::None => 1.0,
        Scale::Nibbles(nibbles) => {
            let half =
                (0..4).map(|index| bits::read_bits(block, &nibbles, index) << (4 * index)).sum::<u32>();
            to_f32(half.into(), DType::F16)
        }
        Scale::Single => to_f32(crate::read_code(block, Storage::onnx(DType::F32), 0), DType::F32),
        Scale::PowerOfTwo => arithmetic::power_of_two(i32::from(block[0]) - 128),
        Scale::E4M3 => direct::half_of_e4m3(block[sub]),
    };
    if let Coding::Codebook(book) = layout.coding {
        return (scale * (2 * bits::read_bits(block, &book.multipliers, sub) + 1) as f32 * book.unit, 0.0);
    }
    let minimum = layout.minimum.map(|offset| bits::read_half(block, offset));
    let Some(multipliers) = &layout.multipliers else {
        return (scale, minimum.map_or(0.0, |minimum| -minimum));
    };
    let multiplier = |index| bits::read(block, multipliers, index) as f32;
    (scale * multiplier(sub), minimum.map_or(0.0, |minimum| minimum * multiplier(layout.subs() + sub)))
}
