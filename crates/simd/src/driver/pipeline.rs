//! Runs one or two elementwise kernels over buffers: checks the lengths, aligns, and stages.

use core::mem::MaybeUninit;

use narrowcast_types::{Output, Storage};

use super::map::{MapKernel, Mode, fits};
use super::{Traffic, by_turns};
use crate::codecs::Attributes;
use crate::isa::LINE;

/// Elements staged at a time: few enough to stay in the first-level cache, and to keep reads and writes
/// in flight together. Even as 1-bit codes they fill whole lines.
const TILE: usize = 512;
/// Below this many elements, a separate pass up to a line boundary costs more than it saves.
const ALIGN_FROM: usize = 2048;

/// One kernel, or two with a tile of elements between them.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    /// Reads the source.
    pub first: &'static MapKernel,
    /// Reads what `first` wrote, at most 32 bits an element.
    pub second: Option<&'static MapKernel>,
}

impl Pipeline {
    /// Maps `count` elements.
    ///
    /// # Panics
    /// If the kernels do not match the storage, or the buffers do not hold exactly `count` elements.
    #[inline(always)]
    pub fn run(
        self,
        (src, from): (&[u8], Storage),
        (mut dst, to): (Output<'_>, Storage),
        count: usize,
        attributes: Attributes,
        traffic: &Traffic,
    ) {
        let last = self.second.unwrap_or(self.first);
        assert!(fits(self.first.in_bits, from) && fits(last.out_bits, to));
        assert!(from.holds(count, src.len()) && to.holds(count, dst.len()));
        let mode = Mode {
            attributes,
            packed_in: from.is_packed(),
            packed_out: to.is_packed(),
            takes_turns: traffic.takes_turns(),
            stream: traffic.stream,
        };
        let (src, dst) = (src.as_ptr(), dst.as_mut_ptr());
        // SAFETY: the assertions cover the lengths, the borrows rule out overlap, and `traffic` fences.
        unsafe {
            if count < ALIGN_FROM && self.second.is_none() && !traffic.stream {
                (self.first.run)(src, dst, count, mode);
            } else {
                self.run_aligned((src, from), (dst, to), count, mode);
            }
        }
    }

    /// Runs up to a line boundary, and then from there: a register that straddles two lines costs two
    /// accesses, and cannot be streamed.
    ///
    /// # Safety
    /// As for a kernel, except that `dst` need not be aligned.
    #[inline(never)]
    unsafe fn run_aligned(
        self,
        (src, from): (*const u8, Storage),
        (dst, to): (*mut u8, Storage),
        count: usize,
        mode: Mode,
    ) {
        let head = if mode.stream || to.bits() >= from.bits() {
            elements_to_line(dst, to, from)
        } else {
            elements_to_line(src, from, to)
        };
        let stream = mode.stream && head.is_some();
        let head = head.filter(|_| stream || count >= ALIGN_FROM).unwrap_or(0).min(count);
        let run = |start: usize, len: usize, stream: bool| {
            // SAFETY: the calls below partition the elements. Each that is not empty starts on a byte of both
            // sides, and on a line of `dst` if it streams.
            unsafe {
                let (src, dst) = (src.add(from.bytes(start)), dst.add(to.bytes(start)));
                self.run_staged((src, from), (dst, to), len, Mode { stream, ..mode });
            }
        };
        if head > 0 {
            run(0, head, false);
        }
        run(head, count - head, stream);
    }

    /// # Safety
    /// As for a kernel.
    unsafe fn run_staged(
        self,
        (src, from): (*const u8, Storage),
        (dst, to): (*mut u8, Storage),
        count: usize,
        mode: Mode,
    ) {
        let Some(second) = self.second else {
            // SAFETY: as the caller promises.
            return unsafe { (self.first.run)(src, dst, count, mode) };
        };
        #[repr(align(64))]
        struct Tile(MaybeUninit<[u32; TILE]>);
        let mut tile = Tile(MaybeUninit::uninit());
        let tile = tile.0.as_mut_ptr().cast::<u8>();
        assert!(self.first.out_bits == second.in_bits && matches!(second.in_bits, 8..=32));
        for index in by_turns(count.div_ceil(TILE), 1, mode.takes_turns).flatten() {
            let (done, len) = (index * TILE, TILE.min(count - index * TILE));
            // SAFETY: the tile has room for `len` elements, and the first kernel writes all that the second
            // reads. `done` elements are whole lines on both sides.
            unsafe {
                (self.first.run)(src.add(from.bytes(done)), tile, len, Mode { stream: false, ..mode });
                (second.run)(tile, dst.add(to.bytes(done)), len, Mode { takes_turns: false, ..mode });
            }
        }
    }
}

/// How many elements lead from `address` to the start of a line, and to a whole byte of `other`.
fn elements_to_line(address: *const u8, storage: Storage, other: Storage) -> Option<usize> {
    let gap = address.addr().wrapping_neg() % LINE;
    // Six-bit codes come in threes of bytes, so they may need the second or third line.
    (0..3)
        .map(|lines| 8 * (gap + lines * LINE))
        .find(|bits| bits % storage.bits() == 0)
        .map(|bits| bits / storage.bits())
        .filter(|count| (count * other.bits()).is_multiple_of(8))
}
