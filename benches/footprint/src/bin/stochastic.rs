//! A program that rounds stochastically.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    black_box(cast_stochastic(x, black_box(DType::BF16), CastOptions::new(), RandomBits::new(1))?);
    Ok(())
}
