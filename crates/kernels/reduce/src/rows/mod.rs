//! The maximum of each row, for rows of any length.
//!
//! A batch of rows is brought into registers of keys, which then share their [folds](narrowcast_simd::folds).

mod channels;
mod long;
mod short;
pub mod streams;

use narrowcast_simd::driver::{Follower, Lookahead, Traffic, enter};
use narrowcast_simd::folds::fold_rows;
use narrowcast_simd::isa::{Isa, MAX_BYTES};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Rows, Sink};

use crate::order::{Constants, Order};
use crate::sink::deliver_all;

/// Registers of keys in a batch: enough to fill a register of results, even with one-byte lanes.
const BATCH: usize = MAX_BYTES;

pub fn max_rows<S: Isa, O: Order>(
    constants: &Constants,
    rows: &Rows<'_>,
    sink: &mut Sink<'_>,
    traffic: &Traffic<'_>,
) {
    let (order, lookahead) = (O::new(constants), traffic.lookahead(0, rows.is_dense()));
    enter(
        #[inline(always)]
        move |isa: S| {
            let lookahead = lookahead.on::<S>();
            if channels::try_max(isa, order, rows, sink, lookahead) {
                return;
            }
            let pitch = short::pitch::<S, O::Key>(rows);
            let spread = short::spread_indices::<S, O::Key>(isa, rows, pitch);
            let (per_register, is_short) = (S::BYTES / pitch, rows.width <= 2 * S::BYTES);
            // No result depends on these. Zeros take one call, where any other value takes a store for each.
            let mut keys = [Vector::splat(isa, O::Key::from_bits(0)); BATCH];
            // Of rows that lie far apart, it would fetch mostly the gaps.
            let are_close =
                per_register * rows.stride as usize <= if is_short { 2 * S::BYTES } else { Follower::STEP };
            let follower = &mut if are_close { lookahead } else { Lookahead::NONE }.follower(rows.address(0));
            for first in (0..rows.count).step_by(BATCH * per_register) {
                let batch = rows.window(first, BATCH * per_register);
                let live = batch.count.div_ceil(per_register).min(BATCH);
                let loaded = match is_short {
                    true => short::load(order, &batch, (live, pitch), spread, &mut keys, follower),
                    false => {
                        long::load(order, &batch, &mut keys[..live], (lookahead, follower));
                        (live, pitch)
                    }
                };
                fold_rows(&mut keys, loaded, O::max);
                let (start, len) = (first * O::Key::BYTES, batch.count * O::Key::BYTES);
                deliver_all(order, &keys, sink, start..start + len);
            }
        },
    );
}
