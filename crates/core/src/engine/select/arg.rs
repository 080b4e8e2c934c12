//! ArgMax and ArgMin.

use core::ops::Range;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{ArgSearch, Backend, Traffic};
use narrowcast_types::{Output, Storage};

use super::lines::{Lines, Picker, Picks};
use super::write_indices;
use crate::engine::Engine;
use crate::engine::parallel::stretches;
use crate::engine::runs::Axis;
use crate::engine::strided::Strided;
use crate::engine::{TILE, Tile};
use crate::fill::Job;
use crate::{Result, TensorView, TensorViewMut};

/// The index of the extreme of each line. No line is empty.
pub struct FindExtremes<'a> {
    pub operator: &'static str,
    pub search: &'a ArgSearch,
    pub x: &'a TensorView<'a>,
}

impl Picker for ArgSearch {
    fn k(&self) -> usize {
        1
    }

    fn room(&self, _: Backend, _: usize) -> usize {
        0
    }

    fn pick(&self, backend: Backend, src: &[u8], _: &mut [u128], found: &mut [u64], traffic: &Traffic<'_>) {
        self.rows(backend, src, found, traffic);
    }
}

// SAFETY: the output holds an index for each line and is not bool, which is asserted. Each path visits every line.
unsafe impl Job for FindExtremes<'_> {
    fn call(&self) -> Call {
        Call { operator: self.operator, input: self.x.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { search, x, .. }) = (outs, self) else { panic!("it has one output") };
        let (last, size, to) = (x.shape().len() - 1, x.storage.size(), out.storage);
        let (len, stride) = (x.shape()[last], x.strides()[last]);
        assert!(out.holds(to, x.len() / len) && !out.is_rust_bool && search.ranking().dtype == x.dtype());
        if x.is_empty() {
            return Ok(());
        }
        let volume = engine.volume_of(x, 0);
        if let Some(line) =
            x.contiguous_bytes().filter(|_| x.len() == len && engine.workers(volume).is_none())
        {
            // Setting up for many lines would take as long as reading this one, if it is a model's logits.
            let found = &mut [0];
            search.rows(engine.backend, line, found, &Traffic::reading(volume));
            out.bytes.write(0, &found[0].to_le_bytes()[..to.size()]);
            return Ok(());
        }
        if (stride != 1 || len == 1) && search.takes_columns(len) {
            let firsts = &Strided::of(&x.narrowed(last, 0..1, true)?);
            if firsts.run_len() * size >= ArgSearch::NARROWEST_COLUMNS {
                let down = Axis { len, stride: if len > 1 { stride * size as isize } else { 0 } };
                let (count, volume) = (x.len() / len, engine.volume_of(x, out.bytes.len()));
                let run = |(lines, out)| {
                    // SAFETY: `firsts` is `x` at the first index of that axis.
                    Traffic::scope(volume, |traffic| unsafe {
                        self.by_columns(engine.backend, (firsts, down), lines, (out, to), traffic)
                    });
                };
                match engine.workers(volume) {
                    Some(workers) => workers
                        .share(stretches(count, workers.stretch_len(count), out.bytes.reborrow(), to), run),
                    None => run((0..count, out.bytes.reborrow())),
                }
                return Ok(());
            }
        }
        Lines::new(engine, search, x, &Strided::of(x))
            .fill(engine, Picks { indices: (out.bytes.reborrow(), to), values: None })
    }
}

impl FindExtremes<'_> {
    /// For lines that lie side by side, as the columns of matrices whose first rows are the runs of `firsts`.
    ///
    /// # Safety
    /// As for [`Strided::rows_along`].
    unsafe fn by_columns<'o>(
        &self,
        backend: Backend,
        (firsts, down): (&Strided<'_>, Axis),
        mut lines: Range<usize>,
        (mut out, to): (Output<'o>, Storage),
        traffic: &Traffic<'o>,
    ) {
        // Wider tiles overflow the first cache and take longer to clear, but make streams that the hardware can follow.
        let (mut small, mut large);
        let size = self.x.storage.size();
        let tiles: &mut [u8] = match traffic.is_far() && firsts.run_len() * size > TILE {
            true => {
                large = Tile([0; 8 * TILE]);
                &mut large.0
            }
            false => {
                small = Tile([0; 2 * TILE]);
                &mut small.0
            }
        };
        let (indices, keys) = tiles.split_at_mut(tiles.len() / 2);
        let [fewest, most] = [ArgSearch::NARROWEST_COLUMNS, keys.len()].map(|bytes| bytes / size);
        let cached = traffic.with_cached_output();
        while !lines.is_empty() {
            let rest = firsts.run_len() - lines.start % firsts.run_len();
            let count = rest.min(lines.len()).min(most);
            // Too few columns borrow their neighbours: those after them, or else those before.
            let (before, width) = (fewest.saturating_sub(rest), count.max(fewest) * size);
            // SAFETY: as the caller promises.
            let rows = unsafe { firsts.rows_along(down, lines.start - before, width) };
            self.search.columns(backend, rows, [&mut indices[..width], keys], traffic);
            let (found, out) = (&indices[before * size..][..count * size], out.take_front(to.bytes(count)));
            // A short piece ends in a line half written, and streaming around that costs more than it saves.
            write_indices(
                backend,
                (found, size),
                (out, to),
                if count * size >= TILE { traffic } else { &cached },
            );
            lines.start += count;
        }
    }
}
