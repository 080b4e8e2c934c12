//! Hands registers of results over.

use core::ops::Range;

use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::{Output, Sink, seldom};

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

/// Hands over a register of `results`, or as much of it as is left of the sink, and moves that on.
#[inline(always)]
pub fn append<S: Isa, O: Order>(order: O, mut results: Vector<S, O::Key>, sink: &mut Sink<'_>) {
    let out = match sink {
        Sink::Write(out) if out.len() >= S::BYTES => {
            return out.take_front(S::BYTES).write(0, results.bytes());
        }
        Sink::Write(out) => out.take_front(out.len()),
        Sink::Merge(all) => {
            let own = all.split_off_mut(..all.len().min(S::BYTES)).expect("it is no longer than they are");
            results = order.result_of([results, Vector::load_partial(results.isa, own)]);
            Output::new(own)
        }
    };
    seldom();
    results.store_partial(out);
}

/// Hands over as many of `keys` as the bytes `range` of the results take.
#[inline(always)]
pub fn deliver_all<S: Isa, O: Order>(
    order: O,
    mut keys: &[Vector<S, O::Key>],
    sink: &mut Sink<'_>,
    mut range: Range<usize>,
) {
    // Whole registers into fresh bytes need none of the checks, which would be half of the work.
    if let Sink::Write(out) = sink {
        let whole = keys.split_off(..range.len() / S::BYTES).expect("there are keys for all results");
        let mut out = out.slice(range.start..range.start + whole.len() * S::BYTES);
        range.start += out.len();
        for &keys in whole {
            out.take_front(S::BYTES).write(0, order.result(keys).bytes());
        }
    }
    for (&keys, offset) in keys.iter().zip(range.clone().step_by(S::BYTES)) {
        deliver(order, keys, sink, offset, range.end);
    }
}
