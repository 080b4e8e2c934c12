//! A program that only casts f32 to f16.

use std::hint::black_box;

fn main() {
    let mut halves = [narrowcast::f16::ZERO; 3];
    let result = narrowcast::cast_slice(black_box(&[1f32; 3][..]), black_box(&mut halves[..]));
    println!("{:?}", result.unwrap()[0].to_bits());
}
