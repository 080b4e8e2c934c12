//! Copies rows past the caches, with streaming stores.

use core::mem::MaybeUninit;

use narrowcast_types::{Output, Rows};

use super::gather::gather;
use crate::driver::{Pace, Reader, Traffic, enter};
use crate::isa::{Isa, LINE};

/// Bytes that pass through the first-level cache at a time.
const TILE: usize = 4096;
/// Rows this wide are streamed one by one. Narrower ones would leave too many lines half written, so they
/// are first gathered into a tile.
pub const STREAMED_ROW: usize = 1024;

/// Fills `dst`, which is exactly as long as the rows together. It panics unless the traffic streams.
pub fn stream_rows<'o, S: Isa>(rows: &Rows<'_>, mut dst: Output<'o>, traffic: &Traffic<'o>) {
    if rows.width >= STREAMED_ROW {
        let reader = traffic.guide(Pace::Brisk, 2 * rows.width);
        return (0..rows.count)
            .for_each(|index| stream::<S>(rows.row(index), dst.take_front(rows.width), traffic, reader));
    }
    #[repr(align(64))]
    struct Tile([MaybeUninit<u8>; TILE]);
    let mut tile = Tile([MaybeUninit::uninit(); TILE]);
    for first in (0..rows.count).step_by(TILE / rows.width) {
        let rows = rows.window(first, TILE / rows.width);
        let tile = &mut tile.0[..rows.count * rows.width];
        gather::<S>(&rows.into(), Output::uninit(tile), traffic.reader());
        // SAFETY: `gather` fills its output.
        stream::<S>(unsafe { tile.assume_init_ref() }, dst.take_front(tile.len()), traffic, Reader::PLAIN);
    }
}

/// Copies `src` to the equally long `dst`, streaming its whole lines.
#[inline(never)]
fn stream<'o, S: Isa>(src: &[u8], mut dst: Output<'o>, traffic: &Traffic<'o>, reader: Reader) {
    assert!(traffic.streams());
    enter(
        #[inline(always)]
        move |isa: S| {
            let (head, rest) = src.split_at(dst.as_mut_ptr().align_offset(LINE).min(src.len()));
            let (lines, tail) = rest.as_chunks::<LINE>();
            if !head.is_empty() {
                dst.take_front(head.len()).write(0, head);
            }
            let mut out = dst.take_front(size_of_val(lines));
            for piece in reader.pieces(lines.len(), reader.turn(LINE, LINE), LINE) {
                let mut out = out.slice(piece.start * LINE..piece.end * LINE);
                for line in &lines[piece] {
                    reader.fetch(line.as_ptr(), LINE);
                    let to = out.take_front(LINE).as_mut_ptr();
                    for (index, bytes) in line.chunks_exact(S::BYTES).enumerate() {
                        // SAFETY: `to` starts a line of `dst`, and this register lies within that line. It stays
                        // borrowed until `traffic` has fenced.
                        unsafe {
                            isa.stream(
                                bytemuck::pod_read_unaligned(bytes),
                                to.add(index * S::BYTES),
                                S::BYTES,
                            )
                        }
                    }
                }
            }
            if !tail.is_empty() {
                dst.write(0, tail);
            }
        },
    );
}
