//! Copies rows end to end: the kernel behind Split, and behind reading any strided tensor.

use core::mem::MaybeUninit;

use narrowcast_types::{Matrices, Output, Rows};

use super::pick::{self, Pick};
use super::transpose::try_transpose;
use super::{Traffic, enter, read_ahead};
use crate::isa::{Isa, LINE, prefers_memcpy};

/// Rows this wide are streamed one by one. Narrower ones would leave too many lines half written.
const STREAMED_ROW: usize = 1024;
/// Rows this wide repay the cost of calling `memcpy`, on a CPU that [`prefers_memcpy`].
const MEMCPY_ROW: usize = 2048;
/// Narrow rows are gathered into this many bytes, and streamed from there.
const TILE: usize = 4096;

/// Fills `dst`, which is exactly as long as the rows of all the matrices together.
pub fn copy_rows<S: Isa>(matrices: &Matrices<'_>, mut dst: Output<'_>, traffic: &Traffic) {
    let mut rows = matrices.first;
    let len = rows.count.checked_mul(rows.width).and_then(|len| len.checked_mul(matrices.count));
    assert!(len == Some(dst.len()));
    if dst.is_empty() {
        return;
    }
    if rows.stride == rows.width as isize {
        rows = Rows { count: 1, width: rows.count * rows.width, ..rows };
    }
    let matrices = Matrices { first: rows, ..*matrices };
    if try_transpose::<S>(&matrices, dst.reborrow()) {
        return;
    }
    let matrix_len = rows.count * rows.width;
    let pick = pick::find::<S>(&rows).filter(|_| matrix_len >= 2 * LINE);
    if pick.is_none() && (!traffic.stream || matrix_len < STREAMED_ROW) {
        return gather::<S>(&matrices, dst, traffic.prefetch);
    }
    for index in 0..matrices.count {
        let (rows, dst) = (matrices.matrix(index), dst.take_front(matrix_len));
        match pick {
            Some(pick) => pick_rows::<S>(pick, &rows, dst, traffic),
            None => stream_rows::<S>(&rows, dst),
        }
    }
}

/// `dst` is at least two lines long.
fn pick_rows<S: Isa>(pick: Pick, rows: &Rows<'_>, mut dst: Output<'_>, traffic: &Traffic) {
    let gap = dst.as_mut_ptr().align_offset(LINE);
    if !traffic.stream || dst.len() < STREAMED_ROW || !gap.is_multiple_of(rows.width) {
        // Ordinary stores may overlap, so the ragged end is one more line.
        let (traffic, last) = (traffic.cached_output(), dst.len() - LINE);
        pick(rows, dst.slice(0..last.next_multiple_of(LINE)), &traffic);
        return pick(&rows.window(last / rows.width, LINE), dst.slice(last..last + LINE), &traffic);
    }
    let (head, lines) = (gap / rows.width, (dst.len() - gap) / LINE * LINE / rows.width);
    gather::<S>(&rows.window(0, head).into(), dst.take_front(gap), false);
    pick(&rows.window(head, lines), dst.take_front(lines * rows.width), traffic);
    gather::<S>(&rows.window(head + lines, LINE).into(), dst, false);
}

fn stream_rows<S: Isa>(rows: &Rows<'_>, mut dst: Output<'_>) {
    if rows.width >= STREAMED_ROW {
        return (0..rows.count)
            .for_each(|index| stream::<S>(rows.row(index), dst.take_front(rows.width), true));
    }
    #[repr(align(64))]
    struct Tile([MaybeUninit<u8>; TILE]);
    let mut tile = Tile([MaybeUninit::uninit(); TILE]);
    for first in (0..rows.count).step_by(TILE / rows.width) {
        let rows = rows.window(first, TILE / rows.width);
        let tile = &mut tile.0[..rows.count * rows.width];
        gather::<S>(&rows.into(), Output::uninit(tile), true);
        // SAFETY: `gather` fills its output.
        stream::<S>(unsafe { tile.assume_init_ref() }, dst.take_front(tile.len()), false);
    }
}

/// Copies with ordinary stores. `dst` has the right length.
#[inline(never)]
fn gather<S: Isa>(matrices: &Matrices<'_>, dst: Output<'_>, prefetch: bool) {
    if dst.is_empty() {
        return;
    }
    enter(
        #[inline(always)]
        move |isa: S| match matrices.first.width {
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
            _ => move_wide_rows(isa, matrices, dst, prefetch),
        },
    );
}

