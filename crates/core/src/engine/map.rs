//! Elementwise operators over any layout.

use core::ops::Range;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Elementwise, LINE, Traffic, Volume};
use narrowcast_types::{Output, Run, Storage};

use super::parallel::{Workers, stretches};
use super::scatter::Source;
use super::strided::Strided;
use super::{DIRECT_RUN, Engine, Stretch, TILE, Tile};
use crate::fill::Job;
use crate::{DType, Result, TensorView, TensorViewMut};

/// An elementwise operator on a tensor of numbers.
pub struct Map<'a> {
    pub op: Elementwise,
    pub x: &'a TensorView<'a>,
}

// SAFETY: `MapSlice::fill` maps all of the output, or else `fill_by_stretches` cuts it into ranges and `map_range` fills
// each. Only a plain copy can give a bool that is not 0 or 1, which is asserted.
unsafe impl Job for Map<'_> {
    fn call(&self) -> Call {
        Call { operator: self.op.name(), input: self.x.dtype() }
    }

    fn can_write(&self, _: &TensorViewMut<'_>) -> bool {
        true
    }

    #[inline(always)]
    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let [out] = outs else { panic!("it has one output") };
        self.fill_in_line(engine, out);
        Ok(())
    }
}

impl Map<'_> {
    /// What the job does, for other jobs that are made of such.
    #[inline(never)]
    pub(super) fn fill(&self, engine: Engine<'_>, out: &mut TensorViewMut<'_>) {
        self.fill_in_line(engine, out);
    }

    #[inline(always)]
    fn fill_in_line(&self, engine: Engine<'_>, out: &mut TensorViewMut<'_>) {
        let Self { op, x } = self;
        match x.contiguous_bytes().filter(|_| out.is_contiguous()) {
            Some(src) => MapSlice::fill(engine, op, (src, x.storage, x.len()), out),
            None => self.fill_strided(engine, out),
        }
    }

    /// For strides on either side.
    #[inline(never)]
    fn fill_strided(&self, engine: Engine<'_>, out: &mut TensorViewMut<'_>) {
        let (Self { op, x }, to) = (self, out.storage);
        assert!(!(out.is_rust_bool && op.only_copies()));
        let results = x.contiguous_bytes().filter(|_| op.only_copies());
        fill_by_stretches(engine, (x, op.cost(engine.backend)), out, results, &|range, out, traffic| {
            map_range(engine.backend, op, x, range, (out, to), traffic);
        });
    }
}

/// Fills `out`, which may have strides, with a result for each element of `x` at the given cost. `work` computes
/// stretches of them. It is not needed for a strided output if all the `results` exist already.
#[inline]
pub fn fill_by_stretches(
    engine: Engine<'_>,
    (x, cost): (&TensorView<'_>, usize),
    out: &mut TensorViewMut<'_>,
    results: Option<&[u8]>,
    work: &Stretch<'_>,
) {
    let (count, to) = (x.len(), out.storage);
    let volume = engine.volume_of(x, to.bytes(count));
    let workers = engine.workers(volume.or_work(count, cost));
    if out.is_contiguous() {
        assert!(out.holds(to, count));
        return match workers {
            Some(workers) => share(workers, volume, count, (out.bytes.reborrow(), to), work),
            None => Traffic::scope(volume, |traffic| work(0..count, out.bytes.reborrow(), traffic)),
        };
    }
    let places =
        out.places().filter(|places| places.count == count).expect("the output is as long as the input");
    let source = results.map_or(Source::Work(work), Source::Bytes);
    places.fill(engine.backend, workers, volume, source);
}

/// Like [`Map`], on contiguous elements. It does not link the kernels that read strided ones.
#[derive(Clone, Copy)]
pub struct MapSlice<'a> {
    pub op: Elementwise,
    pub src: &'a [u8],
    pub from: Storage,
    pub count: usize,
}

