//! The kernels whose elements share scales. One kind takes anything, and two are shortcuts to the same bits.

pub mod by_exponent;
pub mod by_palette;
pub mod general;
mod groups;
pub mod rules;

use narrowcast_types::{Encoding, Factors, Output, Storage};

use crate::driver::Traffic;

/// Maps `count` elements under their factors. Dequantizing ignores the encoding.
///
/// # Panics
/// If the kernel does not match the storage, or the buffers do not hold exactly `count` elements.
pub type ScaledKernel = fn((&[u8], Storage), (Output<'_>, Storage), usize, &Factors<'_>, Encoding, &Traffic);

/// Whether `scale` lies from 2^-100 up to 2^100. Every small float times such a scale is normal in f32 and bf16,
/// with room to spare, so the shortcuts can add to exponents without a check.
#[inline]
pub fn is_moderate(scale: f32) -> bool {
    scale.to_bits().wrapping_sub((127 - 100) << 23) < 200 << 23
}
