//! How an operation should treat the caches, by how many bytes it moves.

use crate::isa::{self, LINE};

/// Past a core's own caches, asking for lines early hides their latency.
const PREFETCH_FROM: usize = 2 << 20;
/// Past a core's share of the last cache, results would be evicted before anyone read them.
/// Streaming stores then save reading each output line before it is written.
const STREAM_FROM: usize = 16 << 20;
/// Bandwidth times latency is about 2 KiB for one core; twice that rides out page boundaries.
const AHEAD: usize = 4096;

/// Whether one thread's part of an operation prefetches and streams. Dropping it ends the streaming.
#[derive(Debug)]
pub struct Traffic {
    pub(crate) prefetch: bool,
    pub(crate) stream: bool,
    /// The fence must run on the thread that streamed.
    thread_bound: core::marker::PhantomData<*const ()>,
}

impl Traffic {
    /// For an operation that reads and writes `bytes` in all.
    #[inline]
    pub fn of(bytes: usize) -> Self {
        Self {
            prefetch: bytes >= PREFETCH_FROM,
            stream: bytes >= STREAM_FROM,
            thread_bound: Default::default(),
        }
    }

    /// For a step whose output is read again at once.
    #[inline]
    pub fn cached_output(&self) -> Self {
        Self { stream: false, ..*self }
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
