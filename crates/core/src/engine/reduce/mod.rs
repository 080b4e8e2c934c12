//! Reductions over any axes and layout. Each is a maximum, in the order that a `Ranking` names.
//!
//! A maximum does not depend on the order of its elements, so the axes are first put in memory order
//! and merged. Most tensors are then rows or columns, which a kernel takes whole. The rest go by tiles.

mod parallel;
mod plan;
mod run;
mod tiled;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Ranker, SELF_CONTAINED_ROW, Traffic, Volume, copy_in_line};
use narrowcast_types::{Matrices, Output, Ranking, Rows, Sink, Spacing};

use self::plan::{Axis, Plan, points};
pub use self::run::ReduceRun;
use super::{Axes, Engine, TILE};
use crate::fill::Job;
use crate::{Result, TensorView, TensorViewMut};

/// Bytes in a row beside which reading and writing its result again costs nothing.
const WIDE_ROW: usize = 256;

/// A reduction of a tensor that is not packed.
#[derive(Clone, Copy)]
pub struct Reduce<'a> {
    pub ranker: &'a Ranker,
    pub x: &'a TensorView<'a>,
    /// A bit for each reduced axis.
    pub axes: u64,
}

// SAFETY: the output holds a result for each point of the kept axes, which is asserted, and every path
// visits all those points. The result for bools is 0 or 1.
unsafe impl Job for Reduce<'_> {
    fn call(&self) -> Call {
        Call { operator: self.ranker.ranking.extremum.operator(), input: self.x.dtype() }
    }

    fn can_write(&self, out: &TensorViewMut<'_>) -> bool {
        out.is_contiguous() && !out.is_packed()
    }

    #[inline(always)]
    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { ranker, x, axes }) = (outs, self) else { panic!("a reduction has one output") };
        let kept =
            x.shape().iter().enumerate().map(|(axis, &len)| if axes >> axis & 1 == 0 { len } else { 1 });
        assert!(ranker.ranking.dtype == x.dtype() && out.holds(x.storage, kept.product()));
        self.fill(engine, out.bytes.reborrow())
    }
}

impl Reduce<'_> {
    #[inline(always)]
    pub fn fill(self, engine: Engine<'_>, out: Output<'_>) -> Result<()> {
        match self.x.contiguous_bytes().filter(|_| out.len() == self.x.storage.size()) {
            // The commonest reduction needs no plan, which would cost more than a short run.
            Some(run) => ReduceRun { ranker: &self.ranker.for_runs(), run }.fill(engine, out),
            None => self.fill_many(engine, out),
        }
    }

    /// For several results, or a strided input.
    #[inline(never)]
    fn fill_many(self, engine: Engine<'_>, out: Output<'_>) -> Result<()> {
        let (x, backend) = (self.x, engine.backend);
        let volume = engine.volume(x.len().saturating_mul(x.storage.size()));
        if x.is_empty() {
            fill_with_identity(self.ranker.ranking, out);
        } else if let Some(workers) = engine.workers(volume) {
            parallel::reduce(workers, backend, self, out, volume)?;
        } else {
            self.on_this_thread(backend, out, volume);
        }
        Ok(())
    }

    /// The tensor is all or part of an input of this volume.
    fn on_this_thread(self, backend: Backend, out: Output<'_>, volume: Volume) {
        let (ranker, size, traffic) = (self.ranker, self.x.storage.size(), &Traffic::reading(volume));
        // Making a plan takes as long as reading several kilobytes, and most reductions need none.
        match (self.x.contiguous_bytes(), self.as_three_axes()) {
            (Some(bytes), Some([_, len, 1])) => {
                ranker.for_rows().rows(backend, Rows::dense(bytes, len * size), Sink::Write(out), traffic);
            }
            (Some(bytes), Some([outer, len, inner])) => {
                let rows = Spacing { count: len, width: inner * size, stride: (inner * size) as isize };
                let matrices = Matrices::new(bytes, 0, rows, outer, (len * rows.width) as isize);
                ranker.columns(backend, matrices, Sink::Write(out), traffic);
            }
            _ => self.by_plan(backend, out, volume),
        }
    }

    /// The elements before the reduced axes, in them and after them, if those are neighbours and hold more than one.
    fn as_three_axes(self) -> Option<[usize; 3]> {
        let [mut outer, mut reduced, mut inner] = [1; 3];
        for (axis, &len) in self.x.shape().iter().enumerate() {
            match self.axes >> axis & 1 == 1 {
                true if inner > 1 && len > 1 => return None,
                true => reduced *= len,
                false if reduced > 1 => inner *= len,
                false => outer *= len,
            }
        }
        (reduced > 1).then_some([outer, reduced, inner])
    }

    #[inline(never)]
    fn by_plan(self, backend: Backend, mut out: Output<'_>, volume: Volume) {
        let (plan, traffic) = (&Plan::new(self.x, self.axes), &Traffic::reading(volume));
        let reducer = Reducer { backend, ranker: self.ranker, size: self.x.storage.size(), plan, traffic };
        if !reducer.directly(&mut out) {
            reducer.by_tiles(out);
        }
    }
}

