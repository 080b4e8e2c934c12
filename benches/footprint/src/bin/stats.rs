//! A program that takes statistics.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    black_box((stats(x)?, difference(x, x)?));
    Ok(())
}
