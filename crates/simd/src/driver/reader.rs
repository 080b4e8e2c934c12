//! A policy at work in one loop: the order in which it reads, and the lines that it asks for early.

use core::ops::Range;

use super::Policy;
use crate::isa::{LINE, prefetch_lines};

/// The unit in which the hardware follows streams, and in which the first cache's sets repeat.
pub const PAGE: usize = 4096;
/// Where the hardware keeps only so many lines of one stream in flight, a core that follows four reads faster.
pub const STREAMS: usize = 4;
/// Those of a [brisk](super::Pace::Brisk) loop.
pub(super) const MOST_STREAMS: usize = 8;
/// Bytes that such a loop reads from one stream in memory, before it turns to the next.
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
    /// That of [`Policy::Ahead`].
    pub const AHEAD: Self = Self::new(Policy::Ahead.distance(), 1);

    #[inline(always)]
    pub(super) const fn new(distance: usize, streams: usize) -> Self {
        Self { distance, streams: streams as u8 }
    }

    #[inline(always)]
    pub(super) fn prefetches(self) -> bool {
        self.distance != 0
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
    /// rest: fewer than four for each stream, or for a plain reader all.
    #[inline(always)]
    pub fn pieces(self, len: usize, piece: usize) -> impl Iterator<Item = Range<usize>> {
        let (count, steps) =
            if self.streams > 1 || self.prefetches() { self.steps(len, piece) } else { (0, [0; _]) };
        let mut next = 0usize;
        (0..count + 1).rev().map(move |left| {
            let start = next;
            next = start.wrapping_add(steps[left % MOST_STREAMS]);
            if left == 0 { count * piece..len } else { start..start + piece }
        })
    }

    /// How many whole pieces there are, and the step from each to the next, by how many are left. One addition is all that
    /// a light loop can spare. This is out of line, since every kernel would have a copy.
    #[inline(never)]
    fn steps(self, len: usize, piece: usize) -> (usize, [usize; MOST_STREAMS]) {
        if self.streams == 1 {
            return (len / piece, [piece; _]);
        }
        // The largest number that fits and is twice an odd one. For either kind of turn, that is what `stagger` seeks.
        let turns = ((len / piece / self.streams() + 2) & !3).saturating_sub(2);
        let start = |index| self.place(index, turns) * piece;
        let step = |left: usize| {
            let index = left.wrapping_neg() % self.streams();
            start(index + 1).wrapping_sub(start(index))
        };
        (self.streams() * turns, core::array::from_fn(step))
    }

    /// The indices of `count` pieces of so many `bytes`, in the order in which to read them.
    #[inline(always)]
    pub fn order(self, count: usize, bytes: usize) -> impl Iterator<Item = usize> {
        let turns = if self.streams > 1 { stagger(count, bytes, self.streams()) } else { 0 };
        (0..count).map(move |index| self.place(index, turns))
    }

    /// Where the piece lies that is read `index`-th. Those that the streams leave over follow in order.
    #[inline(always)]
    fn place(self, index: usize, turns: usize) -> usize {
        let (turn, stream) = (index >> self.streams.trailing_zeros(), index & (self.streams() - 1));
        // In order, the streams would look like a stride, and the hardware would fetch beyond the last for nothing.
        // Swapping the two low bits gives 0, 2, 1, 3.
        let part =
            if self.streams > 2 { stream & !3 | (stream & 1) << 1 | (stream & 2) >> 1 } else { stream };
        if turn < turns { turn + part * turns } else { index }
    }
}

/// How many of `count` pieces of so many `bytes` each stream gets. It is nearly their share.
///
/// Streams that keep step through their pages all wait for a new one at once, and compete for the same sets of the cache.
/// They are up to a fifth faster if they start at equal steps round a page, or if that cannot be, as near to it as they can.
#[inline(never)]
pub fn stagger(count: usize, bytes: usize, streams: usize) -> usize {
    let (most, step) = (count / streams, PAGE / streams);
    let miss = |&turns: &usize| {
        let phase = turns.wrapping_mul(bytes) % PAGE;
        (1..streams).map(|steps| phase.abs_diff(steps * step) / (4 * LINE)).min()
    };
    (most - (most / 8).min(7)..=most).rev().min_by_key(miss).expect("the range is not empty")
}

#[test]
fn every_order_takes_each_piece_once() {
    extern crate std;
    use std::vec::Vec;

    let readers = [
        Reader::PLAIN,
        Reader::AHEAD,
        Reader::new(0, STREAMS),
        Reader::new(PAGE, MOST_STREAMS),
        Reader::new(PAGE, 2),
    ];
    for (reader, len) in readers.into_iter().flat_map(|reader| (0..400).map(move |len| (reader, len))) {
        let pieces = [1, 3, 8].map(|piece| Vec::from_iter(reader.pieces(len, piece).flatten()));
        let orders = [TURN, 1000, PAGE].map(|bytes| Vec::from_iter(reader.order(len, bytes)));
        for mut indices in pieces.into_iter().chain(orders) {
            assert!(len < 128 || indices.is_sorted() == (reader.streams == 1), "{reader:?}, {len}");
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..len), "{reader:?}, {len}");
        }
    }
}
