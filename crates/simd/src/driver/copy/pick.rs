//! Copies rows of one lane that lie close together, for splits of short rows and slices with a small step.

use narrowcast_types::{Output, Rows, Spacing};

use crate::driver::{Traffic, Windows, enter, store};
use crate::every_nth::{EveryNth, reversed};
use crate::isa::{Isa, LINE, prefetch};
use crate::lane::Lane;
use crate::vector::Vector;

/// Fills `dst`, which holds whole registers, with as many rows as it takes. It panics if the traffic
/// streams and `dst` does not start a cache line, or if the rows have no surroundings.
pub type Pick = for<'o> fn(&Rows<'_>, Output<'o>, &Traffic<'o>);

/// The loop for rows like these, if there is one.
pub fn find<S: Isa>(rows: Spacing) -> Option<Pick> {
    fn of<S: Isa, T: Lane>(stride: isize) -> Option<Pick> {
        if S::FAST_SHUFFLES && stride == -(T::BYTES as isize) {
            return Some(reverse::<S, T>);
        }
        EveryNth::<S, T>::step_for(stride).and(Some(pick::<S, T>))
    }
    // Only bytes gain from what a tier adds to its parent, and a second copy of the others would take 16 kB.
    match rows.width {
        1 => of::<S, u8>(rows.stride),
        2 => of::<S::Parent, u16>(rows.stride),
        4 => of::<S::Parent, u32>(rows.stride),
        8 => of::<S::Parent, u64>(rows.stride),
        _ => None,
    }
}

fn reverse<S: Isa, T: Lane>(rows: &Rows<'_>, mut dst: Output<'_>, _: &Traffic<'_>) {
    let (bytes, start) = rows.surroundings().expect("the caller has seen to gaps");
    let end = start + T::BYTES;
    let src = &bytes[end - dst.len()..end];
    enter(
        #[inline(always)]
        move |isa: S| {
            for bytes in src.rchunks_exact(S::BYTES) {
                dst.take_front(S::BYTES).write(0, reversed(Vector::<S, T>::load(isa, bytes, 0)).bytes());
            }
        },
    );
}

fn pick<'o, S: Isa, T: Lane>(rows: &Rows<'_>, dst: Output<'o>, traffic: &Traffic<'o>) {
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
fn with_step<'o, S: Isa, T: Lane>(
    isa: S,
    rows: &Rows<'_>,
    step: usize,
    mut dst: Output<'o>,
    traffic: &Traffic<'o>,
) {
    let (every, len, to) = (EveryNth::<S, T>::new(isa, step), step * S::BYTES, dst.as_mut_ptr());
    let (reader, stream) = (traffic.reader(), traffic.streams());
    let share = traffic.share().filter(|_| traffic.is_far());
    assert!(!stream || to.addr().is_multiple_of(LINE));
    Windows::from_start_of(rows, dst.len() / S::BYTES, len, len).for_each(
        #[inline(always)]
        |index, window| {
            match share {
                Some(share) => prefetch(share.wrapping_add(index * S::BYTES)),
                None => reader.fetch(window.as_ptr(), len),
            }
            let picked = every.pick(window).reg;
            // SAFETY: `dst` has a register's room for each window. If it streams it starts a line, and
            // stays borrowed until `traffic` has fenced.
            unsafe { store(isa, picked, to.add(index * S::BYTES), stream) }
        },
    );
}
