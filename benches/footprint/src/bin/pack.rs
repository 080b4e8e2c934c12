//! A program that packs and unpacks codes in every form.

use std::hint::black_box;

use narrowcast::*;

fn main() -> Result<()> {
    let x = &black_box(TensorView::new(&[1u8; 64], &[2, 32])?);
    let options = black_box(PackOptions::new().bits(Some(3)));
    black_box(unpack_codes(&pack_codes(x, options)?.view(), 32, options)?);
    Ok(())
}
