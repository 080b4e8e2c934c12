//! The maximum of a run, of each row and of each column, in the order that a `Ranking` names.

pub use narrowcast_kernels_reduce::SELF_CONTAINED_ROW;
use narrowcast_kernels_reduce::{Reduction, RowReduction, RunReduction};
use narrowcast_scalar as scalar;
use narrowcast_types::{Error, Extremum, Matrices, PerType, Ranking, Rows, Sink, per_type};

use crate::self_test::{Trial, WIDTHS};
use crate::{Backend, Policy, Traffic, Volume};

/// A ranking together with its kernels. Made in a `const`, it links no others.
///
/// Sub-byte elements take a byte each. No input may be empty, and no stride negative.
#[derive(Clone, Copy, Debug)]
pub struct Ranker {
    /// The operator and the type.
    pub ranking: Ranking,
    kernels: Reduction,
}

impl Ranker {
    /// There is none if the operator does not take the type.
    pub const fn of(ranking: Ranking) -> Option<Self> {
        match Reduction::of(ranking) {
            Some(kernels) => Some(Self { ranking, kernels }),
            None => None,
        }
    }

    /// Like `of`, from a table. Working it out would be a sixth of what a short call costs.
    #[inline]
    pub fn find(Ranking { extremum, dtype }: Ranking) -> Option<&'static Self> {
        const fn all(extremum: Extremum) -> PerType<Option<Ranker>> {
            per_type!(|dtype| Ranker::of(extremum.of(dtype)))
        }
        static RANKERS: [PerType<Option<Ranker>>; 3] =
            [all(Extremum::Max), all(Extremum::Min), all(Extremum::MaxAbs)];
        RANKERS[extremum as usize].get(dtype).as_ref()
    }

    /// The part of it that reduces runs and rows.
    #[inline]
    pub const fn for_rows(&self) -> RowRanker {
        RowRanker { ranking: self.ranking, kernels: self.kernels.of_rows }
    }

    /// The part of it that reduces one run.
    #[inline]
    pub const fn for_runs(&self) -> RunRanker {
        self.for_rows().for_runs()
    }

    /// What ranks highest in each column of each matrix.
    pub fn columns(
        &self,
        backend: Backend,
        matrices: Matrices<'_>,
        mut sink: Sink<'_>,
        traffic: &Traffic<'_>,
    ) {
        match backend.tier {
            Some(tier) => self.kernels.columns(tier, &matrices, &mut sink, traffic),
            None => scalar::max_columns(self.ranking, matrices, sink),
        }
    }
}

/// A ranking together with its kernels for runs and rows. It links none for columns.
#[derive(Clone, Copy, Debug)]
pub struct RowRanker {
    /// The operator and the type.
    pub ranking: Ranking,
    kernels: RowReduction,
}

impl RowRanker {
    /// For the maximum or the minimum of a numeric type. Called in a `const`, it links no other's kernels.
    pub const fn of(Ranking { extremum, dtype }: Ranking) -> Self {
        const fn all(extremum: Extremum) -> PerType<Option<RowRanker>> {
            per_type!(|dtype| match Ranker::of(extremum.of(dtype)) {
                Some(ranker) => Some(ranker.for_rows()),
                None => None,
            })
        }
        static RANKERS: [PerType<Option<RowRanker>>; 2] = [all(Extremum::Max), all(Extremum::Min)];
        RANKERS[extremum as usize].get(dtype).expect("every numeric type has both")
    }

    /// The part of it that reduces one run.
    #[inline]
    pub const fn for_runs(&self) -> RunRanker {
        RunRanker { ranking: self.ranking, kernel: self.kernels.of_run }
    }

    /// What ranks highest in each row.
    pub fn rows(&self, backend: Backend, mut rows: Rows<'_>, mut sink: Sink<'_>, traffic: &Traffic<'_>) {
        let size = self.ranking.dtype.bits().div_ceil(8);
        if backend.has_fault("ReduceMax") && rows.width > size {
            rows = rows.columns(0..rows.width - size);
        }
        match backend.tier {
            Some(tier) => self.kernels.rows(tier, &rows, &mut sink, traffic),
            None => scalar::max_rows(self.ranking, rows, sink),
        }
    }
}

/// A ranking together with its kernel for one run. Made in a `const`, it links no other.
#[derive(Clone, Copy, Debug)]
pub struct RunRanker {
    /// The operator and the type.
    pub ranking: Ranking,
    kernel: RunReduction,
}

impl RunRanker {
    /// There is none if the operator does not take the type.
    pub const fn of(ranking: Ranking) -> Option<Self> {
        match Ranker::of(ranking) {
            Some(ranker) => Some(ranker.for_runs()),
            None => None,
        }
    }

    /// The code that ranks highest in `src`, which is not empty.
    #[inline]
    pub fn all(&self, backend: Backend, src: &[u8], traffic: &Traffic<'_>) -> u64 {
        match backend.tier {
            Some(tier) => self.kernel.all(tier, src, traffic),
            None => scalar::max_all(self.ranking, src),
        }
    }
}

pub fn self_test(trial: &Trial<'_>) -> Result<(), Error> {
    let (to, size, traffic) = (trial.from, trial.from.size(), &Traffic::cached());
    for ranker in Extremum::ALL.into_iter().filter_map(|extremum| Ranker::find(extremum.of(to.dtype()))) {
        let operator = ranker.ranking.extremum.operator();
        for columns in WIDTHS {
            let rows = Rows::dense(trial.src, columns * size);
            trial.compare(operator, (to, 1), &|backend, mut dst| {
                dst.write(0, &ranker.for_runs().all(backend, rows.row(0), traffic).to_le_bytes()[..size]);
            })?;
            trial.compare(operator, (to, rows.count), &|backend, dst| {
                ranker.for_rows().rows(backend, rows, Sink::Write(dst), traffic);
            })?;
            trial.compare(operator, (to, columns), &|backend, dst| {
                ranker.columns(backend, rows.into(), Sink::Write(dst), traffic);
            })?;
        }
        // Long rows from memory may have a loop of their own.
        let repeated = trial.src.repeat(5);
        let rows = Rows::dense(&repeated, 264);
        let in_memory =
            &Traffic::reading(Volume { bytes: usize::MAX, multiplier: 1 << 20, policy: Policy::Turns });
        trial.compare(operator, (to, rows.count), &|backend, dst| {
            ranker.for_rows().rows(backend, rows, Sink::Write(dst), in_memory);
        })?;
    }
    Ok(())
}
