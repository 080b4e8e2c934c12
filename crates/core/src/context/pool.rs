//! The library's own threads. Rayon holds them, and this keeps them awake between calls where that is wanted.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use core::hint::spin_loop;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use core::time::Duration;
use std::time::Instant;

use super::Executor;
use crate::{Error, Result};

/// More threads than any machine's memory can feed. Starting a pool far larger would take minutes.
const MOST_THREADS: usize = 1024;
/// How long a thread stays awake after a call. That bridges the other work between the calls of a decoding step.
const LINGER: Duration = Duration::from_millis(1);
/// A waiting thread spins this often, for a few microseconds, and then offers its core to any that has work.
const SPINS: u32 = 256;

pub struct Pool {
    threads: rayon::ThreadPool,
    vigil: Option<Arc<Vigil>>,
}

/// What keeps the threads awake. It only steers who waits for whom, so no access needs an ordering.
struct Vigil {
    /// While this count of calls grows, the threads stay awake.
    calls: AtomicUsize,
    /// How many threads have yet to answer the last call to wake.
    summoned: AtomicUsize,
    awake: Box<[AtomicBool]>,
}

impl Pool {
    /// The caller is one of the `threads`, of which there are at least two.
    pub fn new(threads: usize, stays_awake: bool) -> Result<Self> {
        let others = threads.min(MOST_THREADS) - 1;
        let builder = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("narrowcast-{index}"));
        let built = builder.num_threads(others).build();
        let vigil = stays_awake.then(|| {
            let awake = (0..others).map(|_| false.into()).collect();
            Arc::new(Vigil { calls: 0.into(), summoned: 0.into(), awake })
        });
        built
            .map(|threads| Self { threads, vigil })
            .map_err(|cause| Error::ThreadsUnavailable { threads, cause: cause.to_string() })
    }
}

impl Executor for Pool {
    fn threads(&self) -> usize {
        self.threads.current_num_threads() + 1
    }

    fn wake(&self) -> bool {
        let Some(vigil) = &self.vigil else { return false };
        vigil.calls.fetch_add(1, Relaxed);
        let are_awake = vigil.awake.iter().all(|awake| awake.load(Relaxed));
        if !are_awake && vigil.summoned.compare_exchange(0, vigil.awake.len(), Relaxed, Relaxed).is_ok() {
            let vigil = vigil.clone();
            self.threads.spawn_broadcast(move |thread| vigil.keep(thread.index()));
        }
        are_awake
    }

    /// The caller takes a job too, so work starts before any sleeping thread has woken.
    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let done = &AtomicUsize::new(1);
        self.threads.in_place_scope(|scope| {
            for index in 1..count {
                scope.spawn(move |_| {
                    job(index);
                    done.fetch_add(1, Relaxed);
                });
            }
            job(0);
            // The end of the scope would put the caller to sleep.
            if self.vigil.is_some() {
                spin_while(|| done.load(Relaxed) < count);
            }
        });
    }
}

impl Vigil {
    /// Has one of the pool's threads look for jobs, until no call has come for a while.
    fn keep(&self, thread: usize) {
        // One that is awake already finds this among its jobs.
        let was_awake = self.awake[thread].swap(true, Relaxed);
        self.summoned.fetch_sub(1, Relaxed);
        if was_awake {
            return;
        }
        loop {
            let calls = self.calls.load(Relaxed);
            let ran = !spin_while(|| rayon::yield_now() != Some(rayon::Yield::Executed));
            if !ran && self.calls.load(Relaxed) == calls {
                return self.awake[thread].store(false, Relaxed);
            }
        }
    }
}

/// Waits without sleeping while `is_waiting`, and returns true if it gave up after [`LINGER`].
fn spin_while(mut is_waiting: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < LINGER {
        for _ in 0..SPINS {
            if !is_waiting() {
                return false;
            }
            spin_loop();
        }
        std::thread::yield_now();
    }
    true
}
