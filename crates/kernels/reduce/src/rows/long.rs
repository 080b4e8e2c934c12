//! Brings each row of more than two registers into a register of keys.

use narrowcast_simd::driver::{Follower, Lookahead, Reader, Windows};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::Rows;

use crate::order::Order;
use crate::run::{fold_fours, fold_run, merge_four};

/// From this many bytes, a row repays the hundred instructions that it takes to align its loads.
const ALIGNED_ROW: usize = 2048;

#[inline(always)]
pub fn load<S: Isa, O: Order>(
    order: O,
    rows: &Rows<'_>,
    keys: &mut [Vector<S, O::Key>],
    (lookahead, follower): (Lookahead, &mut Follower),
) {
    let (isa, width) = (keys[0].isa, rows.width);
    if width >= ALIGNED_ROW {
        fill(
            keys,
            Windows::of_rows(rows),
            None,
            #[inline(always)]
            |row| {
                fold_run(
                    isa,
                    order,
                    (row, Reader::PLAIN),
                    #[inline(always)]
                    |address, len| lookahead.fetch(address, len),
                )
            },
        );
    } else if width > 4 * S::BYTES {
        fill(
            keys,
            Windows::of_rows(rows),
            None,
            #[inline(always)]
            |row| fold_fours(isa, order, row, lookahead),
        );
    } else {
        fill(
            keys,
            Windows::of_rows(rows),
            Some(follower),
            #[inline(always)]
            |row| order.finish(merge_four(isa, order, row)),
        );
    }
}

/// There is no `follower` if `load` fetches for itself.
#[inline(always)]
fn fill<V>(
    keys: &mut [V],
    windows: Windows<'_>,
    mut follower: Option<&mut Follower>,
    load: impl Fn(&[u8]) -> V,
) {
    windows.for_each(
        #[inline(always)]
        |index, window| {
            if let Some(follower) = &mut follower {
                follower.reach(window.as_ptr());
            }
            keys[index] = load(window);
        },
    );
}
