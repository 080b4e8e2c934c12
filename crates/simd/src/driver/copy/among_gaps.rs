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
    if picked < rows.count {
        dst.take_front(picked * rows.width);
        gather::<S::Parent>(&rows.window(picked, rows.count).into(), dst, Reader::PLAIN);
    }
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
    // A window ends where the row after its last one would start, which must be within the buffer.
    let windows = (rows.count / lanes).min(rows.bytes_to_end() / (step * S::BYTES));
    // Pairs take so few instructions that counting would be a third of the work.
    let turn = if step == 2 { 4 } else { 1 };
    for _ in 0..windows / turn {
        reader.fetch(from, turn * step * S::BYTES);
        let mut dst = dst.take_front(turn * S::BYTES);
        for _ in 0..turn {
            for reg in &mut window[..step] {
                // SAFETY: the windows lie in the buffer, which is mapped.
                let Some(loaded) = (unsafe { isa.load_among_gaps(from) }) else { return 0 };
                (*reg, from) = (loaded, from.wrapping_add(S::BYTES));
            }
            let picked = match step {
                2 => Vector::<S, T>::new(isa, isa.unzip_mixed(window[0], window[1], T::BYTES)[0]).unmix(2),
                _ => every.pick(bytemuck::cast_slice(&window[..step])),
            };
            dst.take_front(S::BYTES).write(0, picked.bytes());
        }
    }
    windows / turn * turn * lanes
}
