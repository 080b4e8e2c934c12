//! A program that only finds the maximum of f32.

use std::hint::black_box;

fn main() {
    println!("{:?}", narrowcast::reduce_max_slice(black_box(&[1f32; 3][..])).unwrap().to_bits());
}
