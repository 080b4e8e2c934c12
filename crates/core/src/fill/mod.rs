//! Runs an operator into its outputs. Every operator that writes bytes comes through here.
//!
//! Outputs may start out uninitialised, and some are Rust's `bool`. A [`Job`] is the promise that makes reading
//! them sound afterwards, and `uninit` is the only code that relies on it.

mod buffer;
mod checked;
pub mod in_place;
mod staged;
pub mod uninit;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{float_env_is_default, with_default_float_env};
use narrowcast_types::seldom;

pub use self::buffer::Buffer;
use crate::engine::Engine;
use crate::{Result, ScopedContext, TensorViewMut};

/// An operator with its inputs, which have been checked.
///
/// # Safety
/// Whatever outputs it is given, `run` writes only 0 or 1 to one that is Rust's `bool`, and returns `Ok` only
/// if it has written every byte of them all. It may panic on outputs of the wrong type or size.
///
/// Checked mode tests the second half on every call, by starting its two runs from different bytes.
pub unsafe trait Job {
    /// What a report of a mismatch calls it.
    fn call(&self) -> Call;

    /// Whether the outputs are parts of one tensor, so that a mismatch's index counts on through them.
    fn has_parts(&self) -> bool {
        false
    }

    /// Whether it can fill `out` itself. Otherwise it gets a stand-in.
    fn can_write(&self, out: &TensorViewMut<'_>) -> bool {
        out.is_contiguous()
    }

    /// Fills `outs`, whose shapes it does not look at. If it fails, it has written nothing.
    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()>;
}

impl ScopedContext<'_> {
    /// Runs `job` under the default floating-point controls, and checked if that is asked. It keeps the job's promise.
    /// The job can write all of `outs`, and they are contiguous if it is checked.
    fn run_directly(&self, job: &dyn Job, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let engine = self.engine();
        with_default_float_env(|| {
            if self.is_checked() { checked::run(engine, job, outs) } else { job.run(engine, outs) }
        })
    }

    /// Like `run_directly`, into any outputs.
    pub(crate) fn run(&self, job: &dyn Job, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let suits =
            |out: &TensorViewMut<'_>| job.can_write(out) && (out.is_contiguous() || !self.is_checked());
        if outs.iter().all(suits) { self.run_directly(job, outs) } else { self.run_staged(job, outs) }?;
        outs.iter_mut().for_each(|out| out.is_written = true);
        Ok(())
    }

    /// Like `run`, for a job with two outputs.
    pub(crate) fn run_into_both(
        &self,
        job: &dyn Job,
        a: &mut TensorViewMut<'_>,
        b: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.run(job, &mut [a.reborrow()?, b.reborrow()?])?;
        (a.is_written, b.is_written) = (true, true);
        Ok(())
    }

    /// Like `run`, for the operators that are often called on little. It lays the usual path out in one piece, with no
    /// check done twice. That counts even for a tensor as large as the cache, which evicts the code between calls.
    #[inline(always)]
    pub(crate) fn run_in_line(&self, job: &impl Job, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        if self.is_checked() || !float_env_is_default() || !outs.iter().all(|out| job.can_write(out)) {
            seldom();
            return self.run(job, outs);
        }
        job.run(self.engine(), outs)?;
        outs.iter_mut().for_each(|out| out.is_written = true);
        Ok(())
    }

    /// Like `run`, for a job with one output.
    #[inline]
    pub(crate) fn run_into(&self, job: &dyn Job, out: &mut TensorViewMut<'_>) -> Result<()> {
        self.run(job, core::slice::from_mut(out))
    }
}
