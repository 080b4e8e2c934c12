//! Copies rows of one lane that lie close together, for splits of short rows and slices with a small step.

use narrowcast_types::{Output, Rows};

use super::{Traffic, Windows, enter, read_ahead, store};
use crate::deinterleave::{EveryNth, reversed};
use crate::isa::{Isa, LINE, prefetch};
use crate::lane::Lane;
use crate::vector::Vector;

/// Fills `dst`, which holds whole registers, with as many rows as it takes. If the traffic streams, `dst`
/// starts a cache line.
pub type Pick = fn(&Rows<'_>, Output<'_>, &Traffic);

/// The loop for rows like these, if there is one.
pub fn find<S: Isa>(rows: &Rows<'_>) -> Option<Pick> {
    fn of<S: Isa, T: Lane>(stride: isize) -> Option<Pick> {
        if S::FAST_SHUFFLES && stride == -(T::BYTES as isize) {
            return Some(reverse::<S, T>);
        }
        EveryNth::<S, T>::step_for(stride).and(Some(pick::<S, T>))
    }
    match rows.width {
        1 => of::<S, u8>(rows.stride),
        2 => of::<S, u16>(rows.stride),
        4 => of::<S, u32>(rows.stride),
        8 => of::<S, u64>(rows.stride),
        _ => None,
    }
}

fn reverse<S: Isa, T: Lane>(rows: &Rows<'_>, mut dst: Output<'_>, _: &Traffic) {
    let end = rows.start + T::BYTES;
    let src = &rows.bytes[end - dst.len()..end];
    enter(
        #[inline(always)]
        move |isa: S| {
            for bytes in src.rchunks_exact(S::BYTES) {
                dst.take_front(S::BYTES).write(0, reversed(Vector::<S, T>::load(isa, bytes, 0)).bytes());
            }
        },
    );
}

fn pick<S: Isa, T: Lane>(rows: &Rows<'_>, dst: Output<'_>, traffic: &Traffic) {
    enter(
        #[inline(always)]
        move |isa: S| match EveryNth::<S, T>::step_for(rows.stride) {
            // Pairs, triples and quads are most of what there is, and gain from a fixed inner loop.
            Some(2) => with_step::<S, T>(isa, rows, 2, dst, traffic),
            Some(3) => with_step::<S, T>(isa, rows, 3, dst, traffic),
            Some(4) => with_step::<S, T>(isa, rows, 4, dst, traffic),
            Some(step) => with_step::<S, T>(isa, rows, step, dst, traffic),
            None => unreachable!("`find` checked the step"),
        },
    );
}

#[inline(always)]
fn with_step<S: Isa, T: Lane>(isa: S, rows: &Rows<'_>, step: usize, mut dst: Output<'_>, traffic: &Traffic) {
    let (every, len, to) = (EveryNth::<S, T>::new(isa, step), step * S::BYTES, dst.as_mut_ptr());
    let Traffic { prefetch: reads_ahead, stream, share, .. } = *traffic;
    assert!(!stream || to.addr().is_multiple_of(LINE));
    Windows { bytes: rows.bytes, start: rows.start, count: dst.len() / S::BYTES, step: len, len }.for_each(
        #[inline(always)]
        |index, window| {
            match share {
                _ if !reads_ahead => {}
                Some(share) => prefetch(share.wrapping_add(index * S::BYTES)),
                None => read_ahead(window.as_ptr(), len),
            }
            let picked = every.pick(window).reg;
            // SAFETY: `dst` has a register's room for each window. If it streams it starts a line, and
            // `traffic` fences.
            unsafe { store(isa, picked, to.add(index * S::BYTES), stream) }
        },
    );
}
