//! Casts values, and counts and reports what the new type cannot hold.

use anyhow::Result;
use narrowcast::{CastOptions, Context, DType, Difference, TensorView, TensorViewMut};
use narrowcast_checkpoint::files::tensor::sized;

use super::{WORST, not_finite};
use crate::arguments::Fault;
use crate::convert::Outcome;
use crate::convert::task::Tally;
use crate::terminal::{counted, listed};

/// The share of its RMS that a tensor may lose to a cast.
pub const MOST_LOSS: f64 = 0.1;

pub fn is_lossy(difference: &Difference) -> bool {
    difference.relative_error() > MOST_LOSS
}

/// Fills `bytes` with `x` in the type `to`.
pub fn cast(
    context: &Context,
    x: &TensorView<'_>,
    to: DType,
    bytes: &mut [u8],
    spare: &mut Vec<u8>,
) -> Result<Tally> {
    let cast = |bytes: &mut [u8], saturate| {
        let mut out = TensorViewMut::from_bytes(to, bytes, x.shape())?;
        context.cast_into(x, CastOptions::new().saturate(saturate), &mut out)
    };
    // Unsaturated, whatever overflows is no longer finite, and so can be counted.
    cast(bytes, false)?;
    let mut tally = Tally::default();
    if to == x.dtype() || to.bits() > x.dtype().bits() {
        return Ok(tally);
    }
    let result = TensorView::from_bytes(to, bytes, x.shape())?;
    let (zeros_after, not_finite_after) =
        (zeros(context, &result, spare)?, not_finite(&context.stats(&result)?));
    if zeros_after > 0 {
        tally.vanished = zeros_after - zeros(context, x, spare)?;
    }
    if not_finite_after > 0 {
        let before = context.stats(x)?;
        tally.overflowed = not_finite_after - not_finite(&before);
        if to.bits() == 8 {
            tally.overflowed += before.pos_inf_count + before.neg_inf_count;
            cast(bytes, true)?;
        }
    }
    Ok(tally)
}

/// How many elements are zero, of either sign.
pub fn zeros(context: &Context, x: &TensorView<'_>, spare: &mut Vec<u8>) -> Result<usize> {
    let flags = sized(spare, x.shape().iter().product());
    context.cast_into(
        x,
        CastOptions::new(),
        &mut TensorViewMut::from_bytes(DType::Bool, flags, x.shape())?,
    )?;
    Ok(bytecount::count(flags, 0))
}

/// What went wrong in the values that were written in the type `to`.
pub fn faults(outcome: &Outcome, to: DType) -> Vec<(Fault, String)> {
    let not_finite = outcome.total(|tally| tally.not_finite).map(|(count, names)| {
        let (values, names) = (counted(count, "value"), listed(&names));
        format!("{values} came out NaN or infinite, from {names}; `narrowcast scan` of the input says why")
    });
    let overflow = outcome.total(|tally| tally.overflowed).map(|(count, names)| {
        let wider = if to == DType::F16 { ", which bf16 and f32 can" } else { "" };
        format!("{to} cannot hold {} of {}{wider}", counted(count, "large value"), listed(&names))
    });
    let loss = outcome.total(|tally| tally.lossy).map(|(_, names)| {
        format!("in {to}, over a tenth of the RMS is lost of {}, but not in bf16 or f32", listed(&names))
    });
    let all = [(Fault::NonFinite, not_finite), (Fault::Overflow, overflow), (Fault::Precision, loss)];
    all.into_iter().filter_map(|(fault, cause)| Some((fault, cause?))).collect()
}

/// Names the plain tensors of the input that hold NaNs or infinities, if any do.
pub fn damaged_input(outcome: &Outcome) -> Option<String> {
    let (count, names) = outcome.total(|tally| tally.not_finite_in_input)?;
    let (values, names) = (counted(count, "value"), listed(&names));
    Some(format!("the input has NaN or Inf in {values} of {names}; `narrowcast scan` shows where"))
}

/// Says how many values were lost to zero, and which tensors lost the largest share, if any did.
pub fn underflows(outcome: &Outcome) -> Option<String> {
    let (count, mut names) = outcome.total(|tally| tally.vanished)?;
    let percent =
        |name: &str| 100.0 * outcome.tallies[name].vanished as f64 / outcome.tallies[name].len as f64;
    names.sort_by(|a, b| percent(b).total_cmp(&percent(a)));
    let worst: Vec<_> =
        names.iter().take(WORST).map(|name| format!("{name} ({:.2}% of it)", percent(name))).collect();
    let (values, tensors) = (counted(count, "value"), counted(names.len(), "tensor"));
    Some(format!("{values} underflowed to zero in {tensors}, worst in {}.", worst.join(", ")))
}
