//! A program that searches in every way.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    black_box([
        arg_max(x, ArgOptions::new())?,
        arg_min(x, ArgOptions::new())?,
        top_k(x, 2, TopKOptions::new())?.0,
    ]);
    Ok(())
}
