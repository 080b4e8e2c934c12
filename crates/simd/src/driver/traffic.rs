//! How an operation should treat the caches, by how many bytes it moves.

use core::ops::Range;

use crate::isa::{self, LINE};

/// Past a core's own caches, asking for lines early hides their latency.
const PREFETCH_FROM: usize = 2 << 20;
/// Past a core's share of the last cache, results would be evicted before anyone read them.
/// Streaming stores then save reading each output line before it is written.
const STREAM_FROM: usize = 16 << 20;
/// Bandwidth times latency is 2 to 4 KiB for one core, which a long run shares among its `STREAMS`. Further
/// ahead than this, a prefetch disturbs AMD's own.
const AHEAD: usize = 1024;

/// Whether one thread's part of an operation prefetches and streams. Dropping it ends the streaming.
#[derive(Debug)]
pub struct Traffic {
    pub(crate) prefetch: bool,
    pub(crate) stream: bool,
    /// See `leading`.
    pub(crate) lead: usize,
    /// See `sharing`. As a pointer it also keeps the fence on the thread that streamed.
    pub(crate) share: Option<*const u8>,
}

impl Traffic {
    /// For an operation that reads and writes `bytes` in all.
    #[inline]
    pub fn of(bytes: usize) -> Self {
        Self { prefetch: bytes >= PREFETCH_FROM, stream: bytes >= STREAM_FROM, lead: 0, share: None }
    }

    /// Whether the input is expected to come from beyond the core's own caches.
    #[inline]
    pub fn reads_ahead(&self) -> bool {
        self.prefetch
    }

    /// Whether one long run is best read [`by_turns`], with prefetches, and not left to the hardware.
    #[inline]
    pub(crate) fn takes_turns(&self) -> bool {
        self.prefetch && !isa::prefers_one_stream()
    }

    /// For a step whose output is read again at once.
    #[inline]
    pub fn cached_output(&self) -> Self {
        Self { stream: false, ..*self }
    }

    /// For a scaled kernel that reads a stripe of `bytes` for the second time. Memory would lie idle, so it
    /// prefetches the next stripe instead, if the caches can hold both.
    #[inline]
    pub fn leading(&mut self, bytes: usize) -> &Self {
        self.lead = if bytes <= STREAM_FROM / 4 { bytes } else { 0 };
        self
    }

    /// Runs `step`, one of several that read the same bytes. If each prefetched all that follows, the first
    /// would wait for memory and the others leave it idle. So it asks only for as much as it writes, from `share`.
    #[inline]
    pub fn sharing(&mut self, share: *const u8, step: impl FnOnce(&Self)) {
        self.share = Some(share);
        step(self);
        self.share = None;
    }
}

impl Drop for Traffic {
    #[inline]
    fn drop(&mut self) {
        if self.stream {
            isa::finish_streaming();
        }
    }
}

/// Prefetches for a loop that walks forward and is about to read `len` bytes at `address`.
#[inline(always)]
pub fn read_ahead(address: *const u8, len: usize) {
    read_ahead_by(AHEAD, address, len);
}

/// Like [`read_ahead`], for a loop whose next lines are at least `distance` away.
#[inline(always)]
pub fn read_ahead_by(distance: usize, address: *const u8, len: usize) {
    for line in 0..len.div_ceil(LINE) {
        isa::prefetch(address.wrapping_add(distance.max(AHEAD)).wrapping_add(line * LINE));
    }
}

/// The hardware keeps only so many lines of one stream in flight. A core that follows four reads a third faster.
pub const STREAMS: usize = 4;
/// Bytes read from one stream before turning to the next.
pub const TURN: usize = 512;

/// Cuts `0..len` into pieces that take turns between its quarters, and then the rest, which may be empty.
/// Unless that is `wanted`, all of it is the rest.
#[inline(always)]
pub fn by_turns(len: usize, piece: usize, wanted: bool) -> impl Iterator<Item = Range<usize>> {
    // An odd number of turns keeps the streams out of each other's cache sets.
    let turns = if wanted { ((len / piece / STREAMS + 1) & !1).saturating_sub(1) } else { 0 };
    (0..STREAMS * turns + 1).map(move |index| {
        // In order, the quarters would look like a stride, and Zen 5 would fetch a fifth and a sixth for nothing.
        let start = (index / STREAMS + [0, 2, 1, 3][index % STREAMS] * turns) * piece;
        if index == STREAMS * turns { index * piece..len } else { start..start + piece }
    })
}
