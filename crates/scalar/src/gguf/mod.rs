//! GGUF's block formats. Each sum and product is in the order that ggml takes it, because the bytes depend on that.

mod arithmetic;
mod bits;
mod direct;
pub mod limits;
mod searched;
mod searches;

use narrowcast_types::gguf::{GgufFormat, Importance, Layout, Recipe, Scale};
use narrowcast_types::{DType, Output, Storage};

use self::arithmetic::floats;
pub(crate) use self::arithmetic::power_of_two;
pub(crate) use self::direct::half_of_e4m3;
use crate::codes::write_codes;
use crate::quantize::from_f32;

/// The most elements in a block. No block has as many bytes.
const LONGEST: usize = 256;

/// Fills `dst` with the blocks of `src`, which holds finite f32.
pub fn quantize(format: GgufFormat, src: &[u8], importance: Option<Importance<'_>>, mut dst: Output<'_>) {
    let (layout, recipe) = (Layout::of(format), Recipe::of(format, importance.is_some()));
    for (index, src) in src.chunks(size_of::<f32>() * layout.len).enumerate() {
        let (x, block) = (&mut [0.0; LONGEST][..layout.len], dst.take_front(layout.bytes).into_zeroed());
        x.iter_mut().zip(floats(src)).for_each(|(x, value)| *x = value);
        match recipe {
            Recipe::Direct(direct) => direct::quantize(layout, direct, x, block),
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
            let codes = (0..layout.sub_len)
                .map(move |index| bits::read(block, &layout.codes, sub * layout.sub_len + index));
            codes.map(move |code| from_f32(scale * code as f32 - subtracted, to, false))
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
        Scale::PowerOfTwo => arithmetic::power_of_two(i32::from(block[0]) - 128),
        Scale::E4M3 => direct::half_of_e4m3(block[sub]),
    };
    let minimum = layout.minimum.map(|offset| bits::read_half(block, offset));
    let Some(multipliers) = &layout.multipliers else {
        return (scale, minimum.map_or(0.0, |minimum| -minimum));
    };
    let multiplier = |index| bits::read(block, multipliers, index) as f32;
    (scale * multiplier(sub), minimum.map_or(0.0, |minimum| minimum * multiplier(layout.subs() + sub)))
}
