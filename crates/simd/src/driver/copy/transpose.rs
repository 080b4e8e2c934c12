//! Copies matrices of one-lane rows that lie side by side, which is a transpose.

use core::slice;

use narrowcast_types::{Matrices, Output, Rows, Spacing};

use crate::driver::{enter, store};
use crate::isa::{Isa, LINE, unzip_all};
use crate::lane::Lane;

/// Copies the rows of all the matrices to `dst` if they are of that kind. Returns whether it did.
pub fn try_transpose<S: Isa>(matrices: &Matrices<'_>, dst: Output<'_>) -> bool {
    let Spacing { count, width, stride } = matrices.rows();
    let Some(rows) = matrices.side_by_side() else { return false };
    let fills_a_block = rows.width >= 16 && count * width >= S::BYTES;
    let run = match width {
        _ if stride < 0 || !fills_a_block => return false,
        1 => transpose::<S, u8>,
        2 => transpose::<S, u16>,
        4 => transpose::<S, u32>,
        8 => transpose::<S, u64>,
        _ => return false,
    };
    run(&rows, dst);
    true
}

fn transpose<S: Isa, T: Lane>(&rows: &Rows<'_>, mut dst: Output<'_>) {
    let columns = rows.width / T::BYTES;
    let (across, down) = (16 / T::BYTES, S::BYTES / T::BYTES);
    assert!(rows.count >= down && columns >= across && rows.count.checked_mul(rows.width) == Some(dst.len()));
    let dst = dst.as_mut_ptr();
    enter(
        #[inline(always)]
        move |isa: S| {
            // A line's worth of columns at a time. The last block each way overlaps the one before.
            for first in (0..columns).step_by(LINE / T::BYTES) {
                for row in (0..rows.count.div_ceil(down)).map(|block| (block * down).min(rows.count - down)) {
                    for column in (first..columns.min(first + LINE / T::BYTES)).step_by(across) {
                        let column = column.min(columns - across);
                        let src = rows.address(row).wrapping_add(column * T::BYTES);
                        // SAFETY: the block lies within the rows, and `dst` is as long as all of those.
                        unsafe {
                            let to = dst.add((column * rows.count + row) * T::BYTES);
                            move_block::<S, T>(isa, (src, rows.stride), (to, rows.count * T::BYTES));
                        }
                    }
                }
            }
        },
    );
}

/// Transposes a register's worth of rows that are 16 bytes wide. Each 16 bytes of the registers transpose a square
/// of their own, so nothing has to cross between them. Both sides come with the stride of their rows.
///
/// # Safety
/// Those rows can be read, and `dst` has room for a register in as many rows as they have lanes.
#[inline(always)]
unsafe fn move_block<S: Isa, T: Lane>(
    isa: S,
    (src, src_stride): (*const u8, isize),
    (dst, dst_stride): (*mut u8, usize),
) {
    let side = 16 / T::BYTES;
    let mut regs = [isa.splat(0u8); 16];
    for (row, reg) in regs[..side].iter_mut().enumerate() {
        *reg = isa.join_16s(
            // SAFETY: as the caller promises.
            #[inline(always)]
            |piece| unsafe {
                slice::from_raw_parts(src.offset((row + piece * side) as isize * src_stride), 16)
            },
        );
    }
    for (row, &reg) in unzip_all(isa, regs, side, T::BYTES)[..side].iter().enumerate() {
        // SAFETY: as the caller promises.
        unsafe { store(isa, reg, dst.add(row * dst_stride), false) };
    }
}
