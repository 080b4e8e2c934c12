//! Reductions over any axes and layout. Each is a maximum, in the order that a `Ranking` names.
//!
//! A maximum does not depend on the order of its elements, so the axes are first put in memory order
//! and merged. Most tensors are then rows or columns, which a kernel takes whole. The rest go by tiles.

mod parallel;
mod plan;
mod tiled;

use narrowcast_dispatch::{Backend, Traffic};
use narrowcast_types::{Matrices, Output, Ranking, Rows, Sink};

use self::plan::{Axis, Plan, points};
use super::{Engine, TILE};
use crate::TensorView;

#[inline]
pub fn max_of_run(backend: Backend, ranking: Ranking, run: &[u8], mut out: Output<'_>) {
    let code = match run {
        [] => narrowcast_scalar::identity(ranking),
        _ => backend.kernels.max_all(ranking, run, &Traffic::of(run.len())),
    };
    out.write(0, &code.to_le_bytes()[..out.len()]);
}

/// `axes` has a bit for each reduced axis.
pub fn reduce(engine: Engine<'_>, ranking: Ranking, x: &TensorView<'_>, axes: u64, out: Output<'_>) {
    if x.is_empty() {
        return fill_with_identity(ranking, out);
    }
    let (backend, bytes) = (engine.backend, x.len().saturating_mul(x.storage.size()));
    match engine.team(bytes) {
        Some(team) => parallel::reduce(team, backend, ranking, x, axes, out),
        None => match x.contiguous_bytes() {
            // The commonest reduction needs no plan, which would cost more than a short run.
            Some(run) if out.len() == x.storage.size() => max_of_run(backend, ranking, run, out),
            _ => reduce_piece(backend, ranking, x, axes, out, bytes),
        },
    }
}

/// Reduces `x`, which is all or part of an input of `bytes`, on this thread.
fn reduce_piece(
    backend: Backend,
    ranking: Ranking,
    x: &TensorView<'_>,
    axes: u64,
    mut out: Output<'_>,
    bytes: usize,
) {
    let (plan, traffic) = (Plan::new(x, axes), Traffic::of(bytes).cached_output());
    let reducer = Reducer { backend, ranking, size: x.storage.size(), bytes: x.bytes, traffic: &traffic };
    if !reducer.directly(&plan, &mut out) {
        reducer.by_tiles(&plan, out);
    }
}

fn fill_with_identity(ranking: Ranking, mut out: Output<'_>) {
    // Eight bytes hold a whole number of elements of any type.
    let (size, code) = (ranking.dtype.bits() / 8, narrowcast_scalar::identity(ranking).to_le_bytes());
    let pattern: [u8; 8] = core::array::from_fn(|index| code[index % size]);
    while out.len() >= 8 {
        out.take_front(8).write(0, &pattern);
    }
    out.write(0, &pattern[..out.len()]);
}

#[derive(Clone, Copy)]
struct Reducer<'a> {
    backend: Backend,
    ranking: Ranking,
    size: usize,
    bytes: &'a [u8],
    traffic: &'a Traffic,
}

impl Reducer<'_> {
    /// Reduces straight from the input to the output, if each kernel call can finish a run of results.
    fn directly(self, plan: &Plan, out: &mut Output<'_>) -> bool {
        let (size, kernels) = (self.size as isize, self.backend.kernels);
        let mut outer = plan.axes.clone();
        let Some(inner) = outer.pop().filter(|inner| inner.src == size) else { return false };
        let mut take = |reduced: bool, wanted: &dyn Fn(&Axis) -> bool| {
            let index = outer.iter().rposition(|axis| axis.is_reduced() == reduced && wanted(axis));
            index.map_or(Axis::UNIT, |index| outer.remove(index))
        };
        let width = inner.len * self.size;
        // Rows give a result for each step down. Columns give a row of results for each step across.
        let (down, across, results) = if inner.is_reduced() {
            let down = take(false, &|axis| axis.dst == size);
            (down, Axis::UNIT, down.len * self.size)
        } else if inner.dst == size {
            let (down, across) = (take(true, &|_| true), take(false, &|axis| axis.dst == width as isize));
            (down, across, across.len * width)
        } else {
            return false;
        };
        let is_small = width.saturating_mul(down.len).saturating_mul(across.len) < TILE / 4;
        if outer.iter().any(|axis| axis.is_reduced() || is_small) {
            return false;
        }
        for (start, dst) in points(&outer, plan.src, plan.dst) {
            let first = Rows { bytes: self.bytes, start, count: down.len, width, stride: down.src };
            let mut out = out.slice(dst..dst + results);
            if !inner.is_reduced() {
                let matrices = Matrices { first, count: across.len, stride: across.src };
                kernels.max_columns(self.ranking, matrices, Sink::Write(out), self.traffic);
            } else if down.len > 1 {
                kernels.max_rows(self.ranking, first, Sink::Write(out), self.traffic);
            } else {
                out.write(
                    0,
                    &kernels.max_all(self.ranking, first.row(0), self.traffic).to_le_bytes()[..results],
                );
            }
        }
        true
    }
}
