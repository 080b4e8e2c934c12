//! Copies the parts of a concatenation.
//!
//! The result is a matrix, and each part is some of its columns. A row holds the joined axis and all after it.

use core::ops::Range;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Traffic, Volume, are_channels};
use narrowcast_types::{Output, OutputRows, Rows, Storage};

use super::Engine;
use super::map::{Map, repack};
use super::parallel::{Workers, stretches};
use super::split::{BAND, WIDE_PART};
use crate::fill::Job;
use crate::{DType, Result, TensorView, TensorViewMut};

/// With very many narrow parts, a kernel call must still get enough rows to pay for itself.
const FEWEST_ROWS: usize = 16;

/// Concat of tensors of numbers, of which there is at least one.
pub struct Join<'a> {
    pub parts: &'a [TensorView<'a>],
    /// The product of the axes before the joined one.
    pub rows: usize,
}

// SAFETY: the output is as long as all the parts, which is asserted, and every path copies each part whole to its own
// columns. Rust's bools go by parts, where `repack` makes them 0 or 1.
unsafe impl Job for Join<'_> {
    fn call(&self) -> Call {
        Call { operator: "Concat", input: self.parts[0].dtype() }
    }

    fn can_write(&self, out: &TensorViewMut<'_>) -> bool {
        let is_whole = |part: &TensorView<'_>| out.storage.is_whole(part.len() / self.rows.max(1));
        out.is_contiguous() && (!out.is_packed() || self.parts.iter().all(is_whole))
    }

    #[inline(always)]
    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { parts, rows }) = (outs, self) else { panic!("it has one output") };
        let (mut count, mut are_copies) = (0, !out.is_rust_bool);
        for part in parts {
            assert!(part.len().is_multiple_of(rows));
            count += part.len();
            are_copies &= part.storage == out.storage && part.is_contiguous();
        }
        assert!(self.can_write(out) && out.holds(out.storage, count));
        if count == 0 {
            return Ok(());
        }
        if !are_copies {
            return self.by_parts(engine, count / rows, out);
        }
        let out = out.bytes.reborrow();
        let (width, volume) = (out.len() / rows, engine.volume(out.len().saturating_mul(2)));
        match engine.workers(volume) {
            None if self.are_wide(width) && !Traffic::reading(volume).is_in_memory() => {
                self.by_rows(engine.backend, 0, OutputRows::dense(out, width), volume);
            }
            workers => self.in_pieces(engine.backend, workers, out, volume),
        }
        Ok(())
    }
}

impl Join<'_> {
    /// Whether `by_rows` suits a result whose rows have `width`.
    #[inline(always)]
    fn are_wide(&self, width: usize) -> bool {
        width / WIDE_PART >= self.parts.len()
    }

    #[inline(never)]
    fn in_pieces(&self, backend: Backend, workers: Option<Workers<'_>>, out: Output<'_>, volume: Volume) {
        let (rows, len, width) = (self.rows, out.len(), out.len() / self.rows);
        // Only that way can stream, and can cut a row among threads.
        let in_order = (rows == 1 || self.are_wide(width))
            && (Traffic::reading(volume).is_in_memory()
                || workers.is_some_and(|workers| rows < workers.pieces()));
        let run = |(bytes, out): (Range<usize>, _)| match in_order {
            true => {
                Traffic::scope(volume, |traffic| self.in_order(backend, (bytes.start, width), out, traffic))
            }
            false if self.are_wide(width) => {
                self.by_rows(backend, bytes.start / width, OutputRows::dense(out, width), volume)
            }
            false => self.by_bands(backend, bytes.start / width..bytes.end / width, out, volume),
        };
        match workers {
            Some(workers) => {
                let piece =
                    if in_order { workers.stretch_len(len) } else { rows.div_ceil(workers.pieces()) * width };
                workers.share(stretches(len, piece, out, Storage::onnx(DType::U8)), run);
            }
            None => run((0..len, out)),
        }
    }

    /// The parts that are not empty, which are all contiguous.
    fn matrices(&self) -> impl Iterator<Item = Rows<'_>> {
        let bytes =
            self.parts.iter().filter_map(TensorView::contiguous_bytes).filter(|bytes| !bytes.is_empty());
        bytes.map(|bytes| Rows::dense(bytes, bytes.len() / self.rows))
    }

    /// Fills `out` with the bytes from `start` on of a result whose rows have `width`, one row of one part at a time.
    fn in_order<'o>(
        &self,
        backend: Backend,
        (start, width): (usize, usize),
        mut out: Output<'o>,
        traffic: &Traffic<'o>,
    ) {
        let mut skipped = start % width;
        for row in start / width.. {
            for part in self.matrices() {
                let rest = part.row(row).get(skipped..).unwrap_or_default();
                let piece = &rest[..rest.len().min(out.len())];
                backend.copy_rows(&Rows::one(piece).into(), out.take_front(piece.len()), traffic);
                skipped = skipped.saturating_sub(part.width);
                if out.is_empty() {
                    return;
                }
            }
        }
    }

    /// Fills `out` with the rows of the result from `first` on, one after the other.
    #[inline(always)]
    fn by_rows(&self, backend: Backend, first: usize, mut out: OutputRows<'_>, volume: Volume) {
        let count = out.count;
        let parts = self.matrices().map(|part| (part.window(first, count), out.take_columns(part.width)));
        backend.move_parts(parts, Traffic::reading(volume).reader());
    }

    /// Fills `out` with the `rows` of the result. All parts write to one band of them while it is in the cache.
    fn by_bands(&self, backend: Backend, rows: Range<usize>, mut out: Output<'_>, volume: Volume) {
        let (width, count) = (out.len() / rows.len(), self.parts.len());
        let size = width / count;
        if are_channels(count, rows.len() * size, size)
            && self.parts.iter().all(|part| part.len() == self.parts[0].len())
        {
            let mut channels = [&[][..]; 4];
            for (channel, part) in channels.iter_mut().zip(self.matrices()) {
                *channel = part.window(rows.start, rows.len()).as_run().expect("the parts are contiguous");
            }
            return Traffic::scope(volume, |traffic| {
                backend.interleave(&channels[..count], size, out, traffic)
            });
        }
        let per_band = (BAND / width).max(FEWEST_ROWS);
        for first in rows.clone().step_by(per_band) {
            let count = per_band.min(rows.end - first);
            let (mut band, mut column) = (OutputRows::dense(out.take_front(count * width), width), 0);
            for part in self.matrices() {
                let columns = band.columns(column..column + part.width);
                backend.scatter_rows(part.window(first, count), columns, &Traffic::reading(volume));
                column += part.width;
            }
        }
    }

    /// Copies each part as a tensor of its own, into a strided view. A row of the result has `row_len` elements.
    #[inline(never)]
    fn by_parts(&self, engine: Engine<'_>, row_len: usize, out: &mut TensorViewMut<'_>) -> Result<()> {
        let mut column = 0;
        for x in self.parts {
            // This cannot fail, since the view has two axes and keeps to whole bytes.
            let mut columns =
                out.strided_in_bytes(&[self.rows, x.len() / self.rows], &[row_len as isize, 1], column)?;
            Map { op: repack(x.storage, &columns), x }.fill(engine, &mut columns);
            column += x.len() / self.rows;
        }
        Ok(())
    }
}
