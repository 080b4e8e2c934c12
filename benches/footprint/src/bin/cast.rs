//! A program that casts between types which it learns at run time, and so can reach every cast.

use std::hint::black_box;

use narrowcast::{CastOptions, DType, TensorView};

fn main() {
    let x = TensorView::from(&[1f32; 3][..]);
    println!("{:?}", narrowcast::cast(black_box(&x), black_box(DType::F16), CastOptions::new()).unwrap());
}
