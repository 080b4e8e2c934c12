//! One-pass statistics of a tensor, and of the difference between two.
//!
//! ```
//! let stats = narrowcast::stats(&[2.0, f32::INFINITY, -1.0][..].into())?;
//! assert_eq!((stats.pos_inf_count, stats.min, stats.max), (1, Some(-1.0), Some(2.0)));
//! # Ok::<(), narrowcast::Error>(())
//! ```

#[cfg(feature = "quantize")]
mod difference;

use narrowcast_dispatch::verify::{Call, fields_against_scalar};
use narrowcast_dispatch::{Scanner, with_default_float_env};

#[cfg(feature = "quantize")]
pub use self::difference::*;
use super::require;
use crate::engine::Engine;
use crate::{Result, ScopedContext, Stats, TensorView};

#[narrowcast_macros::operators]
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
        self.stats_by(Scanner::of(x.dtype()), x)
    }

    /// A caller that knows the type links fewer kernels this way.
    pub(crate) fn stats_by(&self, scanner: Scanner, x: &TensorView<'_>) -> Result<Stats> {
        self.summarise(Call { operator: "Stats", input: x.dtype() }, Stats::to_words, |engine| {
            crate::engine::stats::stats(engine, scanner, x)
        })
    }

    /// Runs an operator whose result is a few `fields`, under the default floating-point controls, and checked if that
    /// is asked.
    pub(crate) fn summarise<T: Copy, const N: usize>(
        &self,
        call: Call,
        fields: fn(T) -> [u64; N],
        compute: impl Fn(Engine<'_>) -> Result<T>,
    ) -> Result<T> {
        let engine = self.engine();
        let compute = |backend| compute(Engine { backend, ..engine });
        with_default_float_env(|| {
            if self.is_checked() {
                fields_against_scalar(engine.backend, call, fields, &compute)
            } else {
                compute(engine.backend)
            }
        })
    }
}
