//! The maximum of each row of two to four elements, as in stereo samples, points and pixels.
//!
//! Each column of a register's worth of rows is blended into a register of its own, so no lane is folded.

use narrowcast_types::{Rows, Sink};

use super::deliver;
use super::order::Order;
use crate::deinterleave::EveryNth;
use crate::driver::{Windows, read_ahead};
use crate::isa::Isa;
use crate::lane::Lane;

/// Returns whether the rows were of that kind.
#[inline(always)]
pub fn try_max<S: Isa, O: Order<S>>(isa: S, rows: &Rows<'_>, sink: &mut Sink<'_>, prefetch: bool) -> bool {
    // The loads grow with the square of the length.
    match EveryNth::<S, O::Key>::step_for(rows.stride).filter(|_| rows.stride == rows.width as isize) {
        Some(2) => max::<S, O>(isa, rows, 2, sink, prefetch),
        Some(3) => max::<S, O>(isa, rows, 3, sink, prefetch),
        Some(4) => max::<S, O>(isa, rows, 4, sink, prefetch),
        _ => return false,
    }
    true
}

#[inline(always)]
fn max<S: Isa, O: Order<S>>(isa: S, rows: &Rows<'_>, columns: usize, sink: &mut Sink<'_>, prefetch: bool) {
    let (every, size) = (EveryNth::<S, O::Key>::new(isa, columns), O::Key::BYTES);
    let (step, results) = (columns * S::BYTES, rows.count * size);
    // The last column's loads start, and so end, that many elements late.
    let len = step + (columns - 1) * size;
    Windows { bytes: rows.bytes, start: rows.start, count: results.div_ceil(S::BYTES), step, len }.for_each(
        #[inline(always)]
        |index, window| {
            if prefetch {
                read_ahead(window.as_ptr(), step);
            }
            let mut keys = O::key(every.blend(window, 0));
            for column in 1..columns {
                keys = O::max(keys, O::key(every.blend(window, column)));
            }
            deliver::<S, O>(every.sort(keys), sink, index * S::BYTES, results);
        },
    );
}