impl MapSlice<'_> {
    /// The whole job on this thread.
    #[inline(always)]
    pub fn run_on<'o>(&self, backend: Backend, out: &'o mut TensorViewMut<'_>, traffic: &Traffic<'o>) {
        let Self { ref op, src, from, count } = *self;
        let (dst, to) = output_of(op, count, out);
        op.apply(backend, Run { src, from, dst, to, count }, traffic);
    }

    #[inline(always)]
    fn fill(
        engine: Engine<'_>,
        op: &Elementwise,
        (src, from, count): (&[u8], Storage, usize),
        out: &mut TensorViewMut<'_>,
    ) {
        let (dst, to) = output_of(op, count, out);
        let volume = engine.volume(src.len() + dst.len());
        let Some(workers) = engine.workers(volume.or_work(count, op.cost(engine.backend))) else {
            return Traffic::scope(
                volume,
                #[inline(always)]
                |traffic| op.apply(engine.backend, Run { src, from, dst, to, count }, traffic),
            );
        };
        share(workers, volume, count, (dst, to), &|range, dst, traffic| {
            let src = &src[from.bytes(range.start)..from.bytes(range.end)];
            apply(engine.backend, op, Run { src, from, dst, to, count: range.len() }, traffic);
        });
    }
}

// SAFETY: `output_of` asserts the output's length, and that bools become 0 or 1. `fill` maps all of it.
unsafe impl Job for MapSlice<'_> {
    fn call(&self) -> Call {
        Call { operator: self.op.name(), input: self.from.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], &Self { ref op, src, from, count }) = (outs, self) else { panic!("it has one output") };
        Self::fill(engine, op, (src, from, count), out);
        Ok(())
    }
}

/// The copy that suits `out`. Into Rust's `bool`, it turns every byte but 0 into 1.
pub fn copy_for(out: &TensorViewMut<'_>) -> Elementwise {
    if out.is_rust_bool { const { Elementwise::normalize(DType::Bool) } } else { Elementwise::COPY }
}

/// The copy of elements that are stored as `from` into `out`, which has their type. It packs or unpacks them.
pub fn repack(from: Storage, out: &TensorViewMut<'_>) -> Elementwise {
    if from.is_packed() || out.is_packed() { Elementwise::normalize(from.dtype()) } else { copy_for(out) }
}

/// Only a plain copy can give a bool that is not 0 or 1.
#[inline(always)]
fn output_of<'o>(op: &Elementwise, count: usize, out: &'o mut TensorViewMut<'_>) -> (Output<'o>, Storage) {
    assert!(out.holds(out.storage, count) && !(out.is_rust_bool && op.only_copies()));
    (out.bytes.reborrow(), out.storage)
}

/// Calls `work` on stretches that together are all `count` elements.
#[inline(never)]
fn share(
    workers: Workers<'_>,
    volume: Volume,
    count: usize,
    (out, to): (Output<'_>, Storage),
    work: &Stretch<'_>,
) {
    let run = |(range, out)| Traffic::scope(volume, |traffic| work(range, out, traffic));
    workers.share(stretches(count, workers.stretch_len(count), out, to), run);
}

/// [`Elementwise::apply`], compiled once for all the loops here.
#[inline(never)]
pub(super) fn apply<'o>(backend: Backend, op: &Elementwise, run: Run<'_, 'o>, traffic: &Traffic<'o>) {
    op.apply(backend, run, traffic);
}

/// Maps the elements `range`, which starts at a multiple of eight so that packed codes start on a byte.
pub fn map_range<'o>(
    backend: Backend,
    op: &Elementwise,
    x: &TensorView<'_>,
    range: Range<usize>,
    (dst, to): (Output<'o>, Storage),
    traffic: &Traffic<'o>,
) {
    let from = x.storage;
    let Some(bytes) = x.contiguous_bytes() else {
        return map_strided(backend, op, (&Strided::of(x), from), range, (dst, to), traffic);
    };
    let src = &bytes[from.bytes(range.start)..from.bytes(range.end)];
    apply(backend, op, Run { src, from, dst, to, count: range.len() }, traffic);
}

