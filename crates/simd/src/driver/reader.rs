//! A policy at work in one loop: the order in which it reads, and the lines that it asks for early.

use core::ops::Range;

use crate::isa::{LINE, PAGE, prefetch_lines};

/// Where the hardware keeps only so many lines of one stream in flight, a core that follows four reads faster.
pub const STREAMS: usize = 4;
/// Those of a [brisk](super::Pace::Brisk) loop.
pub(super) const MOST_STREAMS: usize = 8;
/// Bytes that a loop reads from one stream in memory, before it turns to the next or prefetches again.
const TURN: usize = 256;
/// The same for what is in the last cache, where a loop is so fast that turning more often would show.
const CACHED_TURN: usize = 1024;

/// A loop takes its order from this, and tells it what it is about to read. [`Traffic`](super::Traffic) makes them.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    /// How far ahead it prefetches in each stream, or 0 if it does not.
    distance: usize,
    /// A power of two, up to [`MOST_STREAMS`].
    streams: u8,
}

impl Reader {
    /// It reads in order and prefetches nothing, as is best for what is in the cache.
    pub const PLAIN: Self = Self::new(0, 1);
    /// It reads in order and prefetches a page ahead, for a loop that needs that under any policy.
    pub const NEXT_PAGE: Self = Self::new(PAGE, 1);

    #[inline(always)]
    pub(super) const fn new(distance: usize, streams: usize) -> Self {
        Self { distance, streams: streams as u8 }
    }

    #[inline(always)]
    pub(super) fn prefetches(self) -> bool {
        self.distance != 0
    }

    /// For a loop that the hardware cannot follow, and that must prefetch under any policy.
    #[inline(always)]
    pub fn or_next_page(self) -> Self {
        if self.prefetches() { self } else { Self::NEXT_PAGE }
    }

    /// How many steps make a turn, if each reads and writes so many bytes.
    #[inline(always)]
    pub fn turn(self, read: usize, written: usize) -> usize {
        if self.prefetches() { Self::fetched_turn(read) } else { CACHED_TURN / read.max(written) }
    }

    /// The same as a constant, for a reader that prefetches.
    #[inline(always)]
    pub(super) fn fetched_turn(read: usize) -> usize {
        (TURN / read).max(1)
    }

    /// For a loop that is about to read `len` bytes at `address`.
    #[inline(always)]
    pub fn fetch(self, address: *const u8, len: usize) {
        if self.prefetches() {
            prefetch_lines(address.wrapping_add(self.distance), len);
        }
    }

    /// How many parts of a run are best read side by side.
    #[inline(always)]
    pub fn streams(self) -> usize {
        self.streams.into()
    }

    /// Cuts `0..len` into ranges, in the order in which to read them. All are `piece` long but the last, which has the
    /// rest: up to 8 for each stream. A single stream has only that one, since counting turns would cost it a tenth.
    /// Each index stands for so many `bytes`.
    #[inline(always)]
    pub fn pieces(self, len: usize, piece: usize, bytes: usize) -> impl Iterator<Item = Range<usize>> {
        self.cut(len, piece, bytes, 0)
    }

    /// Like `pieces`, for a loop that prefetches only at the start of each. So it cuts a single stream too.
    #[inline(always)]
    pub(super) fn fetched_pieces(
        self,
        len: usize,
        piece: usize,
        bytes: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        self.cut(len, piece, bytes, if self.prefetches() { len / piece } else { 0 })
    }

    /// A single stream gets so many pieces `in_order` before the rest.
    #[inline(always)]
    fn cut(
        self,
        len: usize,
        piece: usize,
        bytes: usize,
        in_order: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        // A tile is so short that a call would show. So would a copy of the jumps, whose load would wait for the tile's stores.
        let (count, jumps) = match self.streams {
            1 => (in_order, [0; _]),
            _ => self.jumps(len, piece, bytes),
        };
        let mut next = 0;
        (0..count + 1).rev().map(move |left| {
            let start = advance(&mut next, piece, &jumps, left);
            if left == 0 { count * piece..len } else { start..start + piece }
        })
    }

