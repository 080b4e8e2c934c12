//! The maximum of each long row, with a row from each quarter of the matrix read side by side.
//!
//! From memory, that is a fifth faster than any prefetches that the other loop can make in its own order.

use narrowcast_simd::driver::{Pace, Reader, STREAMS, Traffic, enter, stagger};
use narrowcast_simd::folds::fold_rows;
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Rows};

use crate::order::{Constants, Order};
use crate::run::merge_four;

/// Registers that are read from one row before the next has its turn, as [`merge_four`] takes them.
const STEP: usize = 4;
/// Bytes in the shortest row that it takes, which is one step in the widest registers.
const SHORTEST: usize = STEP * MAX_BYTES;

/// How to read such rows, if this loop suits them.
#[inline]
pub fn reader(rows: &Rows<'_>, traffic: &Traffic<'_>) -> Option<Reader> {
    let may_suit = traffic.is_in_memory() && rows.is_dense() && rows.width >= SHORTEST;
    let reader = may_suit.then(|| traffic.guide(Pace::Steady, rows.count * rows.width));
    reader.filter(|reader| reader.streams() == STREAMS)
}

/// Writes the results of all but the last few rows, and returns how many rows and bytes those are.
pub fn max_rows<S: Isa, O: Order>(
    constants: &Constants,
    rows: &Rows<'_>,
    mut out: Output<'_>,
    reader: Reader,
) -> (usize, usize) {
    let (order, gap) = (O::new(constants), stagger(rows.count, rows.width, STREAMS));
    enter(
        #[inline(always)]
        move |isa: S| {
            const { assert!(STREAMS * O::Key::BYTES <= S::BYTES) };
            let (len, width, size) = (STEP * S::BYTES, rows.width, O::Key::BYTES);
            // It prefetches already. Knowing that, LLVM makes no second copy of the loop.
            let reader = reader.or_next_page();
            for first in 0..gap {
                let band = u32::array(
                    #[inline(always)]
                    |stream| &rows.row(first + stream * gap)[..width],
                );
                let mut best = [order.accumulate(order.code(Vector::splat(isa, O::Key::MIN))); STREAMS];
                // The last step overlaps the one before it.
                for start in (0..width).step_by(len).map(|start| start.min(width - len)) {
                    for (best, row) in best.iter_mut().zip(band) {
                        let step = &row[start..][..len];
                        reader.fetch(step.as_ptr(), len);
                        *best = O::merge(*best, merge_four(isa, order, step));
                    }
                }
                let mut keys = u32::array(
                    #[inline(always)]
                    |stream| order.finish(best[stream]),
                );
                fold_rows(&mut keys, (STREAMS, S::BYTES), O::max);
                let results = order.result(keys[0]);
                for (stream, result) in results.bytes().chunks_exact(size).take(STREAMS).enumerate() {
                    out.write((first + stream * gap) * size, result);
                }
            }
            (STREAMS * gap, STREAMS * gap * size)
        },
    )
}
