//! Copies rows of any width with ordinary stores, and reads nothing but those rows.

use narrowcast_types::{Matrices, Output, OutputRows, Spacing};

use crate::driver::{Reader, enter};
use crate::isa::{Isa, LINE, prefers_memcpy};

/// Fills `dst`, which is exactly as long as the rows of all the matrices together.
#[inline]
pub fn gather<S: Isa>(matrices: &Matrices<'_>, dst: Output<'_>, reader: Reader) {
    assert!(matrices.byte_len() == Some(dst.len()));
    if !dst.is_empty() {
        move_rows_apart::<S>(matrices, OutputRows::dense(dst, matrices.rows().width), reader);
    }
}

/// Copies each row of the matrices to a row of `dst`. Those are as many and as wide, and not empty.
#[inline(never)]
pub fn move_rows_apart<S: Isa>(matrices: &Matrices<'_>, mut dst: OutputRows<'_>, reader: Reader) {
    enter(
        #[inline(always)]
        move |isa: S| match matrices.rows().width {
            1 => move_rows::<1, 1>(matrices, dst),
            2 => move_rows::<2, 1>(matrices, dst),
            3 => move_rows::<2, 2>(matrices, dst),
            4 => move_rows::<4, 1>(matrices, dst),
            5..8 => move_rows::<4, 2>(matrices, dst),
            8 => move_rows::<8, 1>(matrices, dst),
            9..=16 => move_rows::<8, 2>(matrices, dst),
            17..=32 => move_rows::<16, 2>(matrices, dst),
            33..=64 => move_rows::<32, 2>(matrices, dst),
            65..=128 => move_rows::<64, 2>(matrices, dst),
            width if is_for_vectors(matrices.matrix(0).address(0), dst.as_mut_ptr(), width) => {
                move_wide_rows(isa, matrices, dst, reader)
            }
            _ => memcpy_rows(matrices, dst),
        },
    );
}

/// Whether [`move_wide_row`] takes this row, and beats `memcpy` on it.
#[inline(always)]
pub fn is_for_vectors(src: *const u8, dst: *const u8, width: usize) -> bool {
    width > 2 * LINE && !prefers_memcpy(width, dst.addr().wrapping_sub(src.addr()))
}

/// Copies each row as one move of `N` bytes, or as two that overlap in the middle.
#[inline(always)]
fn move_rows<const N: usize, const MOVES: usize>(matrices: &Matrices<'_>, mut dst: OutputRows<'_>) {
    let Spacing { count, width, stride } = matrices.rows();
    assert!(count.checked_mul(matrices.count()) == Some(dst.count) && width == dst.width);
    assert!((N..=MOVES * N).contains(&width));
    let (dst_stride, mut dst) = (dst.stride, dst.as_mut_ptr());
    for matrix in 0..matrices.count() {
        let mut src = matrices.matrix(matrix).address(0);
        let mut move_row = || {
            // SAFETY: every row can be read, and `dst` has one for each.
            unsafe {
                dst.copy_from_nonoverlapping(src, N);
                if MOVES == 2 {
                    dst.add(width - N).copy_from_nonoverlapping(src.add(width - N), N);
                }
            }
            (src, dst) = (src.wrapping_offset(stride), dst.wrapping_offset(dst_stride));
        };
        // In fours, or counting would be half of the work.
        (0..count / 4).for_each(|_| (0..4).for_each(|_| move_row()));
        (0..count % 4).for_each(|_| move_row());
    }
}

fn memcpy_rows(matrices: &Matrices<'_>, mut dst: OutputRows<'_>) {
    let count = matrices.rows().count;
    for matrix in 0..matrices.count() {
        for row in 0..count {
            dst.row(matrix * count + row).write(0, matrices.matrix(matrix).row(row));
        }
    }
}

/// Copies rows of over two lines, with vector moves.
#[inline(always)]
fn move_wide_rows<S: Isa>(isa: S, matrices: &Matrices<'_>, mut dst: OutputRows<'_>, reader: Reader) {
    let Spacing { count, width, stride } = matrices.rows();
    assert!(count.checked_mul(matrices.count()) == Some(dst.count) && width == dst.width && width > 2 * LINE);
    let (dst_stride, mut dst) = (dst.stride, dst.as_mut_ptr());
    for matrix in 0..matrices.count() {
        let mut src = matrices.matrix(matrix).address(0);
        for _ in 0..count {
            // SAFETY: every row can be read, and `dst` has one for each.
            unsafe { move_wide_row(isa, src, dst, width, reader) };
            (src, dst) = (src.wrapping_offset(stride), dst.wrapping_offset(dst_stride));
        }
    }
}

/// # Safety
/// `src` is valid for reading `width` bytes, and `dst` for writing them. They are at least a line.
#[inline(always)]
pub unsafe fn move_wide_row<S: Isa>(isa: S, src: *const u8, dst: *mut u8, width: usize, reader: Reader) {
    // The two ends overlap the aligned lines between them.
    let mut done = dst.addr().wrapping_neg() % LINE;
    // SAFETY: each move ends within the row.
    unsafe {
        if done > 0 {
            move_lines::<S, 1>(isa, src, dst, reader);
        }
        // In fours, or counting would show.
        while done + 4 * LINE <= width {
            move_lines::<S, 4>(isa, src.add(done), dst.add(done), reader);
            done += 4 * LINE;
        }
        while done < width {
            let start = done.min(width - LINE);
            move_lines::<S, 1>(isa, src.add(start), dst.add(start), reader);
            done += LINE;
        }
    }
}

/// # Safety
/// `src` is valid for reading so many lines, and `dst` for writing them.
#[inline(always)]
unsafe fn move_lines<S: Isa, const LINES: usize>(isa: S, src: *const u8, dst: *mut u8, reader: Reader) {
    reader.fetch(src, LINES * LINE);
    let (src, dst, count) = (src.cast::<S::Reg>(), dst.cast::<S::Reg>(), LINES * LINE / S::BYTES);
    let mut regs = [isa.splat(0u8); 4 * LINE / 16];
    // All loads go first. One that follows a store to the same place in another page would wait for it.
    for (index, reg) in regs[..count].iter_mut().enumerate() {
        // SAFETY: as the caller promises. Hiding the bytes keeps the loop from becoming a `memcpy`.
        *reg = isa.opaque(unsafe { src.add(index).read_unaligned() });
    }
    for (index, &reg) in regs[..count].iter().enumerate() {
        // SAFETY: as the caller promises.
        unsafe { dst.add(index).write_unaligned(reg) }
    }
}
