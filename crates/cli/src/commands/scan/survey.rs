//! Reads every element of a tensor, or every value of a quantized weight.

use anyhow::Result;
use narrowcast::{CastOptions, DType, ReduceOptions, Stats, TensorView};
use narrowcast_checkpoint::files::pieces::{Cutter, Piece, Stack};
use narrowcast_checkpoint::files::tensor::Tensor;
use narrowcast_checkpoint::layouts::weight::{Weight, flip_int4_offset};

use crate::commands::narrowing::zeros;
use crate::workers::Workers;

fn merged(mut all: Stats, more: Stats) -> Stats {
    all.merge(more, 0);
    all
}

/// Hands `take` each piece of the stored elements, read as `dtype`, with a spare buffer.
fn each_piece<T: Default + Send>(
    workers: &Workers,
    (tensor, dtype): (&Tensor, DType),
    take: impl Fn(&Piece, TensorView<'_>, &mut Vec<u8>) -> Result<T> + Sync,
    merge: impl Fn(T, T) -> T + Sync,
) -> Result<T> {
    let len = tensor.spec.len() * tensor.spec.dtype.bits() / dtype.bits();
    let region = tensor.open(dtype, Stack::flat(len))?;
    workers.each_piece(
        &Cutter::flat(len),
        |piece, buffers| {
            let bytes = region.read_bytes(piece, &mut buffers.values)?;
            if dtype == DType::I4 {
                flip_int4_offset(bytes);
            }
            take(piece, TensorView::from_bytes(dtype, bytes, &[piece.len()])?, &mut buffers.spare)
        },
        merge,
    )
}

/// Of the stored elements, read as `dtype`.
pub fn elements(workers: &Workers, tensor: &Tensor, dtype: DType) -> Result<Stats> {
    // A complex number is two floats.
    let (context, dtype) = (&workers.context, if dtype == DType::Complex64 { DType::F32 } else { dtype });
    let survey = |piece: &Piece, x: TensorView<'_>, _: &mut Vec<u8>| {
        let mut stats = Stats::default();
        if dtype.is_float() {
            stats.merge(context.stats(&x)?, piece.cols.start);
        } else {
            let unpacked =
                dtype.is_sub_byte().then(|| context.cast(&x, DType::I8, CastOptions::new())).transpose()?;
            let x = unpacked.as_ref().map_or(x, narrowcast::Tensor::view);
            let number =
                |end: narrowcast::Tensor| context.cast(&end.view(), DType::F64, CastOptions::new())?.to_vec();
            stats.min = number(context.reduce_min(&x, &[], ReduceOptions::new())?)?.pop();
            stats.max = number(context.reduce_max(&x, &[], ReduceOptions::new())?)?.pop();
        }
        Ok(stats)
    };
    each_piece(workers, (tensor, dtype), survey, merged)
}

/// Of what the codes and the scales give together.
pub fn values(workers: &Workers, weight: &Weight<'_>) -> Result<Stats> {
    workers.each_dequantized_piece(
        weight,
        Cutter::new,
        DType::F32,
        |piece, values, _| {
            let (mut stats, cols) = (workers.context.stats(values)?, piece.cols.len());
            let first = weight.grid().runs(piece).next().map_or(0, |run| run.start);
            stats.first_non_finite =
                stats.first_non_finite.map(|at| first + at / cols * weight.grid().cols + at % cols);
            Ok(stats)
        },
        merged,
    )
}

/// How many codes are not zero and yet give a value that is.
pub fn erased_codes(workers: &Workers, weight: &Weight<'_>) -> Result<usize> {
    let (context, add) = (&workers.context, |a, b| a + b);
    let codes = each_piece(
        workers,
        (weight.codes.0, weight.codes.1.dtype()),
        |_, codes, spare| zeros(context, &codes, spare),
        add,
    )?;
    let values = workers.each_dequantized_piece(
        weight,
        Cutter::new,
        DType::F32,
        |_, values, [spare, _]| zeros(context, values, spare),
        add,
    )?;
    // Under a scale that is not finite, a code of zero gives NaN.
    Ok(values.saturating_sub(codes))
}
