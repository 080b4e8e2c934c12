//! How far one run of values lies from another.

use narrowcast_types::{Difference, Storage};

use crate::{read_code, to_f64};

/// Of `count` pairs. Both runs are stored as `from`.
pub fn difference(runs: [&[u8]; 2], from: Storage, count: usize) -> Difference {
    let mut lanes = [Difference::default(); Difference::LANES];
    for index in 0..count {
        let [reference, x] = runs.map(|run| to_f64(read_code(run, from, index), from.dtype()));
        let lane = &mut lanes[index % Difference::LANES];
        if reference.is_finite() && x.is_finite() {
            let error = x - reference;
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
