//! Dequantizes chosen rows of prepared weights. A row is scattered over its panel, so this reads it as the reference does.

use narrowcast_dispatch::verify::Call;
use narrowcast_scalar::PLAIN_NAN;
use narrowcast_scalar::product::Row;
use narrowcast_types::Output;
use narrowcast_types::product::{SPAN, Weights};

use super::narrow;
use crate::engine::Engine;
use crate::fill::Job;
use crate::{DType, Result, TensorViewMut};

/// What a weight costs, for `Volume::or_work`.
const COST: usize = 256;

pub struct GatherPrepared<'a> {
    pub weights: Weights<'a>,
    /// The type of the codes that they were prepared from.
    pub element: DType,
    pub rows: &'a [usize],
}

// SAFETY: the output holds all the rows and is not bool, which is asserted. Each row is cut into spans, and `narrow`
// fills each.
unsafe impl Job for GatherPrepared<'_> {
    fn call(&self) -> Call {
        Call { operator: "Gather", input: self.element }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], Self { weights, rows, .. }) = (outs, self) else { panic!("it has one output") };
        let (to, columns) = (out.storage, weights.columns);
        assert!(out.holds(to, rows.len() * columns) && !out.is_rust_bool);
        let run = |(row, mut out): (usize, Output<'_>)| {
            let (row, span) = (Row::new(weights, row), &mut [0.0; SPAN]);
            let mut values = row.values().map(|value| if value.is_nan() { PLAIN_NAN } else { value });
            for first in (0..columns).step_by(SPAN) {
                let span = &mut span[..SPAN.min(columns - first)];
                span.fill_with(|| values.next().expect("each column has a value"));
                narrow(engine.backend, span, (out.take_front(to.bytes(span.len())), to));
            }
        };
        let mut out = out.bytes.reborrow();
        let workers = engine.workers(engine.volume(out.len()).or_work(rows.len() * columns, COST));
        let pieces = rows.iter().map(|&row| (row, out.take_front(to.bytes(columns))));
        match workers {
            Some(workers) => workers.share(pieces, run),
            None => pieces.for_each(run),
        }
        Ok(())
    }
}