/// Like [`map_range`], for a tensor that need not be contiguous.
#[inline(never)]
pub fn map_strided<'o>(
    backend: Backend,
    op: &Elementwise,
    (x, from): (&Strided<'_>, Storage),
    mut range: Range<usize>,
    (mut out, to): (Output<'o>, Storage),
    traffic: &Traffic<'o>,
) {
    if x.is_transposed() && !to.is_packed() {
        return map_transposed(backend, op, (x, from), range, (out, to));
    }
    if op.only_copies() {
        return x.read(backend, range, out, traffic);
    }
    // Each call ends in a line half written, and streaming around many of those costs more than it saves.
    let cached = traffic.with_cached_output();
    let runs_are_long = x.run_len() >= DIRECT_RUN;
    // A larger tile takes longer to clear, and saves calls that each cost as much as a few hundred elements.
    let (mut small, mut large);
    let tile: &mut [u8] = if runs_are_long || from.bytes(range.len()) < 16 * TILE {
        small = Tile::new();
        &mut small.0
    } else {
        large = Tile([0; 4 * TILE]);
        &mut large.0
    };
    let per_tile = tile.len() / from.size().max(1);
    let per_call = if runs_are_long { x.run_len() } else { per_tile };
    let traffic = if to.bytes(per_call) >= TILE / 2 { traffic } else { &cached };
    let may_skip_tile = x.takes_every_other() && !to.is_packed();
    while !range.is_empty() {
        if may_skip_tile {
            let elements = x.next_runs(range.clone());
            let done =
                op.apply_to_every_other(backend, &elements, out.slice(0..to.bytes(elements.count)), traffic);
            if done > 0 {
                out.take_front(to.bytes(done));
                range.start += done;
                continue;
            }
        }
        let (in_place, available) = if runs_are_long { x.rest_of_run(range.start) } else { (&[][..], 0) };
        let available = available.min(range.len());
        let (src, count) = if available >= DIRECT_RUN {
            // A packed side must be left on a byte boundary.
            (in_place, if from.is_packed() || to.is_packed() { available & !7 } else { available })
        } else {
            // Where runs are long, gather only as far as needed to get into the next one.
            let count = range.len().min(if runs_are_long { available.next_multiple_of(8) } else { per_tile });
            let gathered = Output::new(&mut tile[..from.bytes(count)]);
            x.read(backend, range.start..range.start + count, gathered, &traffic.with_cached_output());
            (&tile[..], count)
        };
        let (src, dst) = (&src[..from.bytes(count)], out.take_front(to.bytes(count)));
        apply(backend, op, Run { src, from, dst, to, count }, traffic);
        range.start += count;
    }
}

/// Works on a block of several rows at a time, so that each cache line of the source is fetched once.
#[inline(never)]
fn map_transposed(
    backend: Backend,
    op: &Elementwise,
    (x, from): (&Strided<'_>, Storage),
    mut range: Range<usize>,
    (mut out, to): (Output<'_>, Storage),
) {
    let mut block = [0; DIRECT_RUN * LINE];
    while !range.is_empty() {
        let rows = x.next_rows(range.clone());
        let row_len = rows.rows().count;
        let mut out = out.take_front(to.bytes(rows.count() * row_len));
        for column in (0..row_len).step_by(DIRECT_RUN) {
            let piece = rows.window(column, DIRECT_RUN);
            let count = piece.rows().count;
            let block = &mut block[..rows.count() * from.bytes(count)];
            backend.copy_rows(&piece, Output::new(block), &Traffic::cached());
            for (row, src) in block.chunks_exact(from.bytes(count)).enumerate() {
                let start = row * row_len + column;
                let dst = out.slice(to.bytes(start)..to.bytes(start + count));
                apply(backend, op, Run { src, from, dst, to, count }, &Traffic::cached());
            }
        }
        range.start += rows.count() * row_len;
    }
}
