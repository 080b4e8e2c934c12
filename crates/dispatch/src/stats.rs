//! One-pass statistics, of one run and of the difference between two.

use narrowcast_scalar as scalar;
use narrowcast_types::{Difference, Stats, Storage};

use crate::{Backend, Fault, Traffic};

impl Backend {
    /// The statistics of `count` elements of any float type, packed or not.
    pub fn stats(self, src: &[u8], from: Storage, count: usize, traffic: &Traffic<'_>) -> Stats {
        let Some(tier) = self.tier else { return scalar::stats(src, from, count) };
        let found = narrowcast_kernels_stats::scan(tier, src, from, count, traffic);
        let mut stats = Stats::default();
        [stats.pos_inf_count, stats.neg_inf_count] = found.infinities;
        stats.nan_count = found.non_finite - stats.pos_inf_count - stats.neg_inf_count;
        stats.first_non_finite = found.first;
        if found.non_finite < count {
            [stats.min, stats.max] = found.range.map(|code| Some(scalar::to_f64(code, from.dtype())));
        }
        if self.has(Fault::Stats) {
            stats.pos_inf_count += core::mem::take(&mut stats.nan_count);
        }
        stats
    }

    /// How far `count` elements of f32 or f64 lie from as many of a reference, which comes first. It leaves out the
    /// shifted sums.
    pub fn difference(self, runs: [&[u8]; 2], from: Storage, count: usize) -> Difference {
        let given = if self.has(Fault::Difference) { [runs[1], runs[0]] } else { runs };
        // A damaged run is too rare for the kernel to spend instructions on.
        self.tier
            .and_then(|tier| narrowcast_kernels_stats::difference(tier, given, from.dtype()))
            .unwrap_or_else(|| scalar::difference(runs.map(|run| (run, from)), count))
    }
}
