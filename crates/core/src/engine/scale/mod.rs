//! Quantizing and dequantizing over any layout and any grid of blocks.

mod blocks;
mod factors;
mod grid;
mod lookup;
mod planned;
mod round_trip;

use core::ops::Range;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, LookupTables, Traffic, conversion};
use narrowcast_types::{Encoding, Factors, Output, RandomBits, Run, Storage};

pub use self::blocks::BlockQuantize;
pub use self::factors::Stored;
use self::factors::{Decoded, Expanded, HELD};
pub use self::grid::Grid;
use self::grid::Place;
use self::lookup::Lookup;
pub use self::planned::{PlannedDequantize, PlannedQuantize, RowKernels};
pub use self::round_trip::FakeQuantize;
use super::Engine;
use super::parallel::stretches;
use super::window::Window;
use crate::fill::Job;
use crate::{DType, Result, TensorView, TensorViewMut, allocate};
pub use narrowcast_types::TensorScale;

/// Runs this long are worth a kernel call each. For shorter ones, every element gets its own factors.
const DIRECT_RUN: usize = 96;

#[derive(Clone, Copy)]
pub enum Scaling {
    Quantize(Encoding),
    /// Block quantization that rounds stochastically. It carries its function, so that other calls do not link that.
    Stochastic(for<'o> fn(Backend, Run<'_, 'o>, Factors<'_>, RandomBits, &Traffic<'o>), RandomBits),
    Dequantize,
}

impl Scaling {
    /// Block quantization to the nearest codes.
    pub const NEAREST: Self = Self::Quantize(Encoding::BLOCKS);

    #[cfg(feature = "stochastic")]
    pub fn stochastic(bits: RandomBits) -> Self {
        Self::Stochastic(Backend::quantize_stochastically, bits)
    }

    /// How the kernels take the elements of `x`. They widen f16 and bf16 themselves, but any other change of
    /// type may round.
    fn storage_for(self, x: &TensorView<'_>) -> Storage {
        match self {
            Self::Quantize(Encoding { precision, .. })
                if precision != DType::F32 || x.dtype() == DType::I32 =>
            {
                Storage::onnx(precision)
            }
            _ => x.storage,
        }
    }

    /// Has `work` look at `x` as the kernels take it.
    fn look_at(
        self,
        backend: Backend,
        x: &TensorView<'_>,
        scratch: &mut [u8],
        work: impl FnOnce(&mut Window<'_>),
    ) {
        let from = self.storage_for(x);
        Window::open(backend, x, (conversion(x.dtype(), from.dtype()), from), scratch, work);
    }

    /// Maps a run that starts at the tensor's element `first`.
    #[inline]
    fn apply<'o>(
        self,
        backend: Backend,
        run: Run<'_, 'o>,
        factors: Factors<'_>,
        first: usize,
        traffic: &Traffic<'o>,
    ) {
        match self {
            Self::Dequantize => backend.dequantize(run, factors, traffic),
            Self::Quantize(encoding) => backend.quantize(run, factors, encoding, traffic),
            Self::Stochastic(quantize, bits) => {
                quantize(backend, run, factors, bits.skip(first as u64), traffic)
            }
        }
    }

    /// What an element costs, for [`Volume::or_work`](narrowcast_dispatch::Volume::or_work). A core quantizes 5 to
    /// 7 elements a nanosecond, and dequantizes about 10.
    fn cost(self) -> usize {
        if matches!(self, Self::Dequantize) { 6 } else { 12 }
    }
}

/// Maps all of a tensor under the factors that it is given.
pub struct Scale<'a> {
    pub operator: &'static str,
    pub op: Scaling,
    pub x: &'a TensorView<'a>,
    pub grid: Grid,
    pub stored: Stored<'a>,
}

// SAFETY: the output holds as many elements as the input, and is not bool, which is asserted. `fill` cuts all of it
// into ranges, and `Walker::run` goes on until a range is used up.
unsafe impl Job for Scale<'_> {
    fn call(&self) -> Call {
        Call { operator: self.operator, input: self.x.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let [out] = outs else { panic!("it has one output") };
        assert!(out.holds(out.storage, self.x.len()) && !out.is_rust_bool);
        self.fill(engine, out.bytes.reborrow(), out.storage)
    }
}

impl Scale<'_> {
    fn fill(&self, engine: Engine<'_>, out: Output<'_>, to: Storage) -> Result<()> {
        let Self { op, x, grid, ref stored, .. } = *self;
        let (backend, volume) = (engine.backend, engine.volume_of(x, out.len()));
        let run = |scratch: &mut [u8], (range, out): (Range<usize>, _)| {
            let mut lookup = match op {
                Scaling::Dequantize => {
                    Lookup::new(backend, [x.dtype(), to.dtype()], &grid, stored, range.len())
                }
                _ => None,
            };
            op.look_at(backend, x, scratch, |window| {
                let mut walker = Walker::new(backend, op, window, grid, to);
                Traffic::scope(volume, |traffic| walker.run(range, stored, lookup.as_mut(), out, traffic));
            });
        };
        let scratch_len = Window::scratch_len(x, op.storage_for(x));
        match engine.workers(volume.or_work(x.len(), op.cost())) {
            Some(workers) => {
                workers.share_with_scratch(
                    scratch_len,
                    stretches(x.len(), workers.stretch_len(x.len()), out, to),
                    run,
                )?;
            }
            None => run(&mut allocate::repeat(0, scratch_len)?, (0..x.len(), out)),
        }
        Ok(())
    }
}

