//! One-pass statistics, of one run and of the difference between two.

use narrowcast_kernels_stats::Scanner;
use narrowcast_scalar as scalar;
use narrowcast_types::{DType, Difference, Error, Stats, Storage};

use crate::self_test::{COUNT, Trial};
use crate::verify::{Call, fields_against_scalar};
use crate::{Backend, Traffic};

impl Backend {
    /// The statistics of `count` elements of any float type, packed or not.
    pub fn stats(
        self,
        scanner: Scanner,
        (src, from, count): (&[u8], Storage, usize),
        traffic: &Traffic<'_>,
    ) -> Stats {
        let Some(tier) = self.tier else { return scalar::stats(src, from, count) };
        let found = scanner.run(tier, src, from, count, traffic);
        let mut stats = Stats::default();
        [stats.pos_inf_count, stats.neg_inf_count] = found.infinities;
        stats.nan_count = found.non_finite - stats.pos_inf_count - stats.neg_inf_count;
        stats.first_non_finite = found.first;
        if found.non_finite < count {
            [stats.min, stats.max] = found.range.map(|code| Some(scalar::to_f64(code, from.dtype())));
        }
        if self.has_fault("Stats") {
            stats.pos_inf_count += core::mem::take(&mut stats.nan_count);
        }
        stats
    }

    /// How far `count` elements of f32 or f64 lie from as many of a reference, which comes first. It leaves out the
    /// shifted sums.
    pub fn difference(self, runs: [&[u8]; 2], from: Storage, count: usize) -> Difference {
        let given = if self.has_fault("Difference") { [runs[1], runs[0]] } else { runs };
        // A damaged run is too rare for the kernel to spend instructions on.
        self.tier
            .and_then(|tier| narrowcast_kernels_stats::difference(tier, given, from.dtype()))
            .unwrap_or_else(|| scalar::difference(runs.map(|run| (run, from)), count))
    }
}

pub fn self_test(&Trial { backend, src, from }: &Trial<'_>) -> Result<(), Error> {
    let call = |operator| Call { operator, input: from.dtype() };
    for count in [5, 128, COUNT].into_iter().filter(|_| from.dtype().is_float()) {
        fields_against_scalar(backend, call("Stats"), Stats::to_words, &|backend| {
            Ok(backend.stats(
                Scanner::of(from.dtype()),
                (&src[..from.bytes(count)], from, count),
                &Traffic::cached(),
            ))
        })?;
    }
    if matches!(from.dtype(), DType::F32 | DType::F64) {
        // The top byte makes each value lie near 1. Samples that are not finite would never reach the kernel.
        let mut finite = src.to_vec();
        finite.chunks_exact_mut(from.size()).for_each(|value| value[from.size() - 1] = 0x3F);
        let (count, len) = (COUNT / 2, from.bytes(COUNT / 2));
        fields_against_scalar(backend, call("Difference"), Difference::to_words, &|backend| {
            Ok(backend.difference([&finite[..len], &finite[len..2 * len]], from, count))
        })?;
    }
    Ok(())
}
