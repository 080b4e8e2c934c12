//! A program that reduces in every way.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    let options = ReduceOptions::new();
    black_box([reduce_max(x, &[], options)?, reduce_min(x, &[], options)?, reduce_max_abs(x, &[], options)?]);
    Ok(())
}
