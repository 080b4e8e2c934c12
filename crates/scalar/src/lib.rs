//! The scalar reference: every operator one element at a time. Casts use exact integer arithmetic.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` instead.
//!
//! It is the definition that the SIMD kernels are checked against, so it is written to be read
//! beside the manual and not to be fast. The tests and checked mode spend most of their time in it, though, so the
//! steps for one element are always inlined. The compiler can then look at the types once for a whole loop.

#![no_std]
#![forbid(unsafe_code)]

mod codes;
mod difference;
mod encode;
pub mod gguf;
mod groups;
mod kernels;
mod order;
mod overflow;
pub mod packing;
pub mod product;
mod quantize;
mod scale_rules;
mod select;
mod stochastic;
mod value;

pub use codes::read_code;
pub use difference::{difference, shift_sums};
pub use encode::cast_code;
pub use groups::{dequantize_groups, largest_magnitude, quantize_groups, squared_error};
pub use kernels::{
    cast, copy_rows, deinterleave, interleave, is_inf, is_nan, max_all, max_columns, max_rows, scatter_rows,
    stats, to_f64,
};
pub use order::identity;
pub use overflow::{largest_finite_code, safe_scale, within};
pub use quantize::{PLAIN_NAN, dequantize, dynamic_factors, quantize, to_f32};
pub use scale_rules::{block_scales, held_magnitudes, overflows_scale, tensor_scale};
pub use select::{arg_extreme, sort_indices};
pub use stochastic::{random_keys, round_stochastically};
