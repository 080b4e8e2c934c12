//! The reduction of one contiguous run, which needs no plan and no kernel for rows or columns.

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{RunRanker, Traffic};
use narrowcast_types::{Output, Storage};

use super::{fill_with_identity, write_code};
use crate::engine::Engine;
use crate::fill::Job;
use crate::{Result, TensorViewMut, allocate};

/// A reduction of all the elements in `run`.
pub struct ReduceRun<'a> {
    pub ranker: &'a RunRanker,
    pub run: &'a [u8],
}

// SAFETY: the output holds one result, which is asserted, and every path writes it. The result for bools is 0 or 1.
unsafe impl Job for ReduceRun<'_> {
    fn call(&self) -> Call {
        Call { operator: self.ranker.ranking.extremum.operator(), input: self.ranker.ranking.dtype }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let [out] = outs else { panic!("a reduction has one output") };
        assert!(out.holds(Storage::unpacked(self.ranker.ranking.dtype), 1));
        self.fill(engine, out.bytes.reborrow())
    }
}

impl ReduceRun<'_> {
    #[inline]
    pub(super) fn fill(&self, engine: Engine<'_>, out: Output<'_>) -> Result<()> {
        let (&Self { ranker, run }, size) = (self, out.len());
        let volume = engine.volume(run.len());
        let reduce = |run: &[u8], out: Output<'_>| {
            write_code(ranker.all(engine.backend, run, &Traffic::reading(volume)), out);
        };
        if run.is_empty() {
            fill_with_identity(ranker.ranking, out);
        } else if let Some(workers) = engine.workers(volume) {
            // A piece is a multiple of 512 bytes, and so holds whole elements.
            let pieces = run.chunks(workers.stretch_len(run.len()));
            let mut partials = allocate::repeat(0, pieces.len() * size)?;
            workers
                .share(pieces.zip(partials.chunks_mut(size)), |(piece, out)| reduce(piece, Output::new(out)));
            reduce(&partials, out);
        } else {
            reduce(run, out);
        }
        Ok(())
    }
}
