//! Hands a register of results over.

use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Sink};

use crate::order::Order;

/// Hands over `keys` as the results from byte `offset`, as far as `end`.
#[inline(always)]
pub fn deliver<S: Isa, O: Order>(
    order: O,
    keys: Vector<S, O::Key>,
    sink: &mut Sink<'_>,
    offset: usize,
    end: usize,
) {
    let (keys, out) = match sink {
        Sink::Write(out) => (keys, out.slice(offset..end)),
        Sink::Merge(results) => {
            let earlier = Vector::load_partial(keys.isa, &results[offset..end]);
            (O::max(keys, order.key(earlier)), Output::new(&mut results[offset..end]))
        }
    };
    order.result(keys).store_partial(out);
}
