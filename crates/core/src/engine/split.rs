//! Copies the parts of a split.

use core::ops::Range;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Elementwise, Traffic, Volume, are_channels};
use narrowcast_types::{Output, OutputRows, Rows};
use smallvec::SmallVec;

use super::Engine;
use super::cuts::Cuts;
use super::map::{Map, copy_for, map_strided, repack};
use super::parallel::{Workers, stretches};
use super::strided::Strided;
use crate::fill::Job;
use crate::{Result, TensorView, TensorViewMut, allocate};

/// Bytes of the source that all parts are served from before moving on, so that it is read only once.
pub(super) const BAND: usize = 16 << 10;
/// From this many bytes in a row of a part, it pays to copy a row of each part in turn.
pub(super) const WIDE_PART: usize = 1024;
/// With very many narrow parts, a kernel call must still get enough rows to pay for itself.
const ROWS_FOR_NARROW_PARTS: usize = 128;
/// Up to this many parts, the list of where each has got to lies on the stack.
const FEW_PARTS: usize = 32;

/// A split of a tensor of numbers, into copies. If it is packed, each part keeps to whole bytes.
pub struct CopyParts<'a> {
    pub x: &'a TensorView<'a>,
    pub cuts: Cuts<'a>,
}

// SAFETY: each output is as long as its part, which is asserted, and every path below copies each part whole.
// Rust's bools go by parts, where `copy_for` makes them 0 or 1.
unsafe impl Job for CopyParts<'_> {
    fn call(&self) -> Call {
        Call { operator: "SplitToSequence", input: self.x.dtype() }
    }

    fn has_parts(&self) -> bool {
        true
    }

    #[inline(always)]
    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let Self { x, cuts } = *self;
        let (per_index, mut is_packed) = (x.len().checked_div(cuts.axis_len).unwrap_or(0), x.is_packed());
        assert!(cuts.count == outs.len() && cuts.axis_len == x.shape()[cuts.axis]);
        let mut has_rust_bools = false;
        for (range, out) in cuts.ranges().zip(&*outs) {
            assert!(out.dtype() == x.dtype() && out.holds(out.storage, range.len() * per_index));
            (is_packed, has_rust_bools) = (is_packed | out.is_packed(), has_rust_bools | out.is_rust_bool);
        }
        if x.is_empty() {
            return Ok(());
        }
        if is_packed {
            return self.repack(engine, outs);
        }
        let (backend, volume) = (engine.backend, engine.volume(x.len().saturating_mul(2 * x.storage.size())));
        let rows = if has_rust_bools { None } else { as_rows(x, cuts.axis) };
        let bands = rows.map(|rows| Bands { backend, rows, cuts, step: rows.width / cuts.axis_len, volume });
        match (bands, engine.workers(volume)) {
            (Some(bands), None) if bands.are_wide() => {
                bands.copy_wide(outs.iter_mut().map(|out| out.bytes.reborrow()));
            }
            (Some(bands), None) => bands.copy_narrow(outs),
            (Some(bands), Some(workers)) if bands.rows.count >= workers.pieces() => {
                bands.share(workers, outs)?
            }
            (_, workers) => by_parts(backend, workers, self, outs, volume),
        }
        Ok(())
    }
}

impl CopyParts<'_> {
    #[inline(never)]
    fn repack(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let Self { x, cuts } = *self;
        // The views are all made first, since each may be refused memory.
        let parts = allocate::collect(cuts.ranges().map(|range| x.narrowed(cuts.axis, range, false)))?;
        for (x, out) in parts.iter().zip(outs) {
            Map { op: repack(x.storage, out), x }.fill(engine, out);
        }
        Ok(())
    }
}

/// A tensor as rows that each hold the split axis and all after it. All parts are served from one band of rows
/// before the next.
#[derive(Clone, Copy)]
struct Bands<'a> {
    backend: Backend,
    rows: Rows<'a>,
    cuts: Cuts<'a>,
    /// Bytes in an index of the split axis.
    step: usize,
    volume: Volume,
}

impl<'a> Bands<'a> {
    /// Whether `copy_wide` is the way. It does not stream.
    fn are_wide(self) -> bool {
        self.rows.width / WIDE_PART >= self.cuts.count && !Traffic::reading(self.volume).is_in_memory()
    }

