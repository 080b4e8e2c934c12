//! One-pass statistics.

use narrowcast_dispatch::verify::stats_against_scalar;
use narrowcast_dispatch::with_default_float_env;

use super::require;
use crate::{Context, Result, Stats, TensorView, engine};

impl Context {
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
    pub fn stats(&self, x: &TensorView<'_>) -> Result<Stats> {
        require(x.dtype().is_float(), "Stats", x.dtype(), "the float types")?;
        let (backend, compute) = (self.backend().0, |backend| engine::stats(self.engine(backend), x));
        with_default_float_env(|| {
            if self.is_checked() {
                stats_against_scalar(backend, x.dtype(), &compute)
            } else {
                Ok(compute(backend))
            }
        })
    }
}
