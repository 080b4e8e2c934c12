//! The maximum of each row of two to four elements, as in stereo samples, points and pixels.
//!
//! Each column of a register's worth of rows is loaded into a register of its own, so no lane is folded.

use narrowcast_types::{Rows, Sink};

use super::deliver;
use super::order::Order;
use crate::deinterleave::EveryNth;
use crate::driver::{Windows, read_ahead};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// Returns whether the rows were of that kind.
#[inline(always)]
pub fn try_max<S: Isa, O: Order<S>>(isa: S, rows: &Rows<'_>, sink: &mut Sink<'_>, prefetch: bool) -> bool {
    match EveryNth::<S, O::Key>::step_for(rows.stride).filter(|_| rows.stride == rows.width as isize) {
        Some(2) => max::<S, O, 2>(isa, rows, sink, prefetch),
        Some(3) => max::<S, O, 3>(isa, rows, sink, prefetch),
        Some(4) => max::<S, O, 4>(isa, rows, sink, prefetch),
        _ => return false,
    }
    true
}

#[inline(always)]
fn max<S: Isa, O: Order<S>, const COLUMNS: usize>(
    isa: S,
    rows: &Rows<'_>,
    sink: &mut Sink<'_>,
    prefetch: bool,
) {
    let (len, results) = (COLUMNS * S::BYTES, rows.count * O::Key::BYTES);
    Windows { bytes: rows.bytes, start: rows.start, count: results.div_ceil(S::BYTES), step: len, len }
        .for_each(
            #[inline(always)]
            |index, window| {
                if prefetch {
                    read_ahead(window.as_ptr(), len);
                }
                let columns = isa.load_channels::<O::Key, COLUMNS>(window);
                let mut keys = O::key(Vector::new(isa, columns[0]));
                for &column in &columns[1..] {
                    keys = O::max(keys, O::key(Vector::new(isa, column)));
                }
                deliver::<S, O>(keys, sink, index * S::BYTES, results);
            },
        );
}
