//! A policy at work in a loop whose order is its own. Only the prefetches can then take turns.

use super::{STREAMS, TURN};
use crate::isa::prefetch_lines;

/// Bytes that are fetched by turns. The second-level cache holds two such chunks easily.
const CHUNK: usize = 128 << 10;

/// Which lines to ask for, given those that are being read. [`Traffic`](super::Traffic) makes them.
#[derive(Clone, Copy, Debug)]
pub struct Lookahead {
    /// How far ahead it prefetches, or 0 if it does not.
    distance: usize,
    /// The bits of an address that count turns within a chunk, or 0 to fetch in order.
    rotation: usize,
}

impl Lookahead {
    /// The longest step that [`follow`](Self::follow) takes. Longer bursts of prefetches would hold up the loads.
    pub const LONGEST_STEP: usize = TURN / 2;

    #[inline(always)]
    pub(super) const fn in_order(distance: usize) -> Self {
        Self { distance, rotation: 0 }
    }

    /// For a loop that reads every byte. While it reads one chunk, the quarters of the next are fetched by turns, so
    /// the hardware follows [`STREAMS`] streams all the same.
    #[inline(always)]
    pub(super) const fn by_turns(distance: usize) -> Self {
        Self { distance: distance + CHUNK, rotation: CHUNK - TURN }
    }

    /// For a loop that is about to read `len` bytes at `address`. Unless it fetches in order, they are at most a turn.
    #[inline(always)]
    pub fn fetch(self, address: *const u8, len: usize) {
        if self.distance != 0 {
            self.fetch_regardless(address, len);
        }
    }

    /// Like `fetch`, for a loop that moves on by a short `step`. It fetches a longest step whenever it comes to a
    /// multiple of that, so the other steps cost only a test.
    #[inline(always)]
    pub fn follow(self, address: *const u8, step: usize) {
        let end = address.wrapping_add(step);
        let past = end.addr() % Self::LONGEST_STEP;
        if self.distance != 0 && past < step {
            self.fetch_regardless(end.wrapping_sub(past), Self::LONGEST_STEP);
        }
    }

    /// `fetch` without the branch. With no distance, it asks for the very lines that are being read.
    #[inline(always)]
    pub(super) fn fetch_regardless(self, address: *const u8, len: usize) {
        let ahead = address.wrapping_add(self.distance).map_addr(|address| {
            // Rotating the number of a turn makes its lowest bits choose the quarter, and the rest a place in that.
            let quarter = (address / TURN % STREAMS) * (CHUNK / STREAMS);
            let rotated = quarter | (address % CHUNK / STREAMS);
            address ^ ((address ^ rotated) & self.rotation)
        });
        prefetch_lines(ahead, len);
    }
}
