//! One-pass statistics.

use narrowcast_dispatch::verify::stats_against_scalar;
use narrowcast_dispatch::with_default_float_env;

use super::require;
use crate::engine::Engine;
use crate::engine::stats::stats;
use crate::{Result, ScopedContext, Stats, TensorView};

impl ScopedContext<'_> {
    /// Counts the NaNs and infinities of a float tensor, packed or not, and finds its finite range.
    ///
    /// ```
    /// use narrowcast::{DType, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// // E4M3FN has no infinity, so damage shows only as NaN.
    /// let stats = context.stats(&TensorView::from_bytes(DType::F8E4M3Fn, &[0x38, 0x7F, 0xC0], &[3])?)?;
    /// assert_eq!((stats.nan_count, stats.first_non_finite), (1, Some(1)));
    /// assert_eq!((stats.min, stats.max), (Some(-2.0), Some(1.0)));
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the type is not a float.
    pub fn stats(&self, x: &TensorView<'_>) -> Result<Stats> {
        require(x.dtype().is_float(), "Stats", x.dtype(), "the float types")?;
        let engine = self.engine();
        let compute = |backend| stats(Engine { backend, ..engine }, x);
        with_default_float_env(|| {
            if self.is_checked() {
                stats_against_scalar(engine.backend, x.dtype(), &compute)
            } else {
                compute(engine.backend)
            }
        })
    }
}
