//! Copies rows end to end: the kernel behind Split, and behind reading any strided tensor.

mod gather;
mod pick;
mod stream;
mod transpose;

use narrowcast_types::{Matrices, Output, Rows};

use self::gather::gather;
pub use self::gather::move_rows_apart;
use self::pick::Pick;
use self::stream::{STREAMED_ROW, stream_rows};
use self::transpose::try_transpose;
use super::Traffic;
use crate::isa::{Isa, LINE, copy_with_gaps};

/// Bytes that pass through the first-level cache at a time.
const TILE: usize = 4096;

/// Fills `dst`, which is exactly as long as the rows of all the matrices together.
pub fn copy_rows<'o, S: Isa>(matrices: &Matrices<'_>, mut dst: Output<'o>, traffic: &Traffic<'o>) {
    assert!(matrices.byte_len() == Some(dst.len()));
    if dst.is_empty() {
        return;
    }
    let matrices = matrices.with_rows_joined();
    if try_transpose::<S::Parent>(&matrices, dst.reborrow()) {
        return;
    }
    let matrix_len = matrices.rows().count * matrices.rows().width;
    let pick = pick::find::<S>(matrices.rows()).filter(|_| matrix_len >= 2 * LINE);
    if pick.is_none() && (!traffic.streams() || matrix_len < STREAMED_ROW) {
        return gather::<S::Parent>(&matrices, dst, traffic.reads_ahead());
    }
    for index in 0..matrices.count() {
        let (rows, dst) = (matrices.matrix(index), dst.take_front(matrix_len));
        match pick {
            Some(pick) if rows.surroundings().is_none() => pick_among_gaps::<S::Parent>(pick, &rows, dst),
            Some(pick) => pick_rows::<S::Parent>(pick, &rows, dst, traffic),
            None => stream_rows::<S::Parent>(&rows, dst, traffic),
        }
    }
}

/// `dst` is at least a line long.
fn pick_rows<'o, S: Isa>(pick: Pick, rows: &Rows<'_>, mut dst: Output<'o>, traffic: &Traffic<'o>) {
    let gap = dst.as_mut_ptr().align_offset(LINE);
    if !traffic.streams() || dst.len() < STREAMED_ROW || !gap.is_multiple_of(rows.width) {
        // Ordinary stores may overlap, so the ragged end is one more line.
        let last = dst.len() - LINE;
        pick(rows, dst.slice(0..last.next_multiple_of(LINE)), &traffic.with_cached_output());
        let rest = rows.window(last / rows.width, LINE);
        return pick(&rest, dst.slice(last..last + LINE), &traffic.with_cached_output());
    }
    let (head, lines) = (gap / rows.width, (dst.len() - gap) / LINE * LINE / rows.width);
    gather::<S>(&rows.window(0, head).into(), dst.take_front(gap), false);
    pick(&rows.window(head, lines), dst.take_front(lines * rows.width), traffic);
    gather::<S>(&rows.window(head + lines, LINE).into(), dst, false);
}

/// Picking loads whole registers, gaps and all. Where the gaps are not ours, it works on a snapshot of them.
#[inline(never)]
fn pick_among_gaps<S: Isa>(pick: Pick, rows: &Rows<'_>, mut dst: Output<'_>) {
    // The spare bytes let the last register of a full tile be loaded in place.
    #[repr(align(64))]
    struct Tile([u8; TILE + 2 * LINE]);
    let (Tile(tile), step) = (&mut Tile([0; _]), rows.stride.unsigned_abs());
    let per_tile = TILE / step / LINE * LINE;
    for first in (0..rows.count).step_by(per_tile) {
        let rows = rows.window(first, per_tile);
        let (dst, reach) = (dst.take_front(rows.count * rows.width), (rows.count - 1) * step);
        let (lowest, start) = if rows.stride < 0 { (rows.count - 1, reach) } else { (0, 0) };
        if dst.len() >= LINE
            // SAFETY: the bytes from the lowest row to the end of the highest lie in one buffer, which is mapped.
            && unsafe { copy_with_gaps(rows.address(lowest), &mut tile[..reach + rows.width]) }
        {
            pick_rows::<S>(pick, &Rows::new(tile, start, *rows), dst, &Traffic::cached());
        } else {
            gather::<S>(&rows.into(), dst, false);
        }
    }
}