    /// The indices of `len` pieces of so many `bytes`, in the order in which to read them.
    #[inline(always)]
    pub fn order(self, len: usize, bytes: usize) -> impl Iterator<Item = usize> {
        let (count, jumps) = if self.streams > 1 { self.jumps(len, 1, bytes) } else { (0, [0; _]) };
        let mut next = 0;
        (0..len).map(
            move |index| if index < count { advance(&mut next, 1, &jumps, count - index) } else { index },
        )
    }

    /// How many pieces take turns, and the jump from the end of each to the next, by how many are left. One addition is
    /// all that a light loop can spare. This is out of line, since every kernel would have a copy.
    #[inline(never)]
    fn jumps(self, len: usize, piece: usize, bytes: usize) -> (usize, [usize; MOST_STREAMS]) {
        let streams = self.streams();
        let turns = stagger(len / piece, piece * bytes, streams);
        // In order, the streams would look like a stride, and the hardware would fetch beyond the last for nothing.
        let order = if streams > 2 { [0, 2, 1, 3, 4, 6, 5, 7] } else { [0, 1, 0, 0, 0, 0, 0, 0] };
        let start = |index: usize| if index < streams { order[index] * turns * piece } else { piece };
        let jump = |left: usize| {
            let index = left.wrapping_neg() & (streams - 1);
            start(index + 1).wrapping_sub(start(index) + piece)
        };
        (streams * turns, core::array::from_fn(jump))
    }
}

/// Returns the start of the `next` piece, when so many are `left`, and moves on to the one after it.
#[inline(always)]
fn advance(next: &mut usize, piece: usize, jumps: &[usize; MOST_STREAMS], left: usize) -> usize {
    let start = *next;
    *next = (start + piece).wrapping_add(jumps[left % MOST_STREAMS]);
    start
}

/// How many of `count` pieces of so many `bytes` each of the `streams` gets. It is nearly their share.
///
/// Streams that keep step through their pages all wait for a new one at once, and compete for the same sets of the cache.
/// They are up to a fifth faster if they are spread round a page.
#[inline(never)]
pub fn stagger(count: usize, bytes: usize, streams: usize) -> usize {
    const SHARE: usize = PAGE / MOST_STREAMS;
    let most = count / streams;
    // An odd number of shares between neighbours gives each stream a place of its own. Anything is better than none.
    let miss = |&turns: &usize| {
        let phase = turns.wrapping_mul(bytes) % PAGE;
        (phase == 0, (phase % (2 * SHARE)).abs_diff(SHARE) / (2 * LINE))
    };
    (most - (most / 8).min(7)..=most).rev().min_by_key(miss).expect("the range is not empty")
}

#[test]
fn every_order_takes_each_piece_once() {
    extern crate std;
    use std::vec::Vec;

    let readers = [
        Reader::PLAIN,
        Reader::NEXT_PAGE,
        Reader::new(0, STREAMS),
        Reader::new(PAGE, MOST_STREAMS),
        Reader::new(PAGE, 2),
    ];
    for (reader, len) in readers.into_iter().flat_map(|reader| (0..400).map(move |len| (reader, len))) {
        let pieces = [1, 3, 8].map(|piece| Vec::from_iter(reader.pieces(len, piece, 100).flatten()));
        let fetched = [1, 3, 8].map(|piece| Vec::from_iter(reader.fetched_pieces(len, piece, 100).flatten()));
        let orders = [TURN, 1000, PAGE].map(|bytes| Vec::from_iter(reader.order(len, bytes)));
        for mut indices in [pieces, fetched, orders].into_iter().flatten() {
            assert!(len < 128 || indices.is_sorted() == (reader.streams == 1), "{reader:?}, {len}");
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..len), "{reader:?}, {len}");
        }
    }
}
