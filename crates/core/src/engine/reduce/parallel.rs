//! Cuts a reduction into pieces for threads. A maximum is exact, so no cut can change a bit.

use alloc::vec::Vec;

use narrowcast_dispatch::{Backend, Traffic, Volume};
use narrowcast_types::{Output, Rows, Sink};

use super::Reduce;
use crate::engine::parallel::Workers;
use crate::{Result, TensorView, allocate};

/// The largest result of which each piece may keep a copy. It bounds the scratch memory.
const PARTIAL_RESULT: usize = 64 << 10;

pub fn reduce(
    workers: Workers<'_>,
    backend: Backend,
    whole: Reduce<'_>,
    out: Output<'_>,
    volume: Volume,
) -> Result<()> {
    let Reduce { ranker, x, axes } = whole;
    let run = |(piece, out): (TensorView<'_>, Output<'_>)| {
        Reduce { x: &piece, ranker, axes }.on_this_thread(backend, out, volume)
    };
    let Some(axis) = reduced_axis_to_cut(whole, out.len(), workers.pieces()) else {
        let mut pieces = Vec::new();
        by_results(x.try_clone()?, axes, out, workers.pieces(), &mut pieces)?;
        workers.share(pieces.into_iter(), run);
        return Ok(());
    };
    // Each piece gives a whole result, and those are then reduced in turn.
    let pieces = allocate::collect(cut(x, axis, workers.pieces()))?;
    let mut partials = allocate::repeat(0, pieces.len() * out.len())?;
    workers.share(pieces.into_iter().zip(partials.chunks_mut(out.len()).map(Output::new)), run);
    ranker.columns(backend, Rows::dense(&partials, out.len()).into(), Sink::Write(out), &Traffic::cached());
    Ok(())
}

/// There is none if the work is better cut by its results, which take `result_bytes`.
fn reduced_axis_to_cut(
    Reduce { x, axes, .. }: Reduce<'_>,
    result_bytes: usize,
    pieces: usize,
) -> Option<usize> {
    let (all, is_reduced) = (0..x.shape().len(), |axis: &usize| axes >> axis & 1 == 1);
    // Cutting the outermost axis in memory that is long enough keeps each piece's reads together.
    match all
        .clone()
        .filter(|&axis| x.shape()[axis] >= pieces)
        .max_by_key(|&axis| x.strides()[axis].unsigned_abs())
    {
        Some(axis) if is_reduced(&axis) && result_bytes <= PARTIAL_RESULT => Some(axis),
        _ if result_bytes / x.storage.size() < pieces => {
            all.filter(is_reduced).max_by_key(|&axis| x.shape()[axis])
        }
        _ => None,
    }
}

/// Cuts the leading kept axes until there are about `wanted` pieces, each with its own stretch of `out`.
fn by_results<'a, 'b>(
    x: TensorView<'a>,
    axes: u64,
    mut out: Output<'b>,
    wanted: usize,
    pieces: &mut Vec<(TensorView<'a>, Output<'b>)>,
) -> Result<()> {
    let first_kept = (0..x.shape().len()).find(|&axis| axes >> axis & 1 == 0 && x.shape()[axis] > 1);
    let Some(axis) = first_kept.filter(|_| wanted > 1) else { return allocate::push(pieces, (x, out)) };
    let (len, per_index) = (x.shape()[axis], out.len() / x.shape()[axis]);
    for piece in cut(&x, axis, wanted) {
        let piece = piece?;
        let out = out.take_front(piece.shape()[axis] * per_index);
        by_results(piece, axes, out, wanted.div_ceil(len), pieces)?;
    }
    Ok(())
}

/// At most `pieces` stretches of `axis`, all but the last equally long.
fn cut<'a>(
    x: &TensorView<'a>,
    axis: usize,
    pieces: usize,
) -> impl ExactSizeIterator<Item = Result<TensorView<'a>>> {
    let (len, step) = (x.shape()[axis], x.shape()[axis].div_ceil(pieces));
    (0..len).step_by(step).map(move |start| x.narrowed(axis, start..len.min(start + step), false))
}
