//! A program that uses all of GGUF's formats.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    let format = black_box(GgufFormat::Q4_0);
    let blocks = quantize_gguf(x, format, black_box(None))?;
    black_box(dequantize_gguf(&blocks.view(), format, black_box(DType::BF16))?);
    Ok(())
}
