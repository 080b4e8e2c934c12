//! One-pass statistics.

use crate::call::run;
use crate::status::guard;
use crate::*;

/// The NaNs, the infinities and the finite range of a float tensor.
#[repr(C)]
pub struct narrowcast_statistics {
    /// How many elements are NaN.
    pub nan_count: usize,
    /// How many are +Inf.
    pub pos_inf_count: usize,
    /// How many are -Inf.
    pub neg_inf_count: usize,
    /// The row-major index of the first NaN or infinity, or -1.
    pub first_non_finite: i64,
    /// The smallest finite value, or NaN if there is none. -0 is below +0.
    pub min: f64,
    /// The largest finite value, or NaN if there is none.
    pub max: f64,
}

/// Counts the NaNs and infinities of a float tensor, packed or not, and finds its finite range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_stats(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    result: *mut narrowcast_statistics,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The input is done with before the result is borrowed.
    guard(|| unsafe {
        let stats = run(context, &[("x", x)], &[], |context, xs, _| context.stats(&xs[0]))?;
        pointers::room("result", result, 1)?[0].write(narrowcast_statistics {
            nan_count: stats.nan_count,
            pos_inf_count: stats.pos_inf_count,
            neg_inf_count: stats.neg_inf_count,
            first_non_finite: stats.first_non_finite.map_or(-1, |index| index as i64),
            min: stats.min.unwrap_or(f64::NAN),
            max: stats.max.unwrap_or(f64::NAN),
        });
        Ok(())
    })
}
