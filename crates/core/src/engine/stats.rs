//! Statistics over any layout.

use core::ops::Range;

use narrowcast_dispatch::{Elementwise, Scanner, Traffic};

use super::Engine;
use super::window::Window;
use crate::{Result, Stats, TensorView, allocate};

pub fn stats(engine: Engine<'_>, scanner: Scanner, x: &TensorView<'_>) -> Result<Stats> {
    let (backend, volume, scratch_len) =
        (engine.backend, engine.volume_of(x, 0), Window::scratch_len(x, x.storage));
    let of_range = |scratch: &mut [u8], mut range: Range<usize>| {
        let traffic = if x.is_contiguous() { Traffic::reading(volume) } else { Traffic::cached() };
        let mut stats = Stats::default();
        Window::open(backend, x, (Elementwise::COPY, x.storage), scratch, |window| {
            while !range.is_empty() {
                let (src, count) = window.show(range.clone());
                stats.merge(backend.stats(scanner, (src, x.storage, count), &traffic), range.start);
                range.start += count;
            }
        });
        stats
    };
    let Some(workers) = engine.workers(volume) else {
        return Ok(of_range(&mut allocate::repeat(0, scratch_len)?, 0..x.len()));
    };
    let len = workers.stretch_len(x.len());
    let mut found = allocate::repeat(Stats::default(), x.len().div_ceil(len))?;
    let pieces = found.iter_mut().zip((0..x.len()).step_by(len));
    workers.share_with_scratch(scratch_len, pieces, |scratch, (found, start)| {
        *found = of_range(scratch, start..x.len().min(start + len));
    })?;
    let mut stats = Stats::default();
    found.into_iter().for_each(|piece| stats.merge(piece, 0));
    Ok(stats)
}
