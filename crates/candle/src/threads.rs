//! Lends candle's threads to narrowcast.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use candle_core::utils::barrier_pool;
use candle_core::{Error, Result};
use narrowcast::{Context, Executor};

/// About how long candle's threads spin after a job, before they sleep.
const SPIN: Duration = Duration::from_micros(500);

struct CandleThreads;

impl Executor for CandleThreads {
    fn threads(&self) -> usize {
        barrier_pool().n_workers() + 1
    }

    /// The pool cannot be asked. But of calls that follow closely, only the first has to wake it.
    fn wake(&self) -> bool {
        static LAST: Mutex<Option<Instant>> = Mutex::new(None);
        let now = Instant::now();
        LAST.try_lock().is_ok_and(|mut last| last.replace(now).is_some_and(|last| now - last < SPIN))
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        barrier_pool().execute_chunked(count, |indices| indices.for_each(job));
    }
}

/// narrowcast's default context, on the threads of candle's own CPU kernels. `CANDLE_NUM_THREADS` sets their number.
///
/// Like those kernels, an operator must not be called from inside a job of candle's `barrier_pool`, where it would
/// wait for itself.
///
/// # Errors
///
/// If one of narrowcast's environment variables is invalid.
pub fn context() -> Result<Context> {
    Ok(Context::global().map_err(Error::wrap)?.with_borrowed_executor(&CandleThreads))
}
