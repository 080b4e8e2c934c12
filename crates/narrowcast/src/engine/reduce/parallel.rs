//! Cuts a reduction into pieces for threads. A maximum is exact, so no cut can change a bit.

use alloc::vec;
use alloc::vec::Vec;

use narrowcast_dispatch::{Backend, Traffic};
use narrowcast_types::{Output, Ranking, Rows, Sink};

use super::reduce_piece;
use crate::TensorView;
use crate::engine::parallel::Team;

/// The largest result of which each piece may keep a copy. It bounds the scratch memory.
const PARTIAL_RESULT: usize = 64 << 10;

pub fn reduce(
    team: Team<'_>,
    backend: Backend,
    ranking: Ranking,
    x: &TensorView<'_>,
    axes: u64,
    out: Output<'_>,
) {
    let bytes = x.len().saturating_mul(x.storage.size());
    let run =
        |(piece, out): (TensorView<'_>, Output<'_>)| reduce_piece(backend, ranking, &piece, axes, out, bytes);
    // Cutting the outermost axis in memory that is long enough keeps each piece's reads together.
    let long_axes = (0..x.shape().len()).filter(|&axis| x.shape()[axis] >= team.pieces());
    match long_axes.max_by_key(|&axis| x.strides()[axis].unsigned_abs()) {
        Some(axis) if axes >> axis & 1 == 1 && out.len() <= PARTIAL_RESULT => {
            by_inputs(team, backend, ranking, x, axis, out, run);
        }
        _ if out.len() / x.storage.size() < team.pieces() => {
            let reduced = (0..x.shape().len()).filter(|axis| axes >> axis & 1 == 1);
            let longest =
                reduced.max_by_key(|&axis| x.shape()[axis]).expect("so few results need a reduced axis");
            by_inputs(team, backend, ranking, x, longest, out, run);
        }
        _ => {
            let mut pieces = Vec::new();
            by_results(x.clone(), axes, out, team.pieces(), &mut pieces);
            team.share(pieces.into_iter(), run);
        }
    }
}

/// Cuts the reduced `axis`. Each piece gives a whole result, and those are then reduced in turn.
fn by_inputs(
    team: Team<'_>,
    backend: Backend,
    ranking: Ranking,
    x: &TensorView<'_>,
    axis: usize,
    out: Output<'_>,
    run: impl Fn((TensorView<'_>, Output<'_>)) + Sync,
) {
    let pieces = cut(x, axis, team.pieces());
    let mut partials = vec![0; pieces.len() * out.len()];
    team.share(pieces.zip(partials.chunks_mut(out.len()).map(Output::new)), run);
    let partials = Rows::dense(&partials, out.len());
    backend.kernels.max_columns(ranking, partials.into(), Sink::Write(out), &Traffic::of(0));
}

/// Cuts the leading kept axes until there are about `wanted` pieces, each with its own stretch of `out`.
fn by_results<'a, 'b>(
    x: TensorView<'a>,
    axes: u64,
    mut out: Output<'b>,
    wanted: usize,
    pieces: &mut Vec<(TensorView<'a>, Output<'b>)>,
) {
    let first_kept = (0..x.shape().len()).find(|&axis| axes >> axis & 1 == 0 && x.shape()[axis] > 1);
    let Some(axis) = first_kept.filter(|_| wanted > 1) else { return pieces.push((x, out)) };
    let (len, per_index) = (x.shape()[axis], out.len() / x.shape()[axis]);
    for piece in cut(&x, axis, wanted) {
        let out = out.take_front(piece.shape()[axis] * per_index);
        by_results(piece, axes, out, wanted.div_ceil(len), pieces);
    }
}

/// At most `pieces` stretches of `axis`, all but the last equally long.
fn cut<'a>(x: &TensorView<'a>, axis: usize, pieces: usize) -> impl ExactSizeIterator<Item = TensorView<'a>> {
    let (len, step) = (x.shape()[axis], x.shape()[axis].div_ceil(pieces));
    (0..len)
        .step_by(step)
        .map(move |start| x.with_layout(x.layout.narrowed(axis, start..len.min(start + step))))
}
