//! Copies the parts of a split.

use narrowcast_dispatch::{Backend, Traffic};
use narrowcast_types::Rows;

use super::gather::{Strided, axes_of};
use super::{Elementwise, map_range};
use crate::ops::split::Cuts;
use crate::{TensorView, TensorViewMut};

/// Bytes of the source that all parts are served from before moving on, so that it is read only once.
const BAND: usize = 16 << 10;
/// With very many narrow parts, a kernel call must still get enough rows to pay for itself.
const ROWS_FOR_NARROW_PARTS: usize = 128;

pub fn split(backend: Backend, x: &TensorView<'_>, cuts: Cuts<'_>, outs: &mut [TensorViewMut<'_>]) {
    if x.is_empty() {
        return;
    }
    let traffic = Traffic::of(x.len().saturating_mul(2 * x.storage.size()));
    let Some(rows) = as_rows(x, cuts.axis).filter(|_| !outs.iter().any(|out| out.is_rust_bool)) else {
        for (range, out) in cuts.ranges().zip(outs) {
            let (part, op) = (cuts.view(x, range), Elementwise::copy(out.is_rust_bool));
            map_range(backend, op, &part, 0..part.len(), out.output(), &traffic);
        }
        return;
    };
    let step = rows.width / x.shape()[cuts.axis];
    let parts_are_narrow = rows.width / outs.len() < 64;
    let band_rows = (BAND / rows.width).max(if parts_are_narrow { ROWS_FOR_NARROW_PARTS } else { 1 });
    for first in (0..rows.count).step_by(band_rows) {
        let band = rows.window(first, band_rows);
        for (range, out) in cuts.ranges().zip(&mut *outs) {
            let part = Rows { start: band.start + range.start * step, width: range.len() * step, ..band };
            let out = out.bytes.slice(first * part.width..(first + part.count) * part.width);
            backend.kernels.copy_rows(part.into(), out, &traffic);
        }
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
