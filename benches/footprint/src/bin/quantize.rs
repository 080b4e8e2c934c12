//! A program that quantizes in every way but GGUF's.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    let (scale, options) = (&black_box(TensorView::from(&[2f32][..])), QuantizeOptions::new());
    let codes = quantize_linear(x, scale, None, black_box(QuantizeLinearOptions::new()))?;
    let blocks = quantize(x, Scheme::NVFP4, options)?;
    black_box([
        dequantize_linear(&codes.view(), scale, None, black_box(DequantizeLinearOptions::new()))?,
        dequantize(&blocks.view(), black_box(DType::BF16))?,
        gather(&blocks.view(), &[1][..].into(), DType::F32)?,
        fake_quantize(x, Scheme::MXFP8, options)?,
        dynamic_quantize_linear(x)?.0,
    ]);
    Ok(())
}
