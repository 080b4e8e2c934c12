//! The three loops of each reduction.

use narrowcast_types::{Error, Extremum, Rows, Sink};

use super::{Trial, WIDTHS};
use crate::{Ranker, Traffic};

pub fn check(trial: &Trial<'_>) -> Result<(), Error> {
    let (to, size, traffic) = (trial.from, trial.from.size(), &Traffic::cached());
    for ranker in Extremum::ALL.into_iter().filter_map(|extremum| Ranker::of(extremum.of(to.dtype()))) {
        let operator = ranker.ranking.extremum.operator();
        for columns in WIDTHS {
            let rows = Rows::dense(trial.src, columns * size);
            trial.compare(operator, (to, 1), &|backend, mut dst| {
                dst.write(0, &ranker.for_runs().all(backend, rows.row(0), traffic).to_le_bytes()[..size]);
            })?;
            trial.compare(operator, (to, rows.count), &|backend, dst| {
                ranker.rows(backend, rows, Sink::Write(dst), traffic);
            })?;
            trial.compare(operator, (to, columns), &|backend, dst| {
                ranker.columns(backend, rows.into(), Sink::Write(dst), traffic);
            })?;
        }
    }
    Ok(())
}
