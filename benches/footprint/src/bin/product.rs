//! A program that multiplies by weights of any scheme.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let blocks = TensorView::new(&[0u8; 36], &[2, 18])?;
    let w = prepare(&black_box(QuantizedView::from_gguf(GgufFormat::Q4_0, blocks)))?;
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    black_box((prepare_plain(x)?, linear(x, &w, black_box(None), black_box(LinearOptions::new()))?));
    black_box(gather_prepared(&w, &black_box([1][..].into()), black_box(DType::F32))?);
    Ok(())
}
