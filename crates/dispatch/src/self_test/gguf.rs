//! GGUF's block formats.

use narrowcast_types::gguf::{GgufFormat, Importance};
use narrowcast_types::{DType, Error, Output, Storage, VALUE_TYPES};

use super::Trial;
use crate::{Backend, Traffic};

const LEN: usize = 512;

/// The samples of int8 become the values, so that they are finite and each block has some of every size.
pub fn check(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    if from.dtype() != DType::I8 {
        return Ok(());
    }
    let x: [f32; LEN] =
        core::array::from_fn(|index| f32::from(src[index * 7 % src.len()] as i8) / (index % 9 + 3) as f32);
    let (columns, traffic) = (x.map(f32::abs), &Traffic::cached());
    let weighed = Importance { columns: bytemuck::cast_slice(&columns), row_spreads: &[100.0], first: 0 };
    for format in GgufFormat::all() {
        let (len, x) = (LEN / format.block_len() * format.block_bytes(), bytemuck::cast_slice(&x));
        for importance in [None, Some(weighed)] {
            trial.compare("QuantizeGguf", (Storage::onnx(DType::U8), len), &|backend, dst| {
                backend.quantize_gguf(format, x, importance, dst, traffic);
            })?;
        }
        let blocks = &mut [0; 2 * LEN][..len];
        Backend::SCALAR.quantize_gguf(format, x, None, Output::new(blocks), traffic);
        for to in VALUE_TYPES {
            trial.compare("DequantizeGguf", (Storage::onnx(to), LEN), &|backend, dst| {
                backend.dequantize_gguf(format, blocks, (dst, to), &Traffic::cached());
            })?;
        }
    }
    Ok(())
}
