//! Copies rows of any width with ordinary stores, and reads nothing but those rows.

use narrowcast_types::{Matrices, Output, OutputRows, Spacing};

use crate::driver::{Reader, enter};
use crate::isa::{Isa, LINE, prefers_memcpy};

/// Rows this wide repay the cost of calling `memcpy`, on a CPU that [`prefers_memcpy`].
const MEMCPY_ROW: usize = 2048;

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
pub fn move_rows_apart<S: Isa>(matrices: &Matrices<'_>, dst: OutputRows<'_>, reader: Reader) {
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
            MEMCPY_ROW.. if prefers_memcpy() => memcpy_rows(matrices, dst),
            _ => move_wide_rows(isa, matrices, dst, reader),
        },
    );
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

/// Copies rows of two lines or more, with vector moves.
#[inline(always)]
fn move_wide_rows<S: Isa>(isa: S, matrices: &Matrices<'_>, mut dst: OutputRows<'_>, reader: Reader) {
    let Spacing { count, width, .. } = matrices.rows();
    for matrix in 0..matrices.count() {
        for row in 0..count {
            let (src, mut dst) = (matrices.matrix(matrix).row(row), dst.row(matrix * count + row));
            assert!(dst.len() == width);
            // The two ends overlap the aligned lines between them.
            let gap = LINE - dst.as_mut_ptr().addr() % LINE;
            dst.write(0, &src[..LINE]);
            // In fours, or counting would show.
            let (fours, rest) = src[gap..].as_chunks::<{ 4 * LINE }>();
            for (index, lines) in fours.iter().enumerate() {
                move_lines(isa, lines, dst.slice(gap + index * 4 * LINE..width), reader);
            }
            for (index, line) in rest.as_chunks::<LINE>().0.iter().enumerate() {
                move_lines(isa, line, dst.slice(width - rest.len() + index * LINE..width), reader);
            }
            dst.write(width - LINE, &src[width - LINE..]);
        }
    }
}

/// Copies whole lines to the start of `dst`.
#[inline(always)]
fn move_lines<S: Isa>(isa: S, lines: &[u8], mut dst: Output<'_>, reader: Reader) {
    reader.fetch(lines.as_ptr(), lines.len());
    let mut dst = dst.take_front(lines.len());
    for (index, bytes) in lines.chunks_exact(S::BYTES).enumerate() {
        // Hiding the bytes keeps the loop from becoming a `memcpy`.
        dst.write(index * S::BYTES, bytemuck::bytes_of(&isa.opaque(bytemuck::pod_read_unaligned(bytes))));
    }
}
