//! Copies every n-th element, where the bytes between them are not ours and so must not be borrowed.

use narrowcast_types::{Output, Rows};

use super::gather::gather;
use crate::driver::{Reader, enter};
use crate::every_nth::{EveryNth, MAX_STEP};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// Fills `dst`, which is exactly as long as the rows together. [`EveryNth`] has a step for them.
pub fn pick_among_gaps<S: Isa>(rows: &Rows<'_>, mut dst: Output<'_>, reader: Reader) {
    let picked = match rows.width {
        _ if S::IS_BASELINE => 0,
        1 => pick::<S, u8>(rows, dst.reborrow(), reader),
        2 => pick::<S::Parent, u16>(rows, dst.reborrow(), reader),
        4 => pick::<S::Parent, u32>(rows, dst.reborrow(), reader),
        _ => pick::<S::Parent, u64>(rows, dst.reborrow(), reader),
    };
    dst.take_front(picked * rows.width);
    gather::<S::Parent>(&rows.window(picked, rows.count).into(), dst, Reader::PLAIN);
}

/// Returns how many rows it has copied.
fn pick<S: Isa, T: Lane>(rows: &Rows<'_>, dst: Output<'_>, reader: Reader) -> usize {
    enter(
        #[inline(always)]
        move |isa: S| match EveryNth::<S, T>::step_for(rows.stride) {
            // With a fixed step, the window never leaves the registers.
            Some(2) => with_step::<S, T>(isa, rows, 2, dst, reader),
            Some(3) => with_step::<S, T>(isa, rows, 3, dst, reader),
            Some(4) => with_step::<S, T>(isa, rows, 4, dst, reader),
            Some(step) => with_step::<S, T>(isa, rows, step, dst, reader),
            None => 0,
        },
    )
}

#[inline(always)]
fn with_step<S: Isa, T: Lane>(
    isa: S,
    rows: &Rows<'_>,
    step: usize,
    mut dst: Output<'_>,
    reader: Reader,
) -> usize {
    let (every, lanes) = (EveryNth::<S, T>::new(isa, step), S::BYTES / T::BYTES);
    let (mut window, mut from) = ([Vector::<S, T>::splat(isa, T::MIN).reg; MAX_STEP], rows.address(0));
    // A window ends where the row after its last one starts, so there must be such a row.
    let windows = rows.count.saturating_sub(1) / lanes;
    for index in 0..windows {
        reader.fetch(from, step * S::BYTES);
        for reg in &mut window[..step] {
            // SAFETY: the bytes from the first row to the last lie in one buffer, which is mapped.
            let Some(loaded) = (unsafe { isa.load_among_gaps(from) }) else { return index * lanes };
            (*reg, from) = (loaded, from.wrapping_add(S::BYTES));
        }
        dst.take_front(S::BYTES).write(0, every.pick(bytemuck::cast_slice(&window[..step])).bytes());
    }
    windows * lanes
}
