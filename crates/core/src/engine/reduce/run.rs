//! The reduction of one contiguous run, which needs no plan and no kernel for rows or columns.

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, RunRanker, Traffic, Volume};
use narrowcast_types::{Output, Storage};

use super::{fill_with_identity, write_code};
use crate::engine::Engine;
use crate::engine::parallel::Workers;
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
    #[inline(always)]
    pub(super) fn fill(&self, engine: Engine<'_>, out: Output<'_>) -> Result<()> {
        let volume = engine.volume(self.run.len());
        match engine.workers(volume) {
            _ if self.run.is_empty() => fill_with_identity(self.ranker.ranking, out),
            Some(workers) => self.share(workers, (engine.backend, volume), out)?,
            None => write_code(self.ranker.all(engine.backend, self.run, &Traffic::reading(volume)), out),
        }
        Ok(())
    }

    #[inline(never)]
    fn share(
        &self,
        workers: Workers<'_>,
        (backend, volume): (Backend, Volume),
        out: Output<'_>,
    ) -> Result<()> {
        let reduce = |run: &[u8], out: Output<'_>| {
            write_code(self.ranker.all(backend, run, &Traffic::reading(volume)), out);
        };
        // A piece is a multiple of 512 bytes, and so holds whole elements.
        let (pieces, size) = (self.run.chunks(workers.stretch_len(self.run.len())), out.len());
        let mut partials = allocate::repeat(0, pieces.len() * size)?;
        workers.share(pieces.zip(partials.chunks_mut(size)), |(piece, out)| reduce(piece, Output::new(out)));
        reduce(&partials, out);
        Ok(())
    }
}
