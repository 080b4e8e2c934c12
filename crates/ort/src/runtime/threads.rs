//! Lends the session's threads to narrowcast.

use std::cell::Cell;
use std::thread::available_parallelism;

use narrowcast::Executor;
use narrowcast_foreign::with_c_job;
use ort_sys::OrtKernelContext;

use super::Api;
use super::call::Call;

thread_local! {
    /// The run that this thread is in. The pool is reached only through a run, and a kernel serves many at once.
    static RUN: Cell<Option<(Api, *mut OrtKernelContext)>> = const { Cell::new(None) };
}

/// The runtime does not say how many threads a session has. Jobs take their work from one queue, so there can be
/// one for each core: those that find no thread of their own run later, and find nothing to do.
pub struct SessionThreads {
    cores: usize,
}

impl SessionThreads {
    pub fn new() -> Self {
        Self { cores: available_parallelism().map_or(1, usize::from) }
    }

    /// Runs `body`, during which operators on this thread share their work through `call`.
    #[inline]
    pub fn lend<T>(call: &Call<'_>, body: impl FnOnce() -> T) -> T {
        struct Restore(Option<(Api, *mut OrtKernelContext)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                RUN.set(self.0);
            }
        }
        let _outer = Restore(RUN.replace(Some((call.api, call.raw))));
        body()
    }
}

impl Executor for SessionThreads {
    fn threads(&self) -> usize {
        self.cores
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let shared = RUN.get().is_some_and(|(api, raw)| {
            // SAFETY: `lend` keeps the run alive, and the loop returns only when all its jobs have.
            with_c_job(job, |job, data| unsafe {
                api.check((api.ort.KernelContext_ParallelFor)(raw, job, count, 0, data)).is_ok()
            })
        });
        if !shared {
            (0..count).for_each(job);
        }
    }
}
