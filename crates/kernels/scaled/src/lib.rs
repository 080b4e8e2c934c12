//! The kernels whose elements share scales: quantizing, dequantizing, and the scale of each block.
//!
//! `general` takes any values, scales and zero points. `choice` lists the types that have such a kernel, and the
//! others go through a tile of f32 and a cast. `blocks` has the kernels for what block quantization meets, which
//! is finite values under moderate scales. `by_lookup` dequantizes long runs to 16 bits.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

pub mod blocks;
mod by_lookup;
mod choice;
mod general;
mod steps;
pub mod whole_tensor;

use core::ops::Range;

use narrowcast_simd::driver::Traffic;
use narrowcast_types::{Encoding, Factors, Run};

pub use self::by_lookup::{Keys, LookupKernel, Planes, TablesKernel};
pub use self::choice::{dequantize, dequantize_by_lookup, quantize};

/// Maps a run under its factors. Dequantizing ignores the encoding.
///
/// # Panics
/// If the kernel does not match the storage, or the buffers do not hold exactly `count` elements.
pub type ScaledKernel = for<'o> fn(Run<'_, 'o>, &Factors<'_>, Encoding, &Traffic<'o>);

/// The bits of the scales from 2^-100 up to 2^100. Every small float times such a scale is normal in f32 and bf16,
/// with room to spare, so a kernel can add to exponents without a check.
const MODERATE: Range<u32> = (127 - 100) << 23..(127 + 100) << 23;

/// Whether `scale` lies from 2^-100 up to 2^100.
#[inline]
pub fn is_moderate(scale: f32) -> bool {
    MODERATE.contains(&scale.to_bits())
}
