//! Quantizing and dequantizing over any layout and any grid of blocks.

mod blocks;
mod factors;
mod grid;
mod keyed;

use core::ops::Range;

use narrowcast_dispatch::{Backend, Palettes, Run, Traffic};
use narrowcast_types::{Encoding, Factors, Output, Storage};

pub use self::blocks::{BlockQuantizer, tensor_scale};
pub use self::factors::Stored;
use self::factors::{Decoded, Expanded, HELD};
pub use self::grid::Grid;
use self::grid::Place;
use self::keyed::Keyed;
use super::Engine;
use super::map::{stretch_len, stretches};
use super::window::Window;
use crate::{DType, TensorView};

/// Runs this long are worth a kernel call each. For shorter ones, every element gets its own factors.
const DIRECT_RUN: usize = 96;

#[derive(Clone, Copy)]
pub enum Scaling {
    Quantize(Encoding),
    Dequantize,
}

/// Maps all of `x` under the factors that it is given.
pub fn scale(
    engine: Engine<'_>,
    op: Scaling,
    x: &TensorView<'_>,
    grid: Grid,
    stored: &Stored<'_>,
    (out, to): (Output<'_>, Storage),
) {
    let (backend, bytes) = (engine.backend, super::bytes_moved(x, out.len()));
    let run = |(range, out): (Range<usize>, _)| {
        let mut walker = Walker::new(backend, op, x, grid, to);
        if matches!(op, Scaling::Dequantize) {
            walker.keyed = Keyed::new(backend, [x.dtype(), to.dtype()], &grid, stored, range.len());
        }
        walker.run(range, stored, out, &Traffic::of(bytes));
    };
    match engine.team(bytes) {
        Some(team) => team.share(stretches(x.len(), stretch_len(team, x.len()), out, to), run),
        None => run((0..x.len(), out)),
    }
}

/// What a run is scaled by.
enum Under<'a> {
    Factors(Factors<'a>),
    Palettes(&'a Palettes, &'a [u8]),
}

/// Cuts stretches of a tensor into the runs that kernels take.
struct Walker<'a> {
    backend: Backend,
    op: Scaling,
    x: Window<'a>,
    grid: Grid,
    to: Storage,
    decoded: Decoded,
    expanded: Option<Expanded>,
    keyed: Option<Keyed>,
}

impl<'a> Walker<'a> {
    fn new(backend: Backend, op: Scaling, x: &'a TensorView<'a>, grid: Grid, to: Storage) -> Self {
        let from = match op {
            // The kernels widen f16 and bf16 themselves. Any other change of type may round.
            Scaling::Quantize(Encoding { precision, .. })
                if precision != DType::F32 || x.dtype() == DType::I32 =>
            {
                Storage::onnx(precision)
            }
            _ => x.storage,
        };
        Self {
            backend,
            op,
            x: Window::new(backend, x, from),
            grid,
            to,
            decoded: Decoded::new(backend),
            expanded: None,
            keyed: None,
        }
    }

    /// Maps the elements `range`, which starts at a multiple of eight.
    fn run(&mut self, mut range: Range<usize>, stored: &Stored<'_>, mut out: Output<'_>, traffic: &Traffic) {
        let (grid, from, to) = (&self.grid, self.x.storage, self.to);
        let (width, cached) = (grid.block_cols, traffic.cached_output());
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
            let (under, count) = if is_direct && reach > 0 {
                let blocks = block..block + reach.div_ceil(width);
                let covered = |groups: usize| on_a_byte(reach.min(groups.saturating_mul(width)));
                match self.keyed.as_mut().and_then(|keyed| keyed.get(stored, &mut self.decoded, &blocks)) {
                    Some((palettes, keys)) => (Under::Palettes(palettes, keys), covered(keys.len())),
                    None => {
                        let factors = self.decoded.get(stored, blocks, width);
                        (Under::Factors(factors), covered(factors.scales.len()))
                    }
                }
            } else {
                let count = range.len().min(if is_direct { quantum } else { expansion });
                let expanded = self.expanded.get_or_insert_with(Expanded::new);
                let factors = expanded.get(grid, stored, &mut self.decoded, range.start..range.start + count);
                (Under::Factors(factors), count)
            };
            let (src, count) = self.x.show(range.start..range.start + count);
            let run = Run { src, from, dst: out.take_front(to.bytes(count)), to, count };
            // A short run that ends in a line half written would cost more streamed than it saves.
            let traffic =
                if run.dst.len() >= super::TILE / 2 || count.is_multiple_of(64) { traffic } else { &cached };
            let kernels = self.backend.kernels;
            match (under, self.op) {
                (Under::Palettes(palettes, keys), _) => palettes.dequantize(run, keys, width, traffic),
                (Under::Factors(factors), Scaling::Dequantize) => kernels.dequantize(run, factors, traffic),
                (Under::Factors(factors), Scaling::Quantize(encoding)) => {
                    kernels.quantize(run, factors, encoding, traffic)
                }
            }
            range.start += count;
        }
    }
}