    #[inline(always)]
    fn copy_wide<'o>(self, outs: impl Iterator<Item = Output<'o>>) {
        let parts =
            self.cuts.ranges().zip(outs).filter(|(range, _)| !range.is_empty()).map(|(range, out)| {
                let part = self.rows.columns(range.start * self.step..range.end * self.step);
                (part, OutputRows::dense(out, part.width))
            });
        self.backend.move_parts(parts, Traffic::reading(self.volume).reader());
    }

    #[inline(never)]
    fn copy_narrow(self, outs: &mut [TensorViewMut<'_>]) {
        if outs.len() > FEW_PARTS {
            return self.copy_to_many(outs);
        }
        let mut rests = SmallVec::<[_; FEW_PARTS]>::new();
        rests.extend(outs.iter_mut().map(|out| out.bytes.reborrow()));
        self.copy(&mut rests);
    }

    /// Fills `outs`, which are of no use afterwards.
    fn copy(self, outs: &mut [Output<'_>]) {
        let (rows, size) = (self.rows, self.rows.width / outs.len());
        let are_channels = are_channels(outs.len(), rows.count * size, size)
            && self.cuts.ranges().all(|range| range.len() * self.step == size);
        Traffic::scope(self.volume, |traffic| match rows.as_run() {
            Some(src) if are_channels => self.backend.deinterleave(src, size, outs, traffic),
            _ => self.bands(outs.len()).for_each(|(_, band)| {
                for (range, out) in self.cuts.ranges().zip(&mut *outs) {
                    let out = out.take_front(band.count * range.len() * self.step);
                    self.copy_part(band, range, out, traffic);
                }
            }),
        });
    }

    /// Like `copy`, with no list of outputs. Each is borrowed anew for each band, so each band needs a fence.
    fn copy_to_many(self, outs: &mut [TensorViewMut<'_>]) {
        for (first, band) in self.bands(outs.len()) {
            let parts = self.cuts.ranges().zip(&mut *outs);
            Traffic::scope(self.volume, |traffic| {
                for (range, out) in parts {
                    let width = range.len() * self.step;
                    self.copy_part(
                        band,
                        range,
                        out.bytes.slice(first * width..(first + band.count) * width),
                        traffic,
                    );
                }
            });
        }
    }

    #[inline(never)]
    fn share(self, workers: Workers<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let count = self.rows.count.div_ceil(workers.pieces());
        let pieces = (0..self.rows.count)
            .step_by(count)
            .map(|first| Self { rows: self.rows.window(first, count), ..self });
        let mut rests = allocate::collect(outs.iter_mut().map(|out| Ok(out.bytes.reborrow())))?;
        let mut all = allocate::reserve(pieces.len() * rests.len())?;
        for piece in pieces.clone() {
            let parts = self.cuts.ranges().zip(&mut rests);
            all.extend(
                parts.map(|(range, rest)| rest.take_front(piece.rows.count * range.len() * self.step)),
            );
        }
        workers.share(pieces.zip(all.chunks_mut(rests.len())), |(piece, outs)| match self.are_wide() {
            true => piece.copy_wide(outs.iter_mut().map(Output::reborrow)),
            false => piece.copy(outs),
        });
        Ok(())
    }

    /// Each band, and the index of its first row.
    fn bands(self, parts: usize) -> impl Iterator<Item = (usize, Rows<'a>)> {
        let rows = self.rows;
        let count = match rows.width / parts {
            // Whole cache lines of each part leave no line half written from one band to the next.
            ..64 => (BAND / rows.width).max(ROWS_FOR_NARROW_PARTS).next_multiple_of(64),
            64..WIDE_PART => (BAND / rows.width).max(1),
            // Each row of a part is worth a call, since that lets memory be read in order.
            _ => 1,
        };
        (0..rows.count).step_by(count).map(move |first| (first, rows.window(first, count)))
    }

    fn copy_part<'o>(self, band: Rows<'_>, range: Range<usize>, out: Output<'o>, traffic: &Traffic<'o>) {
        let part = band.columns(range.start * self.step..range.end * self.step);
        // Each part prefetches its own stretch of the next band.
        let share = band.address(band.count).wrapping_add(range.start * self.step * band.count);
        traffic.sharing(share, || self.backend.copy_rows(&part.into(), out, traffic));
    }
}

/// Copies each part as a strided tensor of its own.
#[inline(never)]
fn by_parts(
    backend: Backend,
    workers: Option<Workers<'_>>,
    &CopyParts { x, cuts }: &CopyParts<'_>,
    outs: &mut [TensorViewMut<'_>],
    volume: Volume,
) {
    let len = workers.map_or(x.len(), |workers| workers.stretch_len(x.len()));
    let pieces = cuts.ranges().zip(outs).flat_map(|(indices, out)| {
        let (op, count) = (copy_for(out), out.bytes.len() / x.storage.size());
        stretches(count, len, out.bytes.reborrow(), x.storage).map(move |piece| (op, indices.clone(), piece))
    });
    let copy = |(op, indices, (range, out)): (Elementwise, _, _)| {
        let part = Strided::of_part(x, cuts.axis, indices);
        Traffic::scope(volume, |traffic| {
            map_strided(backend, &op, (&part, x.storage), range, (out, x.storage), traffic)
        });
    };
    match workers {
        Some(workers) => workers.share(pieces, copy),
        None => pieces.for_each(copy),
    }
}

/// The tensor as evenly spaced rows, each holding the split axis and all after it, if it is that simple.
#[inline(always)]
fn as_rows<'a>(x: &TensorView<'a>, axis: usize) -> Option<Rows<'a>> {
    let width = x.shape()[axis..].iter().product::<usize>().checked_mul(x.storage.size())?;
    match x.contiguous_bytes() {
        Some(bytes) => Some(Rows::dense(bytes, width)),
        None => Strided::of(x).as_rows().filter(|runs| runs.width == width),
    }
}
