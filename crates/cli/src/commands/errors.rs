//! Measures and reports what quantizing lost.

use std::fmt::Display;

use anyhow::{Result, ensure};
use narrowcast::{Context, DType, QuantizedView, TensorView, TensorViewMut};
use narrowcast_checkpoint::files::tensor::sized;

use super::WORST;
use crate::convert::Outcome;
use crate::convert::task::Tally;
use crate::terminal::counted;

pub const NOT_FINITE: &str =
    "it holds NaN or Inf, which quantizing would hide; `narrowcast scan` shows where";

/// The error of what a loader would make of `quantized`, in the type `dtype`.
pub fn measure(
    context: &Context,
    (x, dtype): (&TensorView<'_>, DType),
    quantized: &QuantizedView<'_>,
    buffer: &mut Vec<u8>,
) -> Result<Tally> {
    let mut restored =
        TensorViewMut::from_bytes(dtype, sized(buffer, x.len() * dtype.bits() / 8), x.shape())?;
    context.dequantize_into(quantized, &mut restored)?;
    let found = context.difference(x, &restored.written()?)?;
    ensure!(found.non_finite_count == 0, "its largest values would come back as Inf in {dtype}; --ignore it");
    Ok(Tally { error: found.squared_error, energy: found.squared_reference, ..Tally::default() })
}

/// The first lines of a summary: the sizes, and after a real run the errors.
pub fn summary(count: usize, format: impl Display, outcome: &Outcome, is_dry_run: bool) -> Vec<String> {
    let [before, after] = outcome.byte_lens.map(|len| len as f64);
    let verb = if is_dry_run { "Would quantize" } else { "Quantized" };
    let (share, change) =
        (100.0 * (1.0 - after / before).abs(), if after <= before { "saved" } else { "more" });
    let mut lines = vec![format!(
        "{verb} {} to {format}: {}, {share:.1}% {change}.",
        counted(count, "weight"),
        outcome.sizes()
    )];
    if let Some(percent) = outcome.sum().relative_error().map(|error| 100.0 * error) {
        lines.push(format!("RMS error, as a share of the weights' RMS: {percent:.2}% in all, and worst in"));
        let errors =
            outcome.tallies.iter().filter_map(|(name, tally)| Some((100.0 * tally.relative_error()?, name)));
        let mut errors = Vec::from_iter(errors);
        errors.sort_by(|a, b| b.0.total_cmp(&a.0));
        lines.extend(errors.iter().take(WORST).map(|(error, name)| format!("  {error:5.2}%  {name}")));
    }
    lines
}
