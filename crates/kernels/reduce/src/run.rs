//! The maximum of one contiguous run.

use narrowcast_simd::compile::keep_loads_in_order;
use narrowcast_simd::driver::{Lookahead, Reader, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;

use crate::order::{Accumulators, Constants, Order};

/// Registers merged among themselves before they meet the running result, whose latency they hide.
const GROUP: usize = 8;
/// From this many bytes, a run repays aligning its loads.
const ALIGNED_RUN: usize = 512;

pub fn max_all<S: Isa, O: Order>(constants: &Constants, run: &[u8], reader: Reader) -> u64 {
    let order = O::new(constants);
    enter(
        #[inline(always)]
        move |isa: S| {
            let keys = if run.len() >= S::BYTES {
                fold_run(
                    isa,
                    order,
                    (run, reader),
                    #[inline(always)]
                    |address, len| reader.fetch(address, len),
                )
            } else {
                first_keys(order, Vector::load_partial(isa, run), run.len())
            };
            let keys = if S::FAST_SHUFFLES { keys.fold_into_all(O::max) } else { keys.fold_lanes(O::max) };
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

/// Keys whose maximum is that of `run`, which fills at least one register. It reads in the order of the `reader`,
/// and tells `fetch` what it reads.
#[inline(always)]
pub fn fold_run<S: Isa, O: Order>(
    isa: S,
    order: O,
    (run, reader): (&[u8], Reader),
    fetch: impl Fn(*const u8, usize),
) -> Vector<S, O::Key> {
    // Memory is touched in order, or the hardware would lose the stream.
    let mut best = load(isa, order, run, 0);
    let mut rest = &run[S::BYTES..];
    if run.len() >= ALIGNED_RUN {
        // The first load lets all the others start on a boundary, if the elements themselves do.
        let gap = run.as_ptr().addr().wrapping_neg() % S::BYTES;
        rest = &run[gap - gap % O::Key::BYTES..];
    }
    let len = GROUP * S::BYTES;
    let (groups, singles) = rest.split_at(rest.len() - rest.len() % len);
    for piece in reader.pieces(groups.len(), reader.turn(len, 0) * len, 1) {
        for group in groups[piece].chunks_exact(len) {
            let [front, back] = u16::array(
                #[inline(always)]
                |half| {
                    let four = &group[half * len / 2..][..len / 2];
                    fetch(four.as_ptr(), four.len());
                    merge_four(isa, order, four)
                },
            );
            best = O::merge(best, O::merge(front, back));
        }
    }
    // This reaches into the start of the next row, which so needs no prefetch of its own.
    for four in singles.chunks(len / 2) {
        fetch(four.as_ptr(), len / 2);
    }
    for single in singles.chunks_exact(S::BYTES) {
        // Hiding the codes keeps LLVM from unrolling so short a loop.
        best = O::merge(best, order.accumulate(Vector::load(isa, single, 0).opaque()));
    }
    // The last register covers whatever the loops left over.
    order.finish(O::merge(best, load(isa, order, run, run.len() - S::BYTES)))
}

/// Like [`fold_run`], for a short run of more than four registers. Taking some twice costs less than counting them.
#[inline(always)]
pub fn fold_fours<S: Isa, O: Order>(isa: S, order: O, run: &[u8], lookahead: Lookahead) -> Vector<S, O::Key> {
    let (first, mut rest) = run.split_at(4 * S::BYTES);
    let mut best = merge_four(isa, order, first);
    lookahead.fetch(first.as_ptr(), first.len());
    while let Some((four, after @ [_, ..])) = rest.split_at_checked(4 * S::BYTES) {
        lookahead.fetch(four.as_ptr(), four.len());
        (best, rest) = (O::merge(best, merge_four(isa, order, four)), after);
    }
    let last = &run[run.len() - 4 * S::BYTES..];
    lookahead.fetch(last.as_ptr(), last.len());
    best = O::merge(best, merge_four(isa, order, last));
    order.finish(best)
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
    keep_loads_in_order();
    O::merge(front, O::merge(load(isa, order, end, 0), load(isa, order, end, S::BYTES)))
}
