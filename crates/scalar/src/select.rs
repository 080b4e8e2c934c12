//! ArgMax, ArgMin and TopK, which compare values and not codes.

use narrowcast_types::{DType, Extremum, Ranking, Storage};

use crate::encode::low_bits;
use crate::order::rank;
use crate::read_code;
use crate::value::Value;

/// A number that grows with the value of `code`, and is the same for equal values. NaN has none.
fn worth(code: u64, dtype: DType) -> Option<i128> {
    let code = low_bits(code, dtype);
    match Value::of(code, dtype) {
        value if value.is_nan() => None,
        value if value.is_zero() => Some(0),
        _ if dtype == DType::Bool => Some(1),
        _ => Some(rank(code, dtype)),
    }
}

/// The place of the first or the `last` of the largest or the smallest of `codes`. NaN beats every number.
pub fn arg_extreme(
    Ranking { extremum, dtype }: Ranking,
    last: bool,
    codes: impl Iterator<Item = u64>,
) -> u64 {
    let direction = if extremum == Extremum::Min { -1 } else { 1 };
    let merit = |(index, code): (u64, u64)| {
        (worth(code, dtype).map_or(i128::MAX, |worth| direction * worth), if last { index } else { !index })
    };
    (0..).zip(codes).max_by_key(|&element| merit(element)).expect("the axis is not empty").0
}

/// Fills `order` with all the indices of `run`, sorted by their values. NaN is the largest, and ties go by index.
pub fn sort_indices(dtype: DType, largest_first: bool, run: &[u8], order: &mut [u128]) {
    let direction = if largest_first { -1 } else { 1 };
    let code = |index: u128| read_code(run, Storage::unpacked(dtype), index as usize);
    order.iter_mut().zip(0..).for_each(|(place, index)| *place = index);
    order.sort_unstable_by_key(|&index| (direction * worth(code(index), dtype).unwrap_or(i128::MAX), index));
}
