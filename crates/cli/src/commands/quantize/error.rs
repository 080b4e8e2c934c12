//! Measures what quantizing lost.

use anyhow::{Result, ensure};
use narrowcast::{Context, QuantizedView, TensorView, TensorViewMut};
use narrowcast_checkpoint::files::tensor::sized;

use crate::convert::task::Tally;

/// The error of what a loader would make of `quantized`, in the type of `x`.
pub fn measure(
    context: &Context,
    x: &TensorView<'_>,
    quantized: &QuantizedView<'_>,
    buffer: &mut Vec<u8>,
) -> Result<Tally> {
    let dtype = x.dtype();
    let mut restored = TensorViewMut::from_bytes(dtype, sized(buffer, x.as_bytes()?.len()), x.shape())?;
    context.dequantize_into(quantized, &mut restored)?;
    let found = context.difference(x, &restored.written()?)?;
    ensure!(found.non_finite_count == 0, "its largest values would come back as Inf in {dtype}; --ignore it");
    Ok(Tally { error: found.squared_error, energy: found.squared_reference, ..Tally::default() })
}