/// A short run that ends in a line half written would cost more streamed than it saves.
fn streams_well(run: &Run<'_, '_>) -> bool {
    run.dst.len() >= super::TILE / 2 || run.count.is_multiple_of(64)
}

/// What a run is scaled by.
enum ScaleSource<'a> {
    /// With whether a code may overflow under them.
    Factors(Factors<'a>, bool),
    Tables(&'a LookupTables, &'a [u8]),
}

/// Cuts stretches of a tensor into the runs that kernels take.
struct Walker<'a, 'x> {
    backend: Backend,
    op: Scaling,
    x: &'a mut Window<'x>,
    grid: Grid,
    to: Storage,
    decoded: Decoded,
    expanded: Option<Expanded>,
}

impl<'a, 'x> Walker<'a, 'x> {
    #[inline]
    fn new(backend: Backend, op: Scaling, x: &'a mut Window<'x>, grid: Grid, to: Storage) -> Self {
        let has_own_scales =
            matches!(op, Scaling::Quantize(Encoding { is_bounded: true, .. }) | Scaling::Stochastic(..));
        let safe_scale =
            has_own_scales.then(|| narrowcast_scalar::safe_scale([x.storage.dtype(), to.dtype()]));
        Self { backend, op, x, grid, to, decoded: Decoded::watching(backend, safe_scale), expanded: None }
    }

    /// Maps the elements `range`, which starts at a multiple of eight.
    fn run<'o>(
        &mut self,
        mut range: Range<usize>,
        stored: &Stored<'_>,
        mut lookup: Option<&mut Lookup>,
        mut out: Output<'o>,
        traffic: &Traffic<'o>,
    ) {
        let (grid, from, to) = (&self.grid, self.x.storage, self.to);
        let (width, cached) = (grid.block_cols, traffic.with_cached_output());
        // Packed runs must end on a byte, which would put the groups of the next row out of step.
        let quantum = if from.is_packed() || to.is_packed() { 8 } else { 1 };
        let is_grouped = Factors::can_group(width) && (width == 1 || grid.cols.is_multiple_of(quantum));
        let is_direct = DIRECT_RUN <= if is_grouped { grid.cols } else { width };
        // With whole rows, each expansion in a band is the same as the last.
        let expansion = if grid.cols <= HELD / 8 { HELD - HELD % (8 * grid.cols.max(1)) } else { HELD };

        while !range.is_empty() {
            let Place { block, offset, rest_of_row } = grid.place(range.start);
            let on_a_byte =
                |count: usize| if count < range.len() { count - count % quantum } else { range.len() };
            let spans_groups = is_grouped && offset == 0;
            let reach = on_a_byte(if spans_groups { rest_of_row } else { rest_of_row.min(width - offset) });
            let (source, count) = if is_direct && reach > 0 {
                let blocks = block..block + reach.div_ceil(width);
                let covered =
                    |groups: usize, rows: usize| on_a_byte((rows * reach).min(groups.saturating_mul(width)));
                let tables = lookup.as_mut().and_then(|lookup| {
                    let rows = if spans_groups { grid.rows_alike(block, &range) } else { 1 };
                    Some((lookup.get(stored, &mut self.decoded, (&blocks, rows))?, rows))
                });
                match tables {
                    Some(((tables, keys), rows)) => {
                        (ScaleSource::Tables(tables, keys), covered(keys.len(), rows))
                    }
                    None => {
                        let (factors, may_overflow) = self.decoded.get_watched(stored, blocks, width);
                        (ScaleSource::Factors(factors, may_overflow), covered(factors.scales.len(), 1))
                    }
                }
            } else {
                let count = range.len().min(if is_direct { quantum } else { expansion });
                let expanded = self.expanded.get_or_insert_with(Expanded::new);
                let factors = expanded.get(grid, stored, &mut self.decoded, range.start..range.start + count);
                (ScaleSource::Factors(factors, self.decoded.has_reached_limit()), count)
            };
            let (src, count) = self.x.show(range.start..range.start + count);
            let run = Run { src, from, dst: out.take_front(to.bytes(count)), to, count };
            let traffic = if streams_well(&run) { traffic } else { &cached };
            let (backend, op) = (self.backend, self.op);
            match source {
                ScaleSource::Tables(tables, keys) => tables.dequantize(run, keys, width, traffic),
                ScaleSource::Factors(factors, false) => op.apply(backend, run, factors, range.start, traffic),
                ScaleSource::Factors(factors, true) => {
                    backend.keeping_finite(run, factors, &mut |run, factors, offset| {
                        op.apply(backend, run, factors, range.start + offset, &cached);
                    })
                }
            }
            range.start += count;
        }
    }
}
