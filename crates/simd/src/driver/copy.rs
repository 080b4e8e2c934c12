//! Copies rows end to end: the kernel behind Split, and behind reading any strided tensor.

use core::mem::MaybeUninit;

use narrowcast_types::{Matrices, Output, Rows};

use super::{Traffic, enter, read_ahead};
use crate::deinterleave::deinterleave;
use crate::isa::{Isa, LINE};

/// Rows this wide are streamed one by one. Narrower ones would leave too many lines half written.
const STREAMED_ROW: usize = 1024;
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
    let matrix_len = rows.count * rows.width;
    if !traffic.stream || matrix_len < STREAMED_ROW {
        return gather::<S>(&matrices, dst, traffic.prefetch);
    }
    for index in 0..matrices.count {
        stream_rows::<S>(&matrices.matrix(index), dst.take_front(matrix_len));
    }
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

/// Copies with ordinary stores. Nothing is empty, and `dst` has the right length.
#[inline(never)]
fn gather<S: Isa>(matrices: &Matrices<'_>, mut dst: Output<'_>, prefetch: bool) {
    enter(
        #[inline(always)]
        move |isa: S| {
            if deinterleave(isa, matrices, dst.reborrow(), prefetch) {
                return;
            }
            match matrices.first.width {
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
                _ => move_rows::<0, 0>(matrices, dst),
            }
        },
    );
}

/// Copies each row as one move of `N` bytes, as two that overlap in the middle, or with none by `memcpy`.
#[inline(always)]
fn move_rows<const N: usize, const MOVES: usize>(matrices: &Matrices<'_>, mut dst: Output<'_>) {
    let Rows { bytes, start, count, stride, width } = matrices.first;
    assert!(is_inside(matrices) && width >= N);
    let width = if MOVES == 1 { N } else { width };
    let mut dst = dst.as_mut_ptr();
    for matrix in 0..matrices.count {
        let mut src = bytes.as_ptr().wrapping_add(start).wrapping_offset(matrix as isize * matrices.stride);
        for _ in 0..count {
            // SAFETY: every row is inside `bytes`, and `copy_rows` checked that `dst` holds them all.
            unsafe {
                dst.copy_from_nonoverlapping(src, if MOVES == 0 { width } else { N });
                if MOVES == 2 {
                    dst.add(width - N).copy_from_nonoverlapping(src.add(width - N), N);
                }
                dst = dst.add(width);
            }
            src = src.wrapping_offset(stride);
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