/// Copies each row as one move of `N` bytes, or as two that overlap in the middle.
#[inline(always)]
fn move_rows<const N: usize, const MOVES: usize>(matrices: &Matrices<'_>, mut dst: Output<'_>) {
    let Rows { bytes, start, count, stride, width } = matrices.first;
    assert!(is_inside(matrices) && width >= N);
    let width = if MOVES == 1 { N } else { width };
    let mut dst = dst.as_mut_ptr();
    for matrix in 0..matrices.count {
        let mut src = bytes.as_ptr().wrapping_add(start).wrapping_offset(matrix as isize * matrices.stride);
        let mut move_row = || {
            // SAFETY: every row is inside `bytes`, and `copy_rows` checked that `dst` holds them all.
            unsafe {
                dst.copy_from_nonoverlapping(src, N);
                if MOVES == 2 {
                    dst.add(width - N).copy_from_nonoverlapping(src.add(width - N), N);
                }
            }
            (src, dst) = (src.wrapping_offset(stride), dst.wrapping_add(width));
        };
        // In fours, or counting would be half of the work.
        (0..count / 4).for_each(|_| (0..4).for_each(|_| move_row()));
        (0..count % 4).for_each(|_| move_row());
    }
}

fn memcpy_rows(matrices: &Matrices<'_>, mut dst: Output<'_>) {
    let Rows { count, width, .. } = matrices.first;
    for matrix in 0..matrices.count {
        for row in 0..count {
            dst.take_front(width).write(0, matrices.matrix(matrix).row(row));
        }
    }
}

/// Copies rows of two lines or more, with vector moves.
#[inline(always)]
fn move_wide_rows<S: Isa>(isa: S, matrices: &Matrices<'_>, mut dst: Output<'_>, prefetch: bool) {
    let Rows { count, width, .. } = matrices.first;
    for matrix in 0..matrices.count {
        for row in 0..count {
            let (src, mut dst) = (matrices.matrix(matrix).row(row), dst.take_front(width));
            // The two ends overlap the aligned lines between them.
            let gap = LINE - dst.as_mut_ptr().addr() % LINE;
            dst.write(0, &src[..LINE]);
            for (index, line) in src[gap..].as_chunks::<LINE>().0.iter().enumerate() {
                if prefetch {
                    read_ahead(line.as_ptr(), LINE);
                }
                // SAFETY: `dst` is as long as `src`. Hiding the bytes keeps the loop from becoming a `memcpy`.
                unsafe {
                    for part in (0..LINE).step_by(S::BYTES) {
                        let reg = isa.opaque(bytemuck::pod_read_unaligned(&line[part..part + S::BYTES]));
                        dst.as_mut_ptr().add(gap + index * LINE + part).cast::<S::Reg>().write_unaligned(reg);
                    }
                }
            }
            dst.write(width - LINE, &src[width - LINE..]);
        }
    }
}

/// Whether the lowest and the highest row, and so all of them, lie in the buffer.
#[inline(always)]
fn is_inside(matrices: &Matrices<'_>) -> bool {
    let Rows { bytes, start, count, stride, width } = matrices.first;
    let down = (count as i128 - 1) * stride as i128;
    let across = (matrices.count as i128 - 1) * matrices.stride as i128;
    start as i128 + down.min(0) + across.min(0) >= 0
        && start as i128 + down.max(0) + across.max(0) + width as i128 <= bytes.len() as i128
}

/// Copies `src` to the equally long `dst`, streaming its whole lines. The caller's [`Traffic`] fences.
#[inline(never)]
fn stream<S: Isa>(src: &[u8], mut dst: Output<'_>, prefetch: bool) {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (head, rest) = src.split_at(dst.as_mut_ptr().align_offset(LINE).min(src.len()));
            let (lines, tail) = rest.as_chunks::<LINE>();
            if !head.is_empty() {
                dst.take_front(head.len()).write(0, head);
            }
            for line in lines {
                if prefetch {
                    read_ahead(line.as_ptr(), LINE);
                }
                let to = dst.take_front(LINE).as_mut_ptr();
                for (index, bytes) in line.chunks_exact(S::BYTES).enumerate() {
                    // SAFETY: `to` starts a line of `dst`, and this register lies within that line.
                    unsafe {
                        isa.stream(bytemuck::pod_read_unaligned(bytes), to.add(index * S::BYTES), S::BYTES)
                    }
                }
            }
            if !tail.is_empty() {
                dst.write(0, tail);
            }
        },
    );
}
