//! A program that tests for infinities and NaNs in every way.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    black_box([is_inf(x, IsInfOptions::new())?, is_nan(x)?]);
    black_box([is_inf_mask(x, IsInfOptions::new())?, is_nan_mask(x)?]);
    Ok(())
}
