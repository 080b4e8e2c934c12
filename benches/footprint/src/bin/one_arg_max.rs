//! A program that only finds the place of the largest f32.

use std::hint::black_box;

fn main() {
    println!("{}", narrowcast::arg_max_slice(black_box(&[1f32; 3][..])).unwrap());
}
