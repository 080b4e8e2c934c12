//! Lends candle's threads to narrowcast.

use candle_core::utils::barrier_pool;
use candle_core::{Error, Result};
use narrowcast::{Context, Executor};

struct CandleThreads;

impl Executor for CandleThreads {
    fn threads(&self) -> usize {
        barrier_pool().n_workers() + 1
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
