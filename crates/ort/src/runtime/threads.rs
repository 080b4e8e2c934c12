//! Lends the session's threads to narrowcast.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::thread::available_parallelism;

use narrowcast::Executor;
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

struct Jobs<'a> {
    job: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Executor for SessionThreads {
    fn threads(&self) -> usize {
        self.cores
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        unsafe extern "C" fn run_one(jobs: *mut c_void, index: usize) {
            // SAFETY: these are the jobs below, which outlive the loop.
            let jobs = unsafe { &*jobs.cast::<Jobs<'_>>() };
            if let (Err(panic), Ok(mut slot)) =
                (catch_unwind(AssertUnwindSafe(|| (jobs.job)(index))), jobs.panic.lock())
            {
                *slot = Some(panic);
            }
        }
        let jobs = Jobs { job, panic: Mutex::new(None) };
        // SAFETY: `lend` keeps the run alive. The loop returns when all its jobs have, and they only share `jobs`.
        let shared = RUN.get().is_some_and(|(api, raw)| unsafe {
            let jobs = (&raw const jobs).cast_mut().cast();
            api.check((api.ort.KernelContext_ParallelFor)(raw, run_one, count, 0, jobs)).is_ok()
        });
        if let Ok(Some(panic)) = jobs.panic.into_inner() {
            resume_unwind(panic);
        }
        if !shared {
            (0..count).for_each(job);
        }
    }
}
