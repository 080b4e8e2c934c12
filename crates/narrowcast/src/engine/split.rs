//! Copies the parts of a split.

use alloc::vec::Vec;

use narrowcast_dispatch::{Backend, Traffic, can_deal};
use narrowcast_types::{Output, Rows};
use smallvec::SmallVec;

use super::gather::{Strided, axes_of};
use super::map::{stretch_len, stretches};
use super::parallel::Team;
use super::{Elementwise, Engine, map_range};
use crate::ops::split::Cuts;
use crate::{TensorView, TensorViewMut};

/// Bytes of the source that all parts are served from before moving on, so that it is read only once.
const BAND: usize = 16 << 10;
/// With very many narrow parts, a kernel call must still get enough rows to pay for itself.
const ROWS_FOR_NARROW_PARTS: usize = 128;

pub fn split(engine: Engine<'_>, x: &TensorView<'_>, cuts: Cuts<'_>, outs: &mut [TensorViewMut<'_>]) {
    if x.is_empty() {
        return;
    }
    let (backend, bytes) = (engine.backend, x.len().saturating_mul(2 * x.storage.size()));
    let rows = as_rows(x, cuts.axis).filter(|_| !outs.iter().any(|out| out.is_rust_bool));
    let step = rows.map_or(0, |rows| rows.width / x.shape()[cuts.axis]);
    let team = engine.team(bytes);
    match (rows, team) {
        (Some(rows), None) => by_bands(backend, rows, cuts, step, outs, |out| out.bytes.reborrow(), bytes),
        (Some(rows), Some(team)) if rows.count >= team.pieces() => {
            let count = rows.count.div_ceil(team.pieces());
            let mut rests: Vec<_> = outs.iter_mut().map(|out| out.bytes.reborrow()).collect();
            let pieces = (0..rows.count).step_by(count).map(|first| {
                let rows = rows.window(first, count);
                let parts = cuts.ranges().zip(&mut rests);
                (
                    rows,
                    parts
                        .map(|(range, rest)| rest.take_front(rows.count * range.len() * step))
                        .collect::<Vec<_>>(),
                )
            });
            team.share(pieces, |(rows, mut outs)| {
                by_bands(backend, rows, cuts, step, &mut outs, |out| out.reborrow(), bytes)
            });
        }
        _ => by_parts(backend, team, x, cuts, outs, bytes),
    }
}

/// Serves all parts from one band of rows before the next. An index of the split axis is `step` bytes.
fn by_bands<T>(
    backend: Backend,
    rows: Rows<'_>,
    cuts: Cuts<'_>,
    step: usize,
    outs: &mut [T],
    output: impl Fn(&mut T) -> Output<'_>,
    bytes: usize,
) {
    let mut traffic = Traffic::of(bytes);
    let (size, len) = (rows.width / outs.len(), rows.count * rows.width);
    let is_dense = rows.stride == rows.width as isize;
    if is_dense
        && can_deal(outs.len(), rows.count * size, size)
        && cuts.ranges().all(|range| range.len() * step == size)
    {
        let mut outs: SmallVec<[_; 4]> = outs.iter_mut().map(output).collect();
        return backend.kernels.deal(&rows.bytes[rows.start..][..len], size, &mut outs, &traffic);
    }
    let band_rows = match size {
        // Whole cache lines of each part leave no line half written from one band to the next.
        ..64 => (BAND / rows.width).max(ROWS_FOR_NARROW_PARTS).next_multiple_of(64),
        64..1024 => (BAND / rows.width).max(1),
        // Each row of a part is worth a call, if that lets memory be read in order.
        _ if traffic.reads_ahead() => 1,
        _ => rows.count,
    };
    for first in (0..rows.count).step_by(band_rows) {
        let band = rows.window(first, band_rows);
        for (range, out) in cuts.ranges().zip(&mut *outs) {
            let part = Rows { start: band.start + range.start * step, width: range.len() * step, ..band };
            let out = &mut output(out);
            let out = out.slice(first * part.width..(first + part.count) * part.width);
            // Each part prefetches its own stretch of the next band.
            let share = band.offset(band.count).wrapping_add(range.start * step * band.count);
            traffic.sharing(rows.bytes.as_ptr().wrapping_add(share), |traffic| {
                backend.kernels.copy_rows(part.into(), out, traffic)
            });
        }
    }
}

/// Copies each part as a strided tensor of its own.
fn by_parts(
    backend: Backend,
    team: Option<Team<'_>>,
    x: &TensorView<'_>,
    cuts: Cuts<'_>,
    outs: &mut [TensorViewMut<'_>],
    bytes: usize,
) {
    let len = team.map_or(x.len(), |team| stretch_len(team, x.len()));
    let pieces = cuts.ranges().zip(outs).flat_map(|(range, out)| {
        let (part, op) = (cuts.view(x, range), Elementwise::copy(out.is_rust_bool));
        stretches(part.len(), len, out.bytes.reborrow(), x.storage)
            .map(move |(range, out)| (op, part.clone(), range, out))
    });
    let copy =
        |(op, part, range, out)| map_range(backend, op, &part, range, (out, x.storage), &Traffic::of(bytes));
    match team {
        Some(team) => team.share(pieces, copy),
        None => pieces.for_each(copy),
    }
}

/// The tensor as evenly spaced rows, each holding the split axis and all after it, if it is that simple.
fn as_rows<'a>(x: &TensorView<'a>, axis: usize) -> Option<Rows<'a>> {
    let size = x.storage.size();
    let start = x.offset() * size;
    let width = x.shape()[axis..].iter().product::<usize>();
    if Strided::new(x.bytes, start, size, axes_of(x).skip(axis)).run_len() != width {
        return None;
    }
    // With a whole row as the element, a run is rows that lie end to end.
    let width = width * size;
    let runs = Strided::new(x.bytes, start, width, axes_of(x).take(axis)).as_rows()?;
    match runs.count {
        1 => Some(Rows { count: runs.width / width, width, stride: width as isize, ..runs }),
        _ => (runs.width == width).then_some(runs),
    }
}
