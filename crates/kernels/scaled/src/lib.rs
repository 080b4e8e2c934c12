//! The kernels whose elements share scales: quantizing, dequantizing, and the scale of each block.
//!
//! `general` takes any scales. `by_exponent` and `by_lookup` are shortcuts to the same bits. `choice` lists the
//! types that have a fused kernel, and the others go through a tile of f32 and a cast.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod by_exponent;
mod by_lookup;
mod choice;
mod general;
mod groups;
mod rules;
mod steps;

use narrowcast_simd::driver::Traffic;
use narrowcast_types::{Encoding, Factors, Run};

pub use self::by_lookup::{Keys, LookupKernel, Planes};
pub use self::choice::{apply_scale_rule, dequantize, dequantize_by_lookup, quantize, quantize_by_exponent};

/// Maps a run under its factors. Dequantizing ignores the encoding.
///
/// # Panics
/// If the kernel does not match the storage, or the buffers do not hold exactly `count` elements.
pub type ScaledKernel = for<'o> fn(Run<'_, 'o>, &Factors<'_>, Encoding, &Traffic<'o>);

/// Whether `scale` lies from 2^-100 up to 2^100. Every small float times such a scale is normal in f32 and bf16,
/// with room to spare, so the shortcuts can add to exponents without a check.
#[inline]
pub fn is_moderate(scale: f32) -> bool {
    scale.to_bits().wrapping_sub((127 - 100) << 23) < 200 << 23
}
