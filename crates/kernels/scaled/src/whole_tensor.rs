//! The factors that a whole tensor has one of. They share no code with the reference, so that it can check them.

use narrowcast_simd::isa::Baseline;
use narrowcast_simd::lane::pow2;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{ScaleRule, Scheme};

use crate::blocks::scales::reach;

/// The two-level rule's scale for a tensor whose largest finite magnitude is `amax`.
pub fn tensor_scale(scheme: Scheme, amax: f32) -> f32 {
    // A search tries up to six codes above the scale of the largest block.
    let top_scale = if scheme.scale_rule == ScaleRule::Search { 256.0 } else { 448.0 };
    let scale = Vector::splat(Baseline, amax) / (reach(scheme.element) * top_scale);
    f32::from_bits(scale.max(pow2(-100) as f32).first() as u32)
}

/// DynamicQuantizeLinear's scale and zero point, for finite values from `min` to `max`.
pub fn dynamic_factors(min: f32, max: f32) -> (f32, u8) {
    let splat = |value: f32| Vector::splat(Baseline, value);
    let (below, above) = (splat(-min).max(0.0).without_sign(), splat(max).max(0.0).without_sign());
    let (range, least) = (below + above, f32::from_bits(1));
    let overflows = range.eq(f32::INFINITY);
    let scale = overflows
        .select(above / 255.0 + below / 255.0, range.eq(0.0).select(1.0, (range / 255.0).max(least)));
    let zero = (below / scale).round_to_int().min(255).first() as u8;
    // The code that is farthest from the zero point must stand for a finite value, so the quotient steps down a place.
    let largest = (splat(f32::MAX) / f32::from(zero.max(!zero))).unsigned() - 1;
    (f32::from_bits(overflows.select(scale.min(largest.cast()), scale).first() as u32), zero)
}
