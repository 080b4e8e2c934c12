//! The maximum of one contiguous run.

use super::order::{Leaders, Order};
use crate::driver::{TURN, Traffic, by_turns, enter, read_ahead};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// Registers merged among themselves before they meet the running result, whose latency they hide.
const GROUP: usize = 8;

pub fn max_all<S: Isa, O: Order<S>>(run: &[u8], traffic: &Traffic) -> u64 {
    let (prefetch, takes_turns) = (traffic.prefetch, traffic.takes_turns());
    enter(
        #[inline(always)]
        move |isa: S| {
            let mut keys = if run.len() >= S::BYTES {
                let mut keys = Vector::splat(isa, O::Key::MIN);
                for piece in by_turns(run.len(), TURN, takes_turns) {
                    // A short rest borrows from the piece before it.
                    let piece = &run[piece.start.min(piece.end - S::BYTES)..piece.end];
                    keys = O::max(keys, fold_run::<S, O>(isa, piece, prefetch));
                }
                keys
            } else {
                first_keys::<S, O>(Vector::load_partial(isa, run), run.len())
            };
            for_each_piece::<S, O::Key>(
                #[inline(always)]
                |piece| {
                    keys = keys.fold_pieces(
                        keys,
                        piece,
                        #[inline(always)]
                        |a, b| O::max(a, b),
                    )
                },
            );
            O::value(keys).first()
        },
    )
}

/// The keys of the first `len` bytes, and the lowest key after them.
#[inline(always)]
pub fn first_keys<S: Isa, O: Order<S>>(codes: Vector<S, O::Key>, len: usize) -> Vector<S, O::Key> {
    let inside = Vector::iota(codes.isa).signed().lt(len as i8);
    let lowest = Vector::splat_to_select(codes.isa, O::Key::MIN);
    inside.select(O::key(codes).cast::<u8>(), lowest.cast::<u8>()).cast()
}

/// Calls `step` with half a register's bytes, a quarter, and so on down to one `T`. It is written out
/// so that each piece is a constant, and picks its shuffles at compile time.
#[inline(always)]
pub fn for_each_piece<S: Isa, T: Lane>(mut step: impl FnMut(usize)) {
    macro_rules! pieces {
        ($($piece:literal),*) => {$(
            if const { $piece < S::BYTES && $piece >= T::BYTES } {
                step($piece);
            }
        )*};
    }
    pieces!(32, 16, 8, 4, 2, 1);
}

/// Keys whose maximum is that of `run`, which fills at least one register.
#[inline(always)]
pub fn fold_run<S: Isa, O: Order<S>>(isa: S, run: &[u8], prefetch: bool) -> Vector<S, O::Key> {
    // Memory is touched in order, or the hardware would lose the stream.
    let mut best = leaders::<S, O>(isa, run, 0);
    let mut rest = &run[S::BYTES..];
    if prefetch {
        read_ahead(run.as_ptr(), S::BYTES);
    }
    if run.len() >= TURN {
        // The first load lets all the others start on a boundary, if the elements themselves do.
        let gap = run.as_ptr().addr().wrapping_neg() % S::BYTES;
        rest = &run[gap - gap % O::Key::BYTES..];
    }
    let mut groups = rest.chunks_exact(GROUP * S::BYTES);
    for group in &mut groups {
        if prefetch {
            read_ahead(group.as_ptr(), group.len());
        }
        let (front, back) = group.split_at(GROUP / 2 * S::BYTES);
        best = O::merge(best, O::merge(merge_four::<S, O>(isa, front), merge_four::<S, O>(isa, back)));
    }
    for single in groups.remainder().chunks_exact(S::BYTES) {
        if prefetch {
            read_ahead(single.as_ptr(), S::BYTES);
        }
        best = O::merge(best, leaders::<S, O>(isa, single, 0));
    }
    // The last register covers whatever the loops left over.
    let last = &run[run.len() - S::BYTES..];
    if prefetch {
        read_ahead(last.as_ptr(), S::BYTES);
    }
    O::winner(O::merge(best, leaders::<S, O>(isa, last, 0)))
}

#[inline(always)]
pub fn leaders<S: Isa, O: Order<S>>(isa: S, bytes: &[u8], offset: usize) -> Leaders<S, O::Key> {
    O::leaders(Vector::load(isa, bytes, offset))
}

/// The first two registers of `bytes` and the last two.
#[inline(always)]
pub fn merge_four<S: Isa, O: Order<S>>(isa: S, bytes: &[u8]) -> Leaders<S, O::Key> {
    let end = &bytes[bytes.len() - 2 * S::BYTES..];
    let front = O::merge(leaders::<S, O>(isa, bytes, 0), leaders::<S, O>(isa, bytes, S::BYTES));
    O::merge(front, O::merge(leaders::<S, O>(isa, end, 0), leaders::<S, O>(isa, end, S::BYTES)))
}
