//! A policy at work in one loop: the order in which it reads, and the lines that it asks for early.

use core::ops::Range;

use super::Policy;
use crate::isa::{LINE, prefetch_lines};

/// The unit in which the hardware follows streams, and in which the first cache's sets repeat.
pub const PAGE: usize = 4096;
/// Where the hardware keeps only so many lines of one stream in flight, a core that follows four reads faster.
pub const STREAMS: usize = 4;
/// Bytes read from one stream before turning to the next.
pub const TURN: usize = 512;
/// The same for what is in the last cache, where a loop is so fast that turning more often would show. From memory,
/// such long bursts of prefetches lose a tenth.
pub const CACHED_TURN: usize = 2 * TURN;

/// A loop takes its order from this, and tells it what it is about to read. [`Traffic`](super::Traffic) makes them.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    /// How far ahead it prefetches, or 0 if it does not.
    distance: usize,
    by_turns: bool,
}

impl Reader {
    /// It reads in order and prefetches nothing, as is best for what is in the cache.
    pub const PLAIN: Self = Self::new(0, false);
    /// That of [`Policy::Ahead`].
    pub const AHEAD: Self = Self::new(Policy::Ahead.distance(), false);

    #[inline(always)]
    pub(super) const fn new(distance: usize, by_turns: bool) -> Self {
        Self { distance: if by_turns { distance / STREAMS } else { distance }, by_turns }
    }

    #[inline(always)]
    pub(super) fn prefetches(self) -> bool {
        self.distance != 0
    }

    /// For a loop that is about to read `len` bytes at `address`.
    #[inline(always)]
    pub fn fetch(self, address: *const u8, len: usize) {
        if self.prefetches() {
            prefetch_lines(address.wrapping_add(self.distance), len);
        }
    }

    /// How many parts of a run are best read side by side: 1 or [`STREAMS`].
    #[inline(always)]
    pub fn streams(self) -> usize {
        if self.by_turns { STREAMS } else { 1 }
    }

    /// Cuts `0..len` into ranges, in the order in which to read them. All are `piece` long but the last, which has the
    /// rest: fewer than four for each stream, or for a plain reader all.
    #[inline(always)]
    pub fn pieces(self, len: usize, piece: usize) -> impl Iterator<Item = Range<usize>> {
        let (count, steps) =
            if self.by_turns || self.prefetches() { self.steps(len, piece) } else { (0, [0; _]) };
        let mut next = 0usize;
        (0..count + 1).rev().map(move |left| {
            let start = next;
            next = start.wrapping_add(steps[left % STREAMS]);
            if left == 0 { count * piece..len } else { start..start + piece }
        })
    }

    /// How many whole pieces there are, and the step from each to the next, by how many are left. One addition is all that
    /// a light loop can spare. This is out of line, since every kernel would have a copy.
    #[inline(never)]
    fn steps(self, len: usize, piece: usize) -> (usize, [usize; STREAMS]) {
        if !self.by_turns {
            return (len / piece, [piece; _]);
        }
        // The largest number that fits and is twice an odd one. For either kind of turn, that is what `stagger` seeks.
        let turns = ((len / piece / STREAMS + 2) & !3).saturating_sub(2);
        // The order is that of `place`.
        let quarter = turns * piece;
        (STREAMS * turns, [2 * quarter, piece.wrapping_sub(3 * quarter), 2 * quarter, quarter.wrapping_neg()])
    }

    /// The indices of `count` pieces of so many `bytes`, in the order in which to read them.
    #[inline(always)]
    pub fn order(self, count: usize, bytes: usize) -> impl Iterator<Item = usize> {
        let turns = if self.by_turns { stagger(count, bytes) } else { 0 };
        (0..count).map(move |index| place(index, turns))
    }
}

/// How many of `count` pieces of so many `bytes` each stream gets. It is nearly their share.
///
/// Streams that keep step through their pages all wait for a new one at once, and compete for the same sets of the cache.
/// They are up to a fifth faster if each is one, two or three quarters of a page ahead of the last.
#[inline(never)]
pub fn stagger(count: usize, bytes: usize) -> usize {
    const QUARTER: usize = PAGE / 4;
    let most = count / STREAMS;
    let miss = |&turns: &usize| {
        let phase = turns.wrapping_mul(bytes) % PAGE;
        [QUARTER, 2 * QUARTER, 3 * QUARTER].map(|good| phase.abs_diff(good) / (4 * LINE)).into_iter().min()
    };
    (most - (most / 8).min(7)..=most).rev().min_by_key(miss).expect("the range is not empty")
}

/// Where the piece lies that is read `index`-th. Those that the streams leave over follow in order.
#[inline(always)]
fn place(index: usize, turns: usize) -> usize {
    // In order, the quarters would look like a stride, and the hardware would fetch a fifth and a sixth for nothing.
    // Swapping the two low bits gives 0, 2, 1, 3.
    let quarter = (index & 1) << 1 | (index & 2) >> 1;
    if index < STREAMS * turns { index / STREAMS + quarter * turns } else { index }
}

#[test]
fn every_order_takes_each_piece_once() {
    extern crate std;
    use std::vec::Vec;

    let readers = [Reader::PLAIN, Reader::AHEAD, Reader::new(0, true), Reader::new(PAGE, true)];
    for (reader, len) in readers.into_iter().flat_map(|reader| (0..300).map(move |len| (reader, len))) {
        let pieces = [1, 3, 8].map(|piece| Vec::from_iter(reader.pieces(len, piece).flatten()));
        let orders = [TURN, 1000, PAGE].map(|bytes| Vec::from_iter(reader.order(len, bytes)));
        for mut indices in pieces.into_iter().chain(orders) {
            assert!(len < 64 || indices.is_sorted() != reader.by_turns, "{reader:?}, {len}");
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..len), "{reader:?}, {len}");
        }
    }
}
