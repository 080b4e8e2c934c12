//! Shares an operator's pieces among threads.

use core::ops::Range;

use narrowcast_dispatch::Volume;
use narrowcast_types::{Output, Storage};

use super::Engine;
use crate::{Result, allocate};

/// Bytes that a thread must get to move, to be worth the tens of microseconds that waking it takes.
#[cfg(feature = "std")]
const BYTES_PER_THREAD: usize = 2 << 20;
/// The same for a thread that is awake, and costs about a microsecond.
#[cfg(feature = "std")]
const BYTES_PER_AWAKE_THREAD: usize = 256 << 10;
/// More pieces than threads let the others take over from one that starts late or is descheduled.
#[cfg(feature = "std")]
const PIECES_PER_THREAD: usize = 4;

#[cfg(feature = "std")]
pub type Pool<'a> = &'a dyn crate::Executor;
/// Without `std` there are no threads.
#[cfg(not(feature = "std"))]
pub type Pool<'a> = &'a core::convert::Infallible;

/// The threads for one operation.
#[derive(Clone, Copy)]
pub struct Workers<'a> {
    pool: Pool<'a>,
    threads: usize,
    pieces: usize,
}

impl<'a> Engine<'a> {
    /// The threads to move this volume with, unless one does better alone.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn workers(self, volume: Volume) -> Option<Workers<'a>> {
        let pool = self.executor.filter(|_| volume.weight() >= 2 * BYTES_PER_AWAKE_THREAD)?;
        // Beside handing out work, a jump costs nothing.
        narrowcast_types::seldom();
        Workers::of(pool, volume.weight())
    }

    #[cfg(not(feature = "std"))]
    pub(super) fn workers(self, _: Volume) -> Option<Workers<'a>> {
        self.executor.map(|never| match *never {})
    }
}

impl<'a> Workers<'a> {
    #[cfg(feature = "std")]
    fn of(pool: Pool<'a>, weight: usize) -> Option<Self> {
        let threads =
            pool.threads().min(weight / if pool.wake() { BYTES_PER_AWAKE_THREAD } else { BYTES_PER_THREAD });
        // With one piece each, the threads of short calls tend to get the part that their own caches still hold.
        let pieces = threads * if weight / BYTES_PER_THREAD >= threads { PIECES_PER_THREAD } else { 1 };
        (threads > 1).then_some(Self { pool, threads, pieces })
    }

    /// About how many pieces to cut the work into.
    pub fn pieces(self) -> usize {
        self.pieces
    }

    /// How many threads may work at once.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// Cuts `0..count` into ranges of whole units that get shorter. The first are long, so there are few, and the last let a slow
    /// thread finish with the others.
    pub fn shrinking(self, count: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
        let (mut start, shortest) = (0, count.div_ceil(8 * self.threads));
        core::iter::from_fn(move || {
            let len = ((count - start) / (2 * self.threads))
                .max(shortest)
                .next_multiple_of(unit)
                .min(count - start);
            start += len;
            (len > 0).then(|| start - len..start)
        })
    }

    /// Elements in a piece of `count`. The multiple makes pieces whole cache lines, even of 1-bit codes.
    pub fn stretch_len(self, count: usize) -> usize {
        count.div_ceil(self.pieces()).max(1).next_multiple_of(512)
    }

    /// Calls `work` on every piece. If it returns, all those calls have, whatever the executor does.
    pub fn share<I: Iterator + Send>(self, pieces: I, work: impl Fn(I::Item) + Sync) {
        self.share_among(core::iter::repeat(()), pieces, |(), piece| work(piece));
    }

    /// Like `share`, with `len` bytes of scratch for each thread.
    pub fn share_with_scratch<I: Iterator + Send>(
        self,
        len: usize,
        pieces: I,
        work: impl Fn(&mut [u8], I::Item) + Sync,
    ) -> Result<()> {
        let mut all = allocate::repeat(0, len.saturating_mul(self.threads))?;
        let mut rest = &mut all[..];
        let scratches = core::iter::from_fn(|| rest.split_off_mut(..len));
        self.share_among(scratches, pieces, |scratch, piece| work(scratch, piece));
        Ok(())
    }

    /// Each job takes one of `states`, of which there is at least one, and then pieces until none is left.
    #[cfg(feature = "std")]
    pub fn share_among<S: Iterator + Send, I: Iterator + Send>(
        self,
        states: S,
        pieces: I,
        work: impl Fn(&mut S::Item, I::Item) + Sync,
    ) {
        use std::sync::Mutex;

        const HEALTHY: &str = "another job has panicked";
        let (states, pieces) = (Mutex::new(states), Mutex::new(pieces.fuse()));
        self.run_jobs(&|| {
            let Some(mut state) = states.lock().expect(HEALTHY).next() else { return };
            let next = || pieces.lock().expect(HEALTHY).next();
            core::iter::from_fn(next).for_each(|piece| work(&mut state, piece));
        });
    }

    #[cfg(not(feature = "std"))]
    pub fn share_among<S: Iterator, I: Iterator>(self, _: S, _: I, _: impl Fn(&mut S::Item, I::Item)) {
        match *self.pool {}
    }

    /// Outputs may be uninitialised, so an executor must not be able to lose a piece. One that skipped every job
    /// would, and so would one that swallowed a job's panic. So the caller runs a job too, and no panic reaches
    /// the executor: the first is carried to the calling thread.
    #[cfg(feature = "std")]
    fn run_jobs(self, job: &(dyn Fn() + Sync)) {
        use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
        use std::sync::{Mutex, PoisonError};

        let first_panic = Mutex::new(None);
        let guarded = |_| {
            if let Err(panic) =
                catch_unwind(AssertUnwindSafe(|| narrowcast_dispatch::with_default_float_env(job)))
            {
                first_panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
            }
        };
        self.pool.run(self.threads, &guarded);
        guarded(0);
        if let Some(panic) = first_panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }
}

/// Cuts `count` elements into ranges of `len`, each with its part of `out`.
pub fn stretches(
    count: usize,
    len: usize,
    mut out: Output<'_>,
    to: Storage,
) -> impl Iterator<Item = (Range<usize>, Output<'_>)> {
    (0..count).step_by(len).map(move |start| {
        let len = len.min(count - start);
        (start..start + len, out.take_front(to.bytes(len)))
    })
}
