//! How an operation should treat the caches, by how many bytes it moves.

use core::cell::Cell;
use core::marker::PhantomData;

use super::Volume;
use super::prefetcher::{AHEAD, Prefetcher};
use crate::isa;

/// Past a core's own caches, asking for lines early hides their latency.
const PREFETCH_FROM: usize = 2 << 20;
/// Past a core's share of the last cache, results would be evicted before anyone read them.
/// Streaming stores then save reading each output line before it is written.
const STREAM_FROM: usize = 16 << 20;

/// Whether one thread's part of an operation prefetches, and whether it writes with streaming stores.
///
/// Nothing may touch a streamed byte before a fence. So only [`Traffic::scope`] makes a value that streams, and
/// kernels take their output as an `Output<'o>`, which keeps it borrowed until that scope has fenced.
#[derive(Debug)]
pub struct Traffic<'o> {
    prefetch: bool,
    /// Whether the input is expected to come from memory, and not from the last cache.
    is_far: bool,
    stream: bool,
    multiplier: usize,
    /// See `prefetch_next_stripe`.
    lead: Cell<usize>,
    /// See `sharing`. The cells also keep the value on the thread that will fence.
    share: Cell<Option<*const u8>>,
    /// `'o` can be lengthened, but not shortened.
    outputs: PhantomData<fn(&'o ())>,
}

impl<'o> Traffic<'o> {
    /// For data that is in cache, and stays there.
    #[inline(always)]
    pub fn cached() -> Self {
        Self::reading(Volume { bytes: 0, multiplier: 1 })
    }

    /// For a step whose output is small, or is read again at once.
    #[inline(always)]
    pub fn reading(volume: Volume) -> Self {
        Self {
            prefetch: volume.weight() >= PREFETCH_FROM,
            is_far: volume.weight() >= STREAM_FROM,
            stream: false,
            multiplier: volume.multiplier,
            lead: Cell::new(0),
            share: Cell::new(None),
            outputs: PhantomData,
        }
    }

    /// Runs `work`, which may stream if the volume is large, and then fences.
    #[inline]
    pub fn scope<R>(volume: Volume, work: impl FnOnce(&Self) -> R) -> R {
        /// Also fences if `work` panics. It never leaves this function, so it cannot be leaked.
        struct Fence;

        impl Drop for Fence {
            fn drop(&mut self) {
                isa::finish_streaming();
            }
        }

        let stream = volume.weight() >= STREAM_FROM;
        let _fence = if stream { Some(Fence) } else { None };
        work(&Self { stream, ..Self::reading(volume) })
    }

    /// The same, with ordinary stores.
    #[inline]
    pub fn with_cached_output<'any>(&self) -> Traffic<'any> {
        let Self { prefetch, is_far, multiplier, .. } = *self;
        Traffic {
            prefetch,
            is_far,
            multiplier,
            lead: self.lead.clone(),
            share: self.share.clone(),
            ..Traffic::cached()
        }
    }

    /// Whether the input is expected to come from beyond the core's own caches.
    #[inline(always)]
    pub fn reads_ahead(&self) -> bool {
        self.prefetch
    }

    /// Whether one long run is best read [`by_turns`](super::by_turns), with prefetches, and not left to the hardware.
    #[inline]
    pub fn takes_turns(&self) -> bool {
        self.prefetch && !isa::prefers_one_stream()
    }

    /// How to prefetch, if at all, for a loop that reads in order and whose next lines are at least `distance` away.
    /// It `is_dense` if it skips no bytes.
    #[inline(always)]
    pub fn prefetcher(&self, distance: usize, is_dense: bool) -> Option<Prefetcher> {
        let distance = distance.max(AHEAD);
        match self.prefetch {
            false => None,
            true if is_dense && self.is_far && self.takes_turns() => Some(Prefetcher::by_turns(distance)),
            true => Some(Prefetcher::in_order(distance)),
        }
    }

    /// [`Volume::weight`] of some part of the operation.
    #[inline(always)]
    pub fn weigh(&self, bytes: usize) -> usize {
        Volume { bytes, multiplier: self.multiplier }.weight()
    }

    /// For a scaled kernel that reads a stripe of `bytes` for the second time. Memory would lie idle, so it
    /// prefetches the next stripe instead, if the caches can hold both.
    #[inline]
    pub fn prefetch_next_stripe(&self, bytes: usize) {
        self.lead.set(if bytes <= STREAM_FROM / 4 { bytes } else { 0 });
    }

    /// Runs `step`, one of several that read the same bytes. If each prefetched all that follows, the first
    /// would wait for memory and the others leave it idle. So it asks only for as much as it writes, from `share`.
    #[inline]
    pub fn sharing(&self, share: *const u8, step: impl FnOnce()) {
        self.share.set(Some(share));
        step();
        self.share.set(None);
    }

    #[inline(always)]
    pub(super) fn streams(&self) -> bool {
        self.stream
    }

    /// How far ahead a scaled kernel prefetches.
    #[inline(always)]
    pub(super) fn lead(&self) -> usize {
        if self.prefetch { self.lead.get() + AHEAD } else { 0 }
    }

    #[inline(always)]
    pub(super) fn share(&self) -> Option<*const u8> {
        self.share.get()
    }
}
