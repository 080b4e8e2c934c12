//! The order in which ReduceMax ranks codes.

use narrowcast_types::{CastOptions, DType, Kind, Specials};

use crate::cast_code;
use crate::value::Value;

/// The maximum of no elements: -Inf, or the type's lowest value.
pub fn lowest(dtype: DType) -> u64 {
    match Kind::of(dtype) {
        Kind::Float(format) if format.specials == Specials::Ieee => format.sign() | format.exponent(),
        Kind::Float(format) => format.sign() | format.max_finite(),
        Kind::Signed => 1 << (dtype.bits() - 1),
        Kind::PowerOfTwo | Kind::Unsigned | Kind::Bool => 0,
        Kind::Opaque => panic!("{dtype} is not numeric"),
    }
}

/// IEEE 754 `maximum` over `codes`, with the one NaN that every order of evaluation agrees on.
pub fn maximum(codes: impl Iterator<Item = u64>, dtype: DType) -> u64 {
    let mut best = lowest(dtype);
    for code in codes {
        if Value::of(code, dtype).is_nan() {
            const QUIET_NAN: u64 = 0x7FC0_0000;
            return cast_code(QUIET_NAN, DType::F32, dtype, CastOptions::new());
        }
        if rank(code, dtype) > rank(best, dtype) {
            best = code;
        }
    }
    if dtype == DType::Bool { u64::from(best != 0) } else { best }
}

/// A number that grows with the value of a code that is not NaN.
fn rank(code: u64, dtype: DType) -> i128 {
    let (code, top_bit) = (i128::from(code), 1 << (dtype.bits() - 1));
    match Kind::of(dtype) {
        // The -1 puts -0 below +0.
        Kind::Float(_) if code >= top_bit => -(code - top_bit) - 1,
        Kind::Signed if code >= top_bit => code - 2 * top_bit,
        _ => code,
    }
}
