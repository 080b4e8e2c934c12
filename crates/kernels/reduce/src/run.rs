//! The maximum of one contiguous run.

use narrowcast_simd::driver::{Prefetcher, TURN, Traffic, by_turns, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

use crate::order::{Accumulators, Constants, Order};

/// Registers merged among themselves before they meet the running result, whose latency they hide.
const GROUP: usize = 8;

pub fn max_all<S: Isa, O: Order>(constants: &Constants, run: &[u8], traffic: &Traffic<'_>) -> u64 {
    let (order, prefetch, takes_turns) = (O::new(constants), traffic.reads_ahead(), traffic.takes_turns());
    enter(
        #[inline(always)]
        move |isa: S| {
            let keys = if run.len() >= S::BYTES {
                let mut keys = Vector::splat(isa, O::Key::MIN);
                for piece in by_turns(run.len(), TURN, takes_turns) {
                    // A short rest borrows from the piece before it.
                    let piece = &run[piece.start.min(piece.end - S::BYTES)..piece.end];
                    keys =
                        O::max(keys, fold_run(isa, order, piece, prefetch.then_some(Prefetcher::IN_ORDER)));
                }
                keys
            } else {
                first_keys(order, Vector::load_partial(isa, run), run.len())
            };
            let keys = keys.fold_lanes(
                #[inline(always)]
                |a, b| O::max(a, b),
            );
            order.result(keys).first()
        },
    )
}

/// The keys of the first `len` bytes, and the lowest key after them.
#[inline(always)]
pub fn first_keys<S: Isa, O: Order>(order: O, codes: Vector<S, O::Key>, len: usize) -> Vector<S, O::Key> {
    let inside = Vector::iota(codes.isa).signed().lt(len as i8);
    let lowest = Vector::splat_to_select(codes.isa, O::Key::MIN);
    inside.select(order.key(codes).cast::<u8>(), lowest.cast::<u8>()).cast()
}

/// Keys whose maximum is that of `run`, which fills at least one register.
#[inline(always)]
pub fn fold_run<S: Isa, O: Order>(
    isa: S,
    order: O,
    run: &[u8],
    prefetcher: Option<Prefetcher>,
) -> Vector<S, O::Key> {
    // Memory is touched in order, or the hardware would lose the stream.
    let mut best = load(isa, order, run, 0);
    let mut rest = &run[S::BYTES..];
    if let Some(prefetcher) = prefetcher {
        prefetcher.fetch(run.as_ptr(), S::BYTES);
    }
    if run.len() >= TURN {
        // The first load lets all the others start on a boundary, if the elements themselves do.
        let gap = run.as_ptr().addr().wrapping_neg() % S::BYTES;
        rest = &run[gap - gap % O::Key::BYTES..];
    }
    let mut groups = rest.chunks_exact(GROUP * S::BYTES);
    for group in &mut groups {
        if let Some(prefetcher) = prefetcher {
            prefetcher.fetch(group.as_ptr(), group.len());
        }
        let (front, back) = group.split_at(GROUP / 2 * S::BYTES);
        best = O::merge(best, O::merge(merge_four(isa, order, front), merge_four(isa, order, back)));
    }
    for single in groups.remainder().chunks_exact(S::BYTES) {
        if let Some(prefetcher) = prefetcher {
            prefetcher.fetch(single.as_ptr(), S::BYTES);
        }
        best = O::merge(best, load(isa, order, single, 0));
    }
    // The last register covers whatever the loops left over.
    let last = &run[run.len() - S::BYTES..];
    if let Some(prefetcher) = prefetcher {
        prefetcher.fetch(last.as_ptr(), S::BYTES);
    }
    order.finish(O::merge(best, load(isa, order, last, 0)))
}

#[inline(always)]
pub fn load<S: Isa, O: Order>(isa: S, order: O, bytes: &[u8], offset: usize) -> Accumulators<S, O::Key> {
    order.accumulate(Vector::load(isa, bytes, offset))
}

/// The first two registers of `bytes` and the last two.
#[inline(always)]
pub fn merge_four<S: Isa, O: Order>(isa: S, order: O, bytes: &[u8]) -> Accumulators<S, O::Key> {
    let end = &bytes[bytes.len() - 2 * S::BYTES..];
    let front = O::merge(load(isa, order, bytes, 0), load(isa, order, bytes, S::BYTES));
    O::merge(front, O::merge(load(isa, order, end, 0), load(isa, order, end, S::BYTES)))
}
