//! The maximum of each row of two to four elements, as in stereo samples, points and pixels.
//!
//! Each column of a register's worth of rows is loaded into a register of its own, so no lane is folded.

use narrowcast_simd::driver::{Lookahead, Windows};
use narrowcast_simd::every_nth::EveryNth;
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Rows, Sink};

use crate::order::Order;
use crate::sink::append;

/// Returns whether the rows were of that kind.
#[inline(always)]
pub fn try_max<S: Isa, O: Order>(
    isa: S,
    order: O,
    rows: &Rows<'_>,
    sink: &mut Sink<'_>,
    lookahead: Lookahead,
) -> bool {
    match EveryNth::<S, O::Key>::step_for(rows.stride).filter(|_| rows.is_dense()) {
        Some(2) => max::<S, O, 2>(isa, order, rows, sink, lookahead),
        Some(3) => max::<S, O, 3>(isa, order, rows, sink, lookahead),
        Some(4) => max::<S, O, 4>(isa, order, rows, sink, lookahead),
        _ => return false,
    }
    true
}

#[inline(always)]
fn max<S: Isa, O: Order, const COLUMNS: usize>(
    isa: S,
    order: O,
    rows: &Rows<'_>,
    sink: &mut Sink<'_>,
    lookahead: Lookahead,
) {
    let (len, results) = (COLUMNS * S::BYTES, rows.count * O::Key::BYTES);
    let (mut follower, mut rest) = (lookahead.follower(rows.address(0)), sink.slice(0..results));
    Windows::from_start_of(rows, results.div_ceil(S::BYTES), len, len).for_each(
        #[inline(always)]
        |_, window| {
            follower.reach(window.as_ptr());
            let columns = isa.load_channels::<O::Key, COLUMNS>(window);
            let mut codes = [Vector::new(isa, columns[0]); COLUMNS];
            for (codes, column) in codes.iter_mut().zip(columns) {
                *codes = Vector::new(isa, column);
            }
            append(order, order.result_of(codes), &mut rest);
        },
    );
}
