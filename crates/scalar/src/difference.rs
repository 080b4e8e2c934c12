//! How far one run of values lies from another.

use narrowcast_types::{DType, Difference, Storage};

use crate::{read_code, to_f64};

/// A reference and another run, each with how it is stored.
type Runs<'a> = [(&'a [u8], Storage); 2];

/// The plain sums of `count` pairs.
pub fn difference(runs: Runs<'_>, count: usize) -> Difference {
    sums(runs, count, [1.0; 2])
}

/// Fills in the shifted sums of what was `found` in `count` pairs. Only a sum that is out of range takes another pass.
pub fn shift_sums(found: &mut Difference, runs: Runs<'_>, count: usize) {
    const UP: f64 = Difference::SHIFT;
    let plain = |found: &Difference| [found.squared_error, found.squared_reference];
    let is_zero = |side| match side {
        0 => found.max_abs_error == 0.0,
        _ => runs[0].0.iter().fold(0, |bits, byte| bits | byte) == 0,
    };
    found.shifted = core::array::from_fn(|side| match plain(found)[side] {
        // Shrinking comes before the subtraction, which could overflow, and growing after it for the same reason.
        f64::INFINITY => [plain(&sums(runs, count, [1.0 / UP, 1.0]))[side], f64::INFINITY],
        ..Difference::FAINT if !is_zero(side) => [0.0, plain(&sums(runs, count, [1.0, UP]))[side]],
        // Arithmetic that underflows is slow, and so small a sum is lost beside one that overflows.
        sum => [if sum > UP { sum / UP / UP } else { 0.0 }, sum * UP * UP],
    });
}

/// The values are multiplied by `before`, and what is to be squared by `after`.
#[inline(never)]
fn sums(runs: Runs<'_>, count: usize, [before, after]: [f64; 2]) -> Difference {
    let mut lanes = [Difference::default(); Difference::LANES];
    for index in 0..count {
        let [[reference, its_rest], [x, rest]] =
            runs.map(|(run, from)| parts(read_code(run, from, index), from.dtype()));
        let lane = &mut lanes[index % Difference::LANES];
        if reference.is_finite() && x.is_finite() {
            let error = (x * before - reference * before + (rest - its_rest) * before) * after;
            let reference = reference * before * after;
            lane.squared_error += error * error;
            lane.squared_reference += reference * reference;
            lane.max_abs_error = lane.max_abs_error.max(error.abs());
        } else if reference != x && !(reference.is_nan() && x.is_nan()) {
            lane.non_finite_count += 1;
        }
    }
    let mut all = Difference::default();
    lanes.into_iter().for_each(|lane| all.merge(lane));
    all
}

/// The nearest f64, and what that leaves out of an integer of 64 bits.
fn parts(code: u64, dtype: DType) -> [f64; 2] {
    let (nearest, low) = (to_f64(code, dtype), code % (1 << 32));
    let high = match dtype {
        DType::I64 => (code - low) as i64 as f64,
        DType::U64 => (code - low) as f64,
        _ => return [nearest, 0.0],
    };
    [nearest, high - nearest + low as f64]
}
