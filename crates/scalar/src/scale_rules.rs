//! From a block's largest magnitude to its scale.

use narrowcast_types::{DType, FloatFormat, Kind, Output, ScaleRule, Scheme, Storage};

use crate::codes::write_codes;
use crate::quantize::{PLAIN_NAN, from_f32, to_f32};
use crate::value::{Magnitude, Value};

/// The stored scale for each largest magnitude. `tensor_scale` is 1 where the rule has none.
pub fn block_scales(amaxes: &[f32], dst: Output<'_>, scheme: Scheme, tensor_scale: f32) {
    let codes = amaxes.iter().map(|&amax| scale_code(amax, scheme, tensor_scale));
    write_codes(codes, Storage::onnx(scheme.scale_dtype), dst);
}

/// The stored scale of one block.
pub fn scale_code(amax: f32, scheme: Scheme, tensor_scale: f32) -> u64 {
    match scheme.scale_rule {
        _ if !amax.is_finite() => from_f32(PLAIN_NAN, scheme.scale_dtype, true),
        ScaleRule::Ratio | ScaleRule::TwoLevel | ScaleRule::Search => {
            let smallest = match scheme.scale_dtype {
                DType::F32 | DType::BF16 => f32::MIN_POSITIVE,
                dtype => to_f32(1, dtype),
            };
            from_f32((amax / reach(scheme.element) / tensor_scale).max(smallest), scheme.scale_dtype, true)
        }
        _ if amax == 0.0 => 0,
        rule => (shared_exponent(amax, scheme.element, rule) + 127).clamp(0, 254) as u64,
    }
}

/// The two-level rule's scale for a tensor whose largest finite magnitude is `amax`.
pub fn tensor_scale(scheme: Scheme, amax: f32) -> f32 {
    /// 2^-100, so that its product with any block's scale is a normal f32.
    const SMALLEST: f32 = f32::from_bits((127 - 100) << 23);
    // A search needs room above the scale of the largest block, and six codes above 256 comes the largest E4M3FN.
    let top_scale = if scheme.scale_rule == ScaleRule::Search { 256.0 } else { reach(scheme.scale_dtype) };
    (amax / (reach(scheme.element) * top_scale)).max(SMALLEST)
}

/// The least and the greatest largest magnitude that suit the two-level rule under `tensor_scale`.
pub fn held_magnitudes(scheme: Scheme, tensor_scale: f32) -> [f32; 2] {
    // Below 2^-7 an E4M3FN scale keeps fewer than three bits, and above 464 it no longer rounds to 448.
    [1.0 / 128.0, 464.0].map(|scale| (scale * reach(scheme.element) * tensor_scale).min(f32::MAX))
}

/// Whether the scale for a finite `amax` is too large for its type. Only f16 is so narrow.
pub fn overflows_scale(amax: f32, scheme: Scheme) -> bool {
    to_f32(scale_code(amax, scheme, 1.0), scheme.scale_dtype).is_infinite()
}

/// A float type's largest value, or half the range of an integer type.
fn reach(dtype: DType) -> f32 {
    match Kind::of(dtype) {
        Kind::Float(format) => to_f32(format.max_finite(), dtype),
        _ => ((1 << dtype.bits()) - 1) as f32 / 2.0,
    }
}

fn shared_exponent(amax: f32, element: DType, rule: ScaleRule) -> i32 {
    let ((exponent, significand), (emax, largest)) = (split(amax), split(reach(element)));
    let half_a_step = 1.0 / f64::from(2 << FloatFormat::of(element).mantissa_bits);
    let goes_up = match rule {
        ScaleRule::Even => significand >= 2.0 - half_a_step,
        ScaleRule::Ceil => significand > 1.0,
        ScaleRule::RCeil => significand > largest,
        _ => false,
    };
    exponent - emax + i32::from(goes_up)
}

/// floor(log2 `x`), and what is left of `x`, from 1 to 2.
fn split(x: f32) -> (i32, f64) {
    let Magnitude::Finite { significand, exponent } = Value::of(x.to_bits().into(), DType::F32).magnitude
    else {
        panic!("{x} is not finite")
    };
    let top_bit = significand.ilog2();
    (exponent + top_bit as i32, significand as f64 / f64::from(1 << top_bit))
}
