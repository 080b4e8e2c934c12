//! Lends the session's threads to narrowcast.

use narrowcast::Executor;
use narrowcast_foreign::with_c_job;

use super::call::Call;

/// The pool of one run. It can be reached only through that run, and a kernel serves many at once.
///
/// The runtime does not say how many threads a session has. Jobs take their work from one queue, so there can be
/// one for each core: those that find no thread of their own run later, and find nothing to do.
pub struct SessionThreads<'a> {
    pub call: &'a Call<'a>,
    pub cores: usize,
}

// SAFETY: it only passes the run to the runtime's parallel loop, and operators start that on their caller's thread.
unsafe impl Send for SessionThreads<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for SessionThreads<'_> {}

impl Executor for SessionThreads<'_> {
    fn threads(&self) -> usize {
        self.cores
    }

    /// If the runtime refuses the loop, the operator does the work that is left on its own thread.
    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let (api, raw) = (self.call.api, self.call.raw);
        // SAFETY: the run is borrowed, and the loop returns only when all its jobs have.
        let _ = with_c_job(job, |job, data| unsafe {
            api.check((api.ort.KernelContext_ParallelFor)(raw, job, count, 0, data))
        });
    }
}
