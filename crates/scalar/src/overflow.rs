//! Block quantization gives no element a code whose value would overflow the type that the element had.

use narrowcast_types::{DType, Kind};

use crate::quantize::{from_f32, to_f32};

/// Under a scale below this, every code of `element` gives a finite value of the type `values`.
#[inline]
pub fn safe_scale([values, element]: [DType; 2]) -> f32 {
    const LARGEST_BF16: f32 = f32::from_bits(0x7F7F_0000);
    let above_codes = match Kind::of(element) {
        Kind::Float(format) => (format.max_finite() >> format.mantissa_bits) as i32 - format.bias + 1,
        _ => element.bits() as i32 - 1,
    };
    (if values == DType::F16 { 65504.0 } else { LARGEST_BF16 }) / (1 << above_codes) as f32
}

/// The magnitude of the largest code that gives a finite value under `scale`, or infinity if that is no limit.
pub fn largest_finite_code(scale: f32, types @ [values, element]: [DType; 2]) -> f32 {
    if scale < safe_scale(types) || scale.is_nan() {
        return f32::INFINITY;
    }
    let magnitude = |code: u64| if element.is_float() { to_f32(code, element) } else { code as f32 };
    let fits = |code| to_f32(from_f32(magnitude(code) * scale, values, false), values).is_finite();
    // Codes grow with their bits, and only NaNs and infinities lie above the largest.
    let with_bit =
        |code: u64, bit: usize| if fits(code | (1u64 << bit)) { code | (1u64 << bit) } else { code };
    magnitude((0..element.bits() - usize::from(element.is_float())).rev().fold(0, with_bit))
}

/// A value and a scale whose quotient is that of `x` and `scale`, or else the `largest` code if it lies beyond that.
#[inline]
pub fn within(largest: f32, x: f32, scale: f32) -> (f32, f32) {
    if (x / scale).abs() > largest { (largest.copysign(x), 1.0) } else { (x, scale) }
}
