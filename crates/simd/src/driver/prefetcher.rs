//! Asks for lines before a loop that walks forward needs them.

use super::{STREAMS, TURN};
use crate::isa::{self, LINE};

/// Bandwidth times latency is 2 to 4 KiB for one core, which a long run shares among its `STREAMS`. Further
/// ahead than this, a prefetch disturbs AMD's own.
pub(super) const AHEAD: usize = 1024;
/// Bytes that are fetched by turns. The second-level cache holds two such chunks easily.
const CHUNK: usize = 128 << 10;

/// Which line to ask for, given the one that is being read.
#[derive(Clone, Copy, Debug)]
pub struct Prefetcher {
    distance: usize,
    /// The bits of an address that count turns within a chunk, or 0 to fetch in order.
    turns: usize,
}

impl Prefetcher {
    /// For a loop that reads the quarters of a run by turns itself, or reads too little for that to matter.
    pub const IN_ORDER: Self = Self::in_order(AHEAD);

    #[inline(always)]
    pub const fn in_order(distance: usize) -> Self {
        Self { distance, turns: 0 }
    }

    /// For a loop that must read in order, and reads every byte. While it reads one chunk, the quarters of the next
    /// are fetched by turns, so the hardware follows [`STREAMS`] streams all the same.
    #[inline(always)]
    pub(super) const fn by_turns(distance: usize) -> Self {
        Self { distance: distance + CHUNK, turns: CHUNK - TURN }
    }

    /// For a loop that is about to read `len` bytes at `address`. Unless it fetches in order, they are at most a turn.
    #[inline(always)]
    pub fn fetch(self, address: *const u8, len: usize) {
        let ahead = address.wrapping_add(self.distance).map_addr(|address| {
            // Rotating the number of a turn makes its lowest bits choose the quarter, and the rest a place in that.
            let quarter = (address / TURN % STREAMS) * (CHUNK / STREAMS);
            let rotated = quarter | (address % CHUNK / STREAMS);
            address ^ ((address ^ rotated) & self.turns)
        });
        for line in 0..len.div_ceil(LINE) {
            isa::prefetch(ahead.wrapping_add(line * LINE));
        }
    }
}

/// [`Prefetcher::fetch`], in order.
#[inline(always)]
pub fn read_ahead(address: *const u8, len: usize) {
    Prefetcher::IN_ORDER.fetch(address, len);
}
