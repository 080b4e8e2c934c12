//! Copies rows end to end: the kernel behind Split, and behind reading any strided tensor.

mod among_gaps;
mod gather;
mod parts;
mod pick;
mod stream;
mod transpose;

use narrowcast_types::{Matrices, Output, Rows};

use self::among_gaps::pick_among_gaps;
use self::gather::gather;
pub use self::gather::move_rows_apart;
pub use self::parts::{Part, move_parts};
use self::pick::Pick;
use self::stream::{STREAMED_ROW, stream_rows};
use self::transpose::try_transpose;
use super::{Reader, Traffic};
use crate::isa::{Isa, LINE};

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
        return gather::<S::Parent>(&matrices, dst, traffic.reader());
    }
    for index in 0..matrices.count() {
        let (rows, dst) = (matrices.matrix(index), dst.take_front(matrix_len));
        match pick {
            Some(_) if rows.surroundings().is_none() => pick_among_gaps::<S>(&rows, dst, traffic.reader()),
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
    gather::<S>(&rows.window(0, head).into(), dst.take_front(gap), Reader::PLAIN);
    pick(&rows.window(head, lines), dst.take_front(lines * rows.width), traffic);
    gather::<S>(&rows.window(head + lines, LINE).into(), dst, Reader::PLAIN);
}
