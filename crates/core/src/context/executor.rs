//! Where the threads come from.

use alloc::sync::Arc;

use super::ScopedContext;

/// A pool of threads that a runtime lends to a [`Context`](crate::Context).
///
/// Results are the same bits on any number of threads, and calls that take under about 60 µs use none, unless the
/// pool [says that it is awake](Self::wake).
///
/// ```
/// use std::sync::Arc;
///
/// struct Spawn(usize);
///
/// impl narrowcast::Executor for Spawn {
///     fn threads(&self) -> usize {
///         self.0
///     }
///
///     fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
///         std::thread::scope(|scope| (0..count).for_each(|index| _ = scope.spawn(move || job(index))));
///     }
/// }
///
/// let context = narrowcast::Context::new()?.with_executor(Arc::new(Spawn(4)));
/// assert_eq!(context.reduce_max_slice(&vec![7u64; 1 << 20])?, 7);
/// # Ok::<(), narrowcast::Error>(())
/// ```
pub trait Executor: Send + Sync {
    /// The most jobs that are worth running at once.
    fn threads(&self) -> usize;

    /// Whether all the threads are awake, so that a job would start within a microsecond. Calls then use threads from
    /// about 8 µs. Each call of that length asks, so a pool can take the question as a cue to wake for the next one.
    fn wake(&self) -> bool {
        false
    }

    /// Calls `job` with each index below `count`, on any threads, and returns when those calls have.
    ///
    /// The jobs share one queue of work and never wait for each other, so they may run one after another.
    /// Whatever work they leave, the calling thread does afterwards.
    /// A job never unwinds: if one panics, the operator panics on its caller's thread once this has returned.
    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync));
}

/// Where a context's threads come from.
#[derive(Clone, Default)]
pub(super) enum Threads<'e> {
    #[default]
    Caller,
    Shared(Arc<dyn Executor>),
    Borrowed(&'e dyn Executor),
}

impl Threads<'_> {
    #[inline(always)]
    pub(super) fn executor(&self) -> Option<&dyn Executor> {
        match self {
            Self::Caller => None,
            Self::Shared(executor) => Some(&**executor),
            Self::Borrowed(executor) => Some(*executor),
        }
    }
}

impl ScopedContext<'_> {
    /// Lets large calls run on `executor`. Such a call may allocate a few small lists.
    #[must_use]
    pub fn with_executor(mut self, executor: Arc<dyn Executor>) -> Self {
        self.threads = Threads::Shared(executor);
        self
    }

    /// A context like this one whose large calls run on `executor`, for as long as that is borrowed.
    ///
    /// Making one allocates nothing, so a runtime whose pool is at hand only during a call can do so for each.
    ///
    /// ```
    /// struct Inline<'a>(&'a std::sync::Mutex<usize>);
    ///
    /// impl narrowcast::Executor for Inline<'_> {
    ///     fn threads(&self) -> usize {
    ///         2
    ///     }
    ///
    ///     fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
    ///         *self.0.lock().unwrap() += count;
    ///         (0..count).for_each(job);
    ///     }
    /// }
    ///
    /// let (context, jobs) = (narrowcast::Context::without_environment(), 0.into());
    /// assert_eq!(context.with_borrowed_executor(&Inline(&jobs)).reduce_max_slice(&vec![7u64; 1 << 20])?, 7);
    /// assert_eq!(*jobs.lock().unwrap(), 2);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    #[must_use]
    #[inline]
    pub fn with_borrowed_executor<'e>(&self, executor: &'e dyn Executor) -> ScopedContext<'e> {
        let Self { backend, checked, multiplier, policy, .. } = *self;
        ScopedContext { backend, checked, multiplier, policy, threads: Threads::Borrowed(executor) }
    }

    /// Lets large calls use up to `threads` threads: the caller's, and a new pool that this context and
    /// its clones share. 1 is serial, and 0 is one for each available core. The pool does not survive `fork`.
    ///
    /// # Errors
    ///
    /// If the system refuses the threads.
    #[cfg(feature = "rayon")]
    pub fn with_threads(self, threads: usize) -> crate::Result<Self> {
        self.with_pool(threads, false)
    }

    /// Like [`with_threads`](Self::with_threads), for runs of short calls such as the steps of decoding make.
    ///
    /// The pool's threads spin for about a millisecond after each call, so that calls from about 8 µs can use them.
    /// Then they sleep. While they spin they take cores from any other pool in the process.
    ///
    /// # Errors
    ///
    /// If the system refuses the threads.
    #[cfg(feature = "rayon")]
    pub fn with_awake_threads(self, threads: usize) -> crate::Result<Self> {
        self.with_pool(threads, true)
    }

    #[cfg(feature = "rayon")]
    fn with_pool(mut self, threads: usize, stays_awake: bool) -> crate::Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads = match if threads == 0 { cores() } else { threads } {
            1 => Threads::Caller,
            threads => Threads::Shared(Arc::new(super::pool::Pool::new(threads, stays_awake)?)),
        };
        Ok(self)
    }
}
