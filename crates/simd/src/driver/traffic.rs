//! How an operation should treat the caches, by how many bytes it moves.

use core::cell::Cell;
use core::marker::PhantomData;

use super::{Lookahead, Pace, Policy, Reader, STREAMS, Volume};
use crate::isa::{self, LINE, PAGE};

/// From three quarters of Zen 3's second cache, some of the input comes from the third, and faster in several streams.
const TURNS_FROM: usize = 384 << 10;
/// The hardware takes so long to follow a stream that a shorter run is read faster in order.
const LONG_RUN: usize = 128 << 10;
/// Past a core's own caches, the latency of a line begins to matter.
const FAR_FROM: usize = 2 << 20;
/// Past a core's share of the last cache, results would be evicted before anyone read them.
/// Streaming stores then save reading each output line before it is written.
const STREAM_FROM: usize = 16 << 20;

/// How a loop writes whole registers, from a start that it cannot choose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Store {
    Cached,
    Streamed,
    /// The start is not that of a line, but allocators align to 16.
    StreamedIn16s,
}

/// How one thread's part of an operation reads, and whether it writes with streaming stores.
///
/// Nothing may touch a streamed byte before a fence. So only [`Traffic::scope`] makes a value that streams, and
/// kernels take their output as an `Output<'o>`, which keeps it borrowed until that scope has fenced.
#[derive(Debug)]
pub struct Traffic<'o> {
    policy: Policy,
    /// [`Volume::weight`] of the whole operation.
    weight: usize,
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
        Self::reading(Volume { bytes: 0, multiplier: 1, policy: Policy::Plain })
    }

    /// For a step whose output is small, or is read again at once.
    #[inline(always)]
    pub fn reading(volume: Volume) -> Self {
        Self {
            policy: volume.policy,
            weight: volume.weight(),
            stream: false,
            multiplier: volume.multiplier,
            lead: Cell::new(0),
            share: Cell::new(None),
            outputs: PhantomData,
        }
    }

    /// Runs `work`, which may stream if the volume is large, and then fences.
    #[inline(always)]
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
        let Self { policy, weight, multiplier, .. } = *self;
        Traffic {
            policy,
            weight,
            multiplier,
            lead: self.lead.clone(),
            share: self.share.clone(),
            ..Traffic::cached()
        }
    }

    /// Whether the input is expected to come from beyond the core's own caches.
    #[inline(always)]
    pub fn is_far(&self) -> bool {
        self.weight >= FAR_FROM
    }

    /// Whether it is expected to come from beyond the last cache too.
    #[inline(always)]
    pub fn is_in_memory(&self) -> bool {
        self.weight >= STREAM_FROM
    }

    /// Whether a loop that merges several rows at a time should take them from far apart. Neighbours would be read out of
    /// order, which hinders all prefetching.
    #[inline(always)]
    pub fn spreads_rows(&self) -> bool {
        // Zen 5 gains even in its second cache.
        self.policy == Policy::Ahead || self.takes_turns()
    }

    #[inline(always)]
    fn takes_turns(&self) -> bool {
        self.policy == Policy::Turns && self.weight >= TURNS_FROM
    }

    /// How many bytes ahead a loop prefetches if it reads in order. Each is the best distance on the CPUs with that policy.
    #[inline(always)]
    fn distance(&self) -> usize {
        match self.policy {
            // Zen 5 reads its last cache up to a sixth slower with prefetches than without.
            Policy::Ahead if self.is_in_memory() => 2 * PAGE,
            Policy::Turns if self.is_far() => PAGE,
            _ => 0,
        }
    }

    /// For a loop that reads in order, and too little at a time for turns to matter.
    #[inline(always)]
    pub fn reader(&self) -> Reader {
        Reader::new(self.distance(), 1)
    }

    /// For a loop that takes its order from the reader, and moves so many `bytes` before it ends.
    #[inline(always)]
    pub fn guide(&self, pace: Pace, bytes: usize) -> Reader {
        if !self.takes_turns() {
            return self.reader();
        }
        // From the last cache, prefetches would only be in the way.
        match (self.weigh(bytes) >= LONG_RUN, self.is_in_memory()) {
            (false, false) => Reader::PLAIN,
            (false, true) => self.reader(),
            (true, false) => Reader::new(0, STREAMS),
            (true, true) => pace.by_turns(),
        }
    }

    /// For a loop with an order of its own, which `is_dense` if it skips no bytes. With a `lead`, the lines that it
    /// needs next lie that far on. No hardware can know that, so they are prefetched under any policy.
    #[inline(always)]
    pub fn lookahead(&self, lead: usize, is_dense: bool) -> Lookahead {
        let distance = if self.is_far() { lead.max(self.distance()) } else { 0 };
        match self.policy {
            Policy::Turns if is_dense && self.is_in_memory() => Lookahead::by_turns(distance),
            _ => Lookahead::in_order(distance),
        }
    }

    /// [`Volume::weight`] of some part of the operation.
    #[inline(always)]
    pub fn weigh(&self, bytes: usize) -> usize {
        bytes.saturating_mul(self.multiplier)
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

    #[inline(always)]
    pub(super) fn store_at(&self, start: *const u8) -> Store {
        match start.addr() {
            address if !self.stream || !address.is_multiple_of(16) => Store::Cached,
            address if address.is_multiple_of(LINE) => Store::Streamed,
            _ => Store::StreamedIn16s,
        }
    }

    /// For a loop that is about to stream `len` bytes to `address`. No hardware looks up the page of such a store ahead of time,
    /// and a loop with much to compute never makes up for the wait. One prefetch brings in the entries of eight pages.
    #[inline(always)]
    pub(super) fn look_up_pages(&self, address: *const u8, len: usize) {
        /// The bytes whose entries share a line of the page table, and the most that are looked up at once.
        const SPAN: usize = 32 << 10;
        const MOST: usize = 32 * SPAN;
        if self.stream && self.policy != Policy::Plain {
            let mut offset = address.addr().wrapping_neg() % SPAN;
            while offset < len.min(MOST) {
                isa::prefetch(address.wrapping_add(offset + 2 * SPAN));
                offset += SPAN;
            }
        }
    }

    /// How far ahead a scaled kernel prefetches.
    #[inline(always)]
    pub(super) fn lead(&self) -> usize {
        self.lead.get() + self.distance()
    }

    #[inline(always)]
    pub(super) fn share(&self) -> Option<*const u8> {
        self.share.get()
    }
}
