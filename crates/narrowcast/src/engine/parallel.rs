//! Shares an operator's pieces among threads.

use narrowcast_dispatch::Backend;

/// Bytes that a thread must get to move, to be worth the tens of microseconds that waking it takes.
#[cfg(feature = "std")]
const BYTES_PER_THREAD: usize = 2 << 20;
/// More pieces than threads let the others take over from one that starts late or is descheduled.
const PIECES_PER_THREAD: usize = 4;

/// What an operator runs on.
#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub backend: Backend,
    #[cfg(feature = "std")]
    pub executor: Option<&'a dyn crate::Executor>,
    #[cfg(not(feature = "std"))]
    pub executor: Option<&'a core::convert::Infallible>,
}

/// The threads for one operation.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    #[cfg(feature = "std")]
    executor: &'a dyn crate::Executor,
    #[cfg(not(feature = "std"))]
    executor: &'a core::convert::Infallible,
    threads: usize,
}

impl<'a> Engine<'a> {
    /// A team for moving `bytes`, unless one thread does better alone.
    #[cfg(feature = "std")]
    pub fn team(self, bytes: usize) -> Option<Team<'a>> {
        let executor = self.executor.filter(|_| bytes >= 2 * BYTES_PER_THREAD)?;
        let threads = executor.threads().min(bytes / BYTES_PER_THREAD);
        (threads > 1).then_some(Team { executor, threads })
    }

    #[cfg(not(feature = "std"))]
    pub fn team(self, _bytes: usize) -> Option<Team<'a>> {
        self.executor.map(|never| match *never {})
    }
}

impl Team<'_> {
    /// About how many pieces to cut the work into.
    pub fn pieces(self) -> usize {
        self.threads * PIECES_PER_THREAD
    }

    /// Calls `work` on every piece.
    #[cfg(feature = "std")]
    pub fn share<I: Iterator + Send>(self, pieces: I, work: impl Fn(I::Item) + Sync) {
        let queue = std::sync::Mutex::new(pieces.fuse());
        let next = || queue.lock().expect("taking a piece does not panic").next();
        let drain =
            || narrowcast_dispatch::with_default_float_env(|| core::iter::from_fn(next).for_each(&work));
        self.executor.run(self.threads, &|_| drain());
        // Outputs may be uninitialised, so they must be filled even if an executor ran no job at all.
        drain();
    }

    #[cfg(not(feature = "std"))]
    pub fn share<I: Iterator>(self, _pieces: I, _work: impl Fn(I::Item)) {
        match *self.executor {}
    }
}
