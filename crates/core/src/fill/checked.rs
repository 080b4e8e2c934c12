//! Checked mode: a job runs on the backend and on the reference, and its result is handed over if they agree.

use narrowcast_dispatch::verify::Results;

use super::Job;
use crate::engine::Engine;
use crate::{Result, TensorViewMut, allocate};

#[cold]
pub fn run(engine: Engine<'_>, job: &dyn Job, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
    // The outputs are apart in memory, so their lengths add up without overflow.
    let bytes = outs.iter().map(|out| out.bytes.len()).sum();
    let results = Results::of(engine.backend, bytes, &mut |backend, mut all| {
        let stand_ins = outs.iter().map(|out| Ok(out.stand_in(all.take_front(out.bytes.len()))));
        job.run(Engine { backend, ..engine }, &mut allocate::collect(stand_ins)?)
    })?;
    let mut start = 0;
    for out in outs.iter() {
        let end = if job.has_parts() { bytes } else { start + out.bytes.len() };
        results.compare(job.call(), out.storage, start..end)?;
        start = end;
    }
    let mut rest = &results.actual[..];
    for out in outs {
        let own;
        (own, rest) = rest.split_at(out.bytes.len());
        out.bytes.write(0, own);
    }
    Ok(())
}
