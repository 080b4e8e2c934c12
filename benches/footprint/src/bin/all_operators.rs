//! A program that casts, reduces, tests, splits and quantizes in every way, on types that it learns at run time.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let (x, scale) = (TensorView::from(&[1f32; 32][..]), TensorView::from(&[2f32][..]));
    let (x, scale, reduce) = (black_box(&x), black_box(&scale), ReduceOptions::new());
    let nibbles = cast(x, black_box(DType::I4), CastOptions::new())?;
    let codes = quantize_linear(x, scale, None, black_box(QuantizeLinearOptions::new()))?;
    let blocks = quantize(x, black_box(Scheme::NVFP4), QuantizeOptions::new())?;
    black_box([
        cast_like(x, scale, CastOptions::new())?,
        pack(&unpack(&nibbles.view())?.view())?,
        reduce_max(x, &[], reduce)?,
        reduce_min(x, &[], reduce)?,
        reduce_max_abs(x, &[], reduce)?,
        is_inf(x, IsInfOptions::new())?,
        is_nan(x)?,
        dequantize_linear(&codes.view(), scale, None, black_box(DequantizeLinearOptions::new()))?,
        dequantize(&blocks.view(), black_box(DType::BF16))?,
    ]);
    black_box([is_inf_mask(x, IsInfOptions::new())?, is_nan_mask(x)?]);
    black_box(split_to_sequence(x, Split::Ones, SplitOptions::new())?);
    black_box(split_to_sequence_owned(x, Split::Ones, SplitOptions::new())?);
    println!("{:?}", stats(x)?);
    Ok(())
}