#[inline(always)]
fn write_code(code: u64, out: Output<'_>) {
    copy_in_line(&code.to_le_bytes()[..out.len()], out);
}

fn fill_with_identity(ranking: Ranking, mut out: Output<'_>) {
    // Eight bytes hold a whole number of elements of any type.
    let (size, code) = (ranking.dtype.bits().div_ceil(8), narrowcast_scalar::identity(ranking).to_le_bytes());
    let pattern: [u8; 8] = core::array::from_fn(|index| code[index % size]);
    while out.len() >= 8 {
        out.take_front(8).write(0, &pattern);
    }
    out.write(0, &pattern[..out.len()]);
}

#[derive(Clone, Copy)]
struct Reducer<'a> {
    backend: Backend,
    ranker: &'a Ranker,
    size: usize,
    plan: &'a Plan<'a>,
    traffic: &'a Traffic<'a>,
}

impl Reducer<'_> {
    /// Reduces straight from the input to the output, if each kernel call can take a run of results.
    fn directly(self, out: &mut Output<'_>) -> bool {
        let (Self { backend, ranker, plan, traffic, .. }, size) = (self, self.size as isize);
        let mut outer = Axes::new();
        outer.extend_from_slice(&plan.axes);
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
        // The kernels load past the ends of narrow rows, which they must not where the gaps are someone else's.
        let would_load_gaps = plan.input.whole().is_none()
            && width < SELF_CONTAINED_ROW
            && down.len > 1
            && down.src != width as isize;
        // Rows that share a result are merged in the output, if that is small beside them.
        let merges = outer.iter().any(Axis::is_reduced);
        let can_merge = inner.is_reduced() && down.len > 1 && width >= WIDE_ROW;
        if would_load_gaps || (merges && !can_merge) || (is_small && !outer.is_empty()) {
            return false;
        }
        let matrices = points(&outer, plan.src, plan.dst).map(|(start, dst)| {
            let rows = Spacing { count: down.len, width, stride: down.src };
            // SAFETY: the rows are the plan's innermost axis, which is dense, at the points of its other axes.
            (
                unsafe { Matrices::of_elements(plan.input, start, rows, across.len, across.src) },
                dst..dst + results,
            )
        });
        if merges {
            let out = out.reborrow().into_zeroed();
            fill_with_identity(ranker.ranking, Output::new(out));
            for (matrices, own) in matrices {
                ranker.for_rows().rows(backend, matrices.matrix(0), Sink::Merge(&mut out[own]), traffic);
            }
            return true;
        }
        for (matrices, own) in matrices {
            let out = out.slice(own);
            if !inner.is_reduced() {
                ranker.columns(backend, matrices, Sink::Write(out), traffic);
            } else if down.len > 1 {
                ranker.for_rows().rows(backend, matrices.matrix(0), Sink::Write(out), traffic);
            } else {
                write_code(ranker.for_runs().all(backend, matrices.matrix(0).row(0), traffic), out);
            }
        }
        true
    }
}
