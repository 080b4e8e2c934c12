//! The orders in which reductions rank codes.

use narrowcast_types::{DType, Extremum, Kind, Ranking};

use crate::encode::low_bits;
use crate::quantize::{PLAIN_NAN, from_f32};
use crate::value::Value;

/// The result for no elements: the far end of the type's range, which is an infinity where it has one.
pub fn identity(Ranking { extremum, dtype }: Ranking) -> u64 {
    let all_ones = u64::MAX >> (64 - dtype.bits());
    let [lowest, highest] = match Kind::of(dtype) {
        Kind::Float(format) => [format.sign() | format.top(), format.top()],
        Kind::PowerOfTwo => [0, 0xFE],
        Kind::Signed => [all_ones / 2 + 1, all_ones / 2],
        Kind::Unsigned => [0, all_ones],
        Kind::Bool => [0, 1],
        Kind::Opaque => panic!("{dtype} is not numeric"),
    };
    match extremum {
        Extremum::Max => lowest,
        Extremum::Min => highest,
        Extremum::MaxAbs => 0,
    }
}

/// IEEE 754 `maximum` or `minimum` over `codes`, with the one NaN that every order of evaluation agrees on.
pub fn winner(codes: impl Iterator<Item = u64>, ranking: Ranking) -> u64 {
    let Ranking { extremum, dtype } = ranking;
    let direction = if extremum == Extremum::Min { -1 } else { 1 };
    let ranked = |code| (direction * rank(code, dtype), code);
    let mut best = ranked(identity(ranking));
    for mut code in codes.map(|code| low_bits(code, dtype)) {
        if Value::of(code, dtype).is_nan() {
            return from_f32(PLAIN_NAN, dtype, true);
        }
        if let (Extremum::MaxAbs, Kind::Float(format)) = (extremum, Kind::of(dtype)) {
            code &= !format.sign();
        }
        best = best.max(ranked(code));
    }
    let (_, code) = best;
    if dtype == DType::Bool { u64::from(code != 0) } else { code }
}

/// A number that grows with the value of a code that is not NaN.
#[inline(always)]
pub fn rank(code: u64, dtype: DType) -> i128 {
    let (code, top_bit) = (i128::from(code), 1 << (dtype.bits() - 1));
    match Kind::of(dtype) {
        // The -1 puts -0 below +0.
        Kind::Float(_) if code >= top_bit => -(code - top_bit) - 1,
        Kind::Signed if code >= top_bit => code - 2 * top_bit,
        _ => code,
    }
}
