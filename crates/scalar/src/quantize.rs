//! Quantizing and dequantizing under given scales. The arithmetic is IEEE's, in f32.

use narrowcast_types::{CastOptions, DType, Encoding, Factors, Kind, Run, Storage};

use crate::cast_code;
use crate::codes::{read_code, write_codes};

/// CPUs disagree on the sign and the payload of the NaNs that they compute, so all count as this one.
pub const PLAIN_NAN: f32 = f32::from_bits(0x7FC0_0000);

/// The value of a code. This and its inverse each hold a whole cast, so their many callers share one copy.
#[inline(never)]
pub fn to_f32(code: u64, from: DType) -> f32 {
    f32::from_bits(cast_code(code, from, DType::F32, CastOptions::new()) as u32)
}

#[inline(never)]
pub fn from_f32(value: f32, to: DType, saturate: bool) -> u64 {
    let value = if value.is_nan() { PLAIN_NAN } else { value };
    cast_code(value.to_bits().into(), DType::F32, to, CastOptions::new().saturate(saturate))
}

/// Each element's value, scale and zero point.
fn operands(
    src: &[u8],
    from: Storage,
    count: usize,
    factors: Factors<'_>,
) -> impl Iterator<Item = (f32, f32, Option<f32>)> {
    (0..count).map(move |index| {
        let (value, group) = (to_f32(read_code(src, from, index), from.dtype()), index / factors.group);
        (value, factors.scales[group], factors.zeros.map(|zeros| zeros[group]))
    })
}

/// Divides elements by their scales, and encodes the quotients.
pub fn quantize(Run { src, from, dst, to, count }: Run<'_, '_>, factors: Factors<'_>, encoding: Encoding) {
    let codes = operands(src, from, count, factors)
        .map(|(x, scale, zero)| code_of(x, scale, zero, to.dtype(), encoding));
    write_codes(codes, to, dst);
}

pub fn code_of(x: f32, scale: f32, zero: Option<f32>, to: DType, encoding: Encoding) -> u64 {
    let quotient = to_f32(from_f32(x / scale, encoding.precision, false), encoding.precision);
    match to {
        _ if quotient.is_nan() && encoding.nan_is_zero => 0,
        to if to.is_float() => from_f32(zero.map_or(quotient, |zero| quotient + zero), to, encoding.saturate),
        to => integer_code(quotient, zero.unwrap_or(0.0) as i64, to),
    }
}

fn integer_code(quotient: f32, zero: i64, to: DType) -> u64 {
    let codes = 1i64 << to.bits();
    let min = if Kind::of(to) == Kind::Signed { -codes / 2 } else { 0 };
    let value =
        if quotient.is_nan() { min } else { (nearest_integer(quotient) + zero).clamp(min, min + codes - 1) };
    (value & (codes - 1)) as u64
}

/// Rounds ties to even. It stops at a million, which is past the range of every code.
pub fn nearest_integer(x: f32) -> i64 {
    // The fraction of such a number is exact, as is the truncation.
    let x = x.clamp(-1e6, 1e6);
    let (whole, fraction) = (x as i64, (x - x as i64 as f32).abs());
    let goes_out = fraction > 0.5 || (fraction == 0.5 && whole % 2 != 0);
    whole + i64::from(goes_out) * if x < 0.0 { -1 } else { 1 }
}

/// DynamicQuantizeLinear's scale and zero point, for values from `min` to `max`.
pub fn dynamic_factors(min: f32, max: f32) -> (f32, u8) {
    let (min, max) = (min.min(0.0), max.max(0.0));
    let zero_under = |scale: f32| integer_code(-min / scale, 0, DType::U8) as u8;
    let scale = match (max - min) / 255.0 {
        _ if min == max => 1.0,
        f32::INFINITY => {
            let scale = max / 255.0 - min / 255.0;
            // The code that is farthest from the zero point must still stand for a finite value.
            let zero = zero_under(scale);
            return (scale.min((f32::MAX / f32::from(zero.max(255 - zero))).next_down()), zero);
        }
        scale => scale.max(f32::from_bits(1)),
    };
    (scale, zero_under(scale))
}

/// Takes the zero points from codes, and multiplies by their scales.
pub fn dequantize(Run { src, from, dst, to, count }: Run<'_, '_>, factors: Factors<'_>) {
    let values =
        operands(src, from, count, factors).map(|(x, scale, zero)| (x - zero.unwrap_or(0.0)) * scale);
    write_codes(values.map(|value| from_f32(value, to.dtype(), false)), to, dst);
}
