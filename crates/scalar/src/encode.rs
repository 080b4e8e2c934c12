//! From an exact value to the code of a target type: the rules of Cast.

use narrowcast_types::{CastOptions, DType, FloatFormat, Kind, RoundMode, Specials};

use crate::value::{Magnitude, Value};

/// Casts one element. Bits of `code` above the source's width are ignored.
#[inline(always)]
pub fn cast_code(code: u64, from: DType, to: DType, options: CastOptions) -> u64 {
    let code = low_bits(code, from);
    if from == to && to != DType::Bool {
        return code;
    }
    if (from, to) == (DType::BF16, DType::F32) {
        // The one widening that leaves a signalling NaN as it is.
        return code << 16;
    }
    let value = Value::of(code, from);
    match Kind::of(to) {
        Kind::Float(format) => to_float(value, format, options.saturate),
        Kind::PowerOfTwo => to_power_of_two(value, options),
        Kind::Signed | Kind::Unsigned if from.is_float() && !to.is_sub_byte() => {
            truncate_and_clamp(value, to)
        }
        Kind::Signed | Kind::Unsigned => round_and_wrap(value, to),
        Kind::Bool => u64::from(!value.is_zero()),
        Kind::Opaque => panic!("{to} is not numeric"),
    }
}

pub fn low_bits(code: u64, dtype: DType) -> u64 {
    code & (u64::MAX >> (64 - dtype.bits()))
}

#[inline(always)]
fn to_float(value: Value, format: FloatFormat, saturate: bool) -> u64 {
    let sign = if value.negative { format.sign() } else { 0 };
    let is_wide = format.bits() > 8;
    let overflow = match format.specials {
        Specials::AllFinite => sign | format.max_finite(),
        _ if saturate && !is_wide => sign | format.max_finite(),
        Specials::Ieee => sign | format.exponent(),
        Specials::TopIsNan => sign | format.nan(),
        Specials::NegativeZeroIsNan => format.nan(),
    };
    match value.magnitude {
        Magnitude::Nan { payload } => match format.specials {
            Specials::Ieee if is_wide => sign | format.nan() | payload >> (64 - format.mantissa_bits),
            Specials::Ieee | Specials::TopIsNan => sign | format.nan(),
            Specials::NegativeZeroIsNan => format.nan(),
            // ONNX's reference gives a zero of the opposite sign.
            Specials::AllFinite => sign ^ format.sign(),
        },
        Magnitude::Infinite => overflow,
        Magnitude::Finite { significand, exponent } => match nearest_code(significand, exponent, format) {
            0 if format.specials == Specials::NegativeZeroIsNan => 0,
            code if code > format.max_finite() => overflow,
            code => sign | code,
        },
    }
}

/// The unsigned code nearest to `significand` × 2^`exponent`, as if the exponent field had no top.
#[inline(always)]
fn nearest_code(significand: u64, exponent: i32, format: FloatFormat) -> u64 {
    code_by(significand, exponent, format, round_to_even)
}

/// Like `nearest_code`, where `round` turns the value, in steps of the format, into a whole number of them.
#[inline(always)]
pub fn code_by(significand: u64, exponent: i32, format: FloatFormat, round: impl Fn(u64, i32) -> u64) -> u64 {
    let Some(top_bit) = significand.checked_ilog2() else { return 0 };
    // Subnormals are spaced like the lowest normal binade.
    let lowest_binade = 1 - format.bias;
    let binade = (exponent + top_bit as i32).max(lowest_binade);
    let last_place = binade - format.mantissa_bits as i32;
    let steps = round(significand, exponent - last_place);
    // `steps` includes the leading 1, which supplies the last increment of the exponent field.
    (((binade - lowest_binade) as u64) << format.mantissa_bits) + steps
}

/// The low 64 bits of `significand` × 2^`exponent` rounded to an integer, ties to even.
#[inline(always)]
fn round_to_even(significand: u64, exponent: i32) -> u64 {
    let places = exponent.unsigned_abs();
    if exponent >= 0 {
        return significand.unbounded_shl(places);
    }
    if places > 64 {
        return 0;
    }
    let whole = significand.unbounded_shr(places);
    let rest = significand - whole.unbounded_shl(places);
    let half = 1 << (places - 1);
    whole + u64::from(rest > half || (rest == half && whole % 2 == 1))
}

#[inline(always)]
fn to_power_of_two(value: Value, options: CastOptions) -> u64 {
    const NAN: u64 = 0xFF;
    let (too_small, too_large) = if options.saturate { (0x00, 0xFE) } else { (NAN, NAN) };
    let (significand, exponent) = match value.magnitude {
        Magnitude::Nan { .. } => return NAN,
        _ if value.negative || value.is_zero() => return too_small,
        Magnitude::Infinite => return too_large,
        Magnitude::Finite { significand, exponent } => (significand, exponent),
    };
    let binade = exponent + significand.ilog2() as i32;
    let power = 1 << significand.ilog2();
    let excess = significand - power;
    if binade < -127 {
        return too_small;
    }
    if binade > 127 || (binade == 127 && excess > 0) {
        return too_large;
    }
    let goes_up = match options.round_mode {
        RoundMode::Down => false,
        RoundMode::Nearest => 2 * excess >= power,
        _ => excess > 0,
    };
    (binade + 127) as u64 + u64::from(goes_up)
}

fn truncate_and_clamp(value: Value, to: DType) -> u64 {
    let whole = match value.magnitude {
        Magnitude::Nan { .. } => 0,
        Magnitude::Finite { significand, exponent: exponent @ ..0 } => {
            i128::from(significand.unbounded_shr(exponent.unsigned_abs()))
        }
        // Past 2^64 every value clamps alike. A float's significand has 53 bits at most, so this fits.
        Magnitude::Finite { significand, exponent } => i128::from(significand) << exponent.min(64),
        Magnitude::Infinite => i128::MAX,
    };
    let codes = 1i128 << to.bits();
    let min = if Kind::of(to) == Kind::Signed { -codes / 2 } else { 0 };
    let signed = if value.negative { -whole } else { whole };
    low_bits(signed.clamp(min, min + codes - 1) as u64, to)
}

fn round_and_wrap(value: Value, to: DType) -> u64 {
    let Magnitude::Finite { significand, exponent } = value.magnitude else { return 0 };
    let whole = round_to_even(significand, exponent);
    low_bits(if value.negative { whole.wrapping_neg() } else { whole }, to)
}
