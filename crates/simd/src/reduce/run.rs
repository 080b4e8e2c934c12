//! The maximum of one contiguous run.

use super::order::{Leaders, Order};
use crate::driver::{Traffic, enter, read_ahead};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// Registers merged among themselves before they meet the running result, whose latency they hide.
const GROUP: usize = 8;

pub fn max_all<S: Isa, O: Order<S>>(run: &[u8], traffic: &Traffic) -> u64 {
    let prefetch = traffic.prefetch;
    enter(
        #[inline(always)]
        move |isa: S| {
            let mut keys = if run.len() >= S::BYTES {
                fold_run::<S, O>(isa, run, prefetch)
            } else {
                first_keys::<S, O>(Vector::load_partial(isa, run), run.len())
            };
            for_each_piece::<S, O::Key>(
                #[inline(always)]
                |piece| keys = fold_pieces::<S, O>(keys, keys, piece),
            );
            O::value(keys).first()
        },
    )
}

/// The keys of the first `len` bytes, and the lowest key after them.
#[inline(always)]
pub fn first_keys<S: Isa, O: Order<S>>(codes: Vector<S, O::Key>, len: usize) -> Vector<S, O::Key> {
    let inside = Vector::iota(codes.isa).signed().lt(len as i8);
    inside.select(O::key(codes).cast::<u8>(), Vector::splat(codes.isa, O::Key::MIN).cast()).cast()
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

/// The larger of each two neighbouring pieces, through `a` and then `b`.
#[inline(always)]
pub fn fold_pieces<S: Isa, O: Order<S>>(
    a: Vector<S, O::Key>,
    b: Vector<S, O::Key>,
    piece: usize,
) -> Vector<S, O::Key> {
    let [even, odd] = a.unzip(b, piece);
    O::max(even, odd)
}

/// Keys whose maximum is that of `run`, which fills at least one register.
#[inline(always)]
pub fn fold_run<S: Isa, O: Order<S>>(isa: S, run: &[u8], prefetch: bool) -> Vector<S, O::Key> {
    // The last register covers whatever the loops leave over, so they may stop a byte short.
    let mut best = leaders::<S, O>(isa, run, run.len() - S::BYTES);
    let mut rest = &run[..run.len() - 1];
    if prefetch {
        read_ahead(&raw const run[rest.len()], 1);
    }
    if run.len() >= 2 * GROUP * S::BYTES {
        // One more load lets all the others start on a boundary, if the elements themselves do.
        best = O::merge(best, leaders::<S, O>(isa, run, 0));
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
    O::winner(best)
}

#[inline(always)]
pub fn leaders<S: Isa, O: Order<S>>(isa: S, bytes: &[u8], offset: usize) -> Leaders<S, O::Key> {
    O::leaders(Vector::load(isa, bytes, offset))
}

#[inline(always)]
fn merge_four<S: Isa, O: Order<S>>(isa: S, bytes: &[u8]) -> Leaders<S, O::Key> {
    let front = O::merge(leaders::<S, O>(isa, bytes, 0), leaders::<S, O>(isa, bytes, S::BYTES));
    let back = O::merge(leaders::<S, O>(isa, bytes, 2 * S::BYTES), leaders::<S, O>(isa, bytes, 3 * S::BYTES));
    O::merge(front, back)
}
