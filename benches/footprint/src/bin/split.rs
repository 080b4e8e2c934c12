//! A program that splits and joins.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1f32; 64], &[2, 32])?);
    black_box(split_to_sequence_owned(x, Split::Ones, SplitOptions::new())?);
    black_box(concat(&split_to_sequence(x, Split::Ones, SplitOptions::new())?, ConcatOptions::new())?);
    Ok(())
}
