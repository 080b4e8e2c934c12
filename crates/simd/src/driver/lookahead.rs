//! A policy at work in a loop whose order is its own. Only the prefetches can then take turns.

use narrowcast_types::seldom;

use super::STREAMS;
use crate::isa::{Isa, prefetch_lines};

/// Bytes that are fetched by turns. The second-level cache holds two such chunks easily.
const CHUNK: usize = 128 << 10;
/// A *burst* is the bytes that are fetched from one of its quarters before the next. Longer ones would hold up the loads.
const BURST: usize = 256;

/// Which lines to ask for, given those that are being read. [`Traffic`](super::Traffic) makes them.
#[derive(Clone, Copy, Debug)]
pub struct Lookahead {
    /// How far ahead it prefetches, or 0 if it does not.
    distance: usize,
    /// The bits of an address that count bursts within a chunk, or 0 to fetch in order.
    rotation: usize,
}

impl Lookahead {
    /// It fetches nothing.
    pub const NONE: Self = Self::in_order(0);

    #[inline(always)]
    pub(super) const fn in_order(distance: usize) -> Self {
        Self { distance, rotation: 0 }
    }

    /// For a loop that reads every byte. While it reads one chunk, the quarters of the next are fetched by turns, so
    /// the hardware follows [`STREAMS`] streams all the same.
    #[inline(always)]
    pub(super) const fn by_turns(distance: usize) -> Self {
        Self { distance: distance + CHUNK, rotation: CHUNK - BURST }
    }

    /// For a loop that is known not to be dense. It spares the arithmetic of taking turns.
    #[inline(always)]
    pub fn without_turns(self) -> Self {
        Self::in_order(self.distance)
    }

    /// The baseline fetches in order. No CPU that gains by turns is left with it, and their arithmetic would be in each of its loops.
    #[inline(always)]
    pub fn on<S: Isa>(self) -> Self {
        match (S::IS_BASELINE, self.rotation) {
            (false, _) => self,
            (true, 0) => self.without_turns(),
            (true, _) => Self::in_order(self.distance - CHUNK),
        }
    }

    /// For a loop that reads so many streams side by side.
    #[inline(always)]
    pub fn shared_by(self, streams: usize) -> Self {
        Self { distance: self.distance / streams, ..self }
    }

    /// For a loop that is about to read `len` bytes at `address`. Unless it fetches in order, they are at most a burst.
    #[inline(always)]
    pub fn fetch(self, address: *const u8, len: usize) {
        if self.distance != 0 {
            self.fetch_regardless(address, len);
        }
    }

    /// For a loop that reads on from `start`, in short steps.
    #[inline(always)]
    pub fn follower(self, start: *const u8) -> Follower {
        let due = start
            .map_addr(|start| if self.distance == 0 { usize::MAX } else { start & !(Follower::STEP - 1) });
        Follower { lookahead: self, due }
    }

    /// `fetch` without the branch. With no distance, it asks for the very lines that are being read.
    #[inline(always)]
    pub(super) fn fetch_regardless(self, address: *const u8, len: usize) {
        let ahead = address.wrapping_add(self.distance).map_addr(|address| {
            // Rotating the number of a burst makes its lowest bits choose the quarter, and the rest a place in that.
            let quarter = (address / BURST % STREAMS) * (CHUNK / STREAMS);
            let rotated = quarter | (address % CHUNK / STREAMS);
            address ^ ((address ^ rotated) & self.rotation)
        });
        prefetch_lines(ahead, len);
    }
}

/// Fetches a [`STEP`](Self::STEP) whenever its loop comes to a multiple of that. Elsewhere it costs one comparison.
#[derive(Debug)]
pub struct Follower {
    lookahead: Lookahead,
    /// Where it fetches next. No address reaches this if it is not to fetch.
    due: *const u8,
}

impl Follower {
    /// The furthest that a loop may move between two calls.
    pub const STEP: usize = BURST;

    /// For a loop that is about to read at `address`.
    #[inline(always)]
    pub fn reach(&mut self, address: *const u8) {
        if address >= self.due {
            seldom();
            self.lookahead.fetch_regardless(self.due, Self::STEP);
            self.due = self.due.wrapping_add(Self::STEP);
        }
    }
}
