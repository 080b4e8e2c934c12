//! Measures what quantizing lost.

use std::ops::Range;

use anyhow::{Result, ensure};
use narrowcast::{CastOptions, Context, QuantizedView, TensorView, TensorViewMut};
use narrowcast_checkpoint::files::tensor::sized;

use crate::convert::task::Tally;

/// Elements widened at a time, in the first-level cache.
const TILE: usize = 2048;
/// Outside these, squares in f32 may have overflowed or vanished.
const USUAL_SUMS: Range<f64> = 1e-30..1e38;

/// The error of what a loader would make of `quantized`, in the type of `x`.
pub fn measure(
    context: &Context,
    x: &TensorView<'_>,
    quantized: &QuantizedView<'_>,
    buffer: &mut Vec<u8>,
) -> Result<Tally> {
    let (dtype, original) = (x.dtype(), x.as_bytes()?);
    let restored = sized(buffer, original.len());
    context.dequantize_into(quantized, &mut TensorViewMut::from_bytes(dtype, restored, x.shape())?)?;

    let (mut tally, mut tiles, size) = (Tally::default(), [[0f32; TILE]; 2], dtype.bits() / 8);
    for pair in original.chunks(TILE * size).zip(restored.chunks(TILE * size)) {
        let shape = [pair.0.len() / size];
        for (bytes, tile) in [pair.0, pair.1].into_iter().zip(&mut tiles) {
            let (used, rest) = tile.split_at_mut(shape[0]);
            context.cast_into(
                &TensorView::from_bytes(dtype, bytes, &shape)?,
                CastOptions::new(),
                &mut TensorViewMut::new(used, &shape)?,
            )?;
            rest.fill(0.0);
        }
        let mut sums = [sum_of_squares(&tiles, |was, _| was), sum_of_squares(&tiles, |was, is| was - is)];
        if !sums.iter().all(|sum| USUAL_SUMS.contains(sum)) {
            let pairs = tiles[0].iter().zip(&tiles[1]).map(|(&was, &is)| (f64::from(was), f64::from(is)));
            sums =
                pairs.fold([0.0; 2], |sums, (was, is)| [sums[0] + was * was, sums[1] + (was - is).powi(2)]);
        }
        tally.energy += sums[0];
        tally.error += sums[1];
    }
    ensure!(tally.error.is_finite(), "its largest values would come back as Inf in {dtype}; --ignore it");
    Ok(tally)
}

/// Out of line, so that the compiler sees a plain loop and vectorizes it.
#[inline(never)]
fn sum_of_squares([was, is]: &[[f32; TILE]; 2], term: impl Fn(f32, f32) -> f32) -> f64 {
    // Enough separate sums to hide the latency of an addition.
    const LANES: usize = 32;
    let mut sums = [0f32; LANES];
    for (was, is) in was.as_chunks::<LANES>().0.iter().zip(is.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            let term = term(was[lane], is[lane]);
            sums[lane] += term * term;
        }
    }
    sums.into_iter().map(f64::from).sum()
}
