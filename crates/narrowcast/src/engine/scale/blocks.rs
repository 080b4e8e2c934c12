//! Block quantization that finds its own scales.
//!
//! It goes a stripe of blocks at a time: their largest magnitudes, their scales, and then their codes while
//! the stripe is still in cache. The codes are computed from the scales as they were stored.

use core::ops::Range;

use narrowcast_dispatch::{Backend, Traffic};
use narrowcast_types::{Encoding, Extremum, Output, Rows, Sink, Storage};

use super::factors::HELD;
use super::{Grid, Scaling, Stored, Walker, scale};
use crate::engine::window::Window;
use crate::engine::{self, Engine, Tile};
use crate::{DType, Scheme, TensorView};

/// Elements in a stripe, where blocks allow: far fewer than the second-level cache holds, but worth a few calls.
const STRIPE: usize = 32768;
const QUANTIZE: Scaling = Scaling::Quantize(Encoding::BLOCKS);

/// The scale of the two-level rule, from `amax` or else from the largest finite magnitude of `x`.
pub fn tensor_scale(engine: Engine<'_>, x: &TensorView<'_>, scheme: Scheme, amax: Option<f32>) -> f32 {
    let amax = amax.unwrap_or_else(|| {
        let stats = engine::stats(engine, x);
        stats.min.zip(stats.max).map_or(0.0, |(min, max)| max.max(-min) as f32)
    });
    narrowcast_scalar::tensor_scale(scheme, amax)
}

#[derive(Clone, Copy)]
pub struct BlockQuantizer<'a> {
    pub x: &'a TensorView<'a>,
    pub scheme: Scheme,
    pub grid: Grid,
    pub tensor_scale: Option<f32>,
    /// How the codes are stored.
    pub to: Storage,
}

impl BlockQuantizer<'_> {
    pub fn run(self, engine: Engine<'_>, mut codes: Output<'_>, mut scales: Output<'_>) {
        let Self { x, grid, to, .. } = self;
        let (backend, size) = (engine.backend, self.scale_storage().size());
        if x.is_empty() {
            // Rows of no elements still have a scale each.
            while !scales.is_empty() {
                self.store_scales(backend, &[0; 4][..x.storage.size()], scales.take_front(size));
            }
        } else if grid.blocks() == 1 {
            // Threads can share one block only by making two passes.
            let (amax, stored) = (&mut [0; 4][..x.storage.size()], scales.into_zeroed());
            engine::reduce(engine, Extremum::MaxAbs.of(x.dtype()), x, u64::MAX, Output::new(amax));
            self.store_scales(backend, amax, Output::new(stored));
            let stored = TensorView::contiguous(stored, self.scale_storage(), &[]);
            scale(engine, QUANTIZE, x, grid, &self.stored(&stored, 0), (codes, to));
        } else {
            let (all, bytes) = (0..grid.blocks(), engine::bytes_moved(x, codes.len()));
            let run = |(blocks, codes, scales)| {
                self.run_stripes(backend, blocks, codes, scales, Traffic::of(bytes))
            };
            let Some(team) = engine.team(bytes) else { return run((all, codes, scales)) };
            let pieces = grid.stripes(all, x.len() / team.pieces()).map(|blocks| {
                let codes = codes.take_front(to.bytes(self.elements(&blocks).len()));
                (blocks.clone(), codes, scales.take_front(blocks.len() * size))
            });
            team.share(pieces, run);
        }
    }

    fn run_stripes(
        self,
        backend: Backend,
        blocks: Range<usize>,
        mut codes: Output<'_>,
        mut scales: Output<'_>,
        mut traffic: Traffic,
    ) {
        let (from, storage) = (self.x.storage, self.scale_storage());
        let (mut walker, mut amaxes) =
            (Walker::new(backend, QUANTIZE, self.x, self.grid, self.to), Tile::new());
        for stripe in self.grid.stripes(blocks, STRIPE) {
            let elements = self.elements(&stripe);
            let (bytes, stored) = (
                elements.len().saturating_mul(from.size()),
                scales.take_front(storage.bytes(stripe.len())).into_zeroed(),
            );
            for (first, out) in stripe.clone().step_by(HELD).zip(stored.chunks_mut(storage.bytes(HELD))) {
                let amaxes = &mut amaxes.0[..out.len() / storage.size() * from.size()];
                self.find_amaxes(backend, &mut walker.x, first, amaxes, &Traffic::of(bytes).cached_output());
                self.store_scales(backend, amaxes, Output::new(out));
            }
            let stored = TensorView::contiguous(stored, storage, &[stripe.len()]);
            let codes = codes.take_front(self.to.bytes(elements.len()));
            walker.run(elements, &self.stored(&stored, stripe.start), codes, traffic.leading(bytes));
        }
    }

    /// Fills `amaxes` for the blocks from `block` on, a row of a band at a time.
    fn find_amaxes(
        self,
        backend: Backend,
        x: &mut Window<'_>,
        mut block: usize,
        mut amaxes: &mut [u8],
        traffic: &Traffic,
    ) {
        let Grid { cols, block_cols, across, .. } = self.grid;
        let (ranking, size) = (Extremum::MaxAbs.of(self.x.dtype()), self.x.storage.size());
        amaxes.fill(0);
        while !amaxes.is_empty() {
            let (left, blocks) =
                (block % across * block_cols, (across - block % across).min(amaxes.len() / size));
            let len = (blocks * block_cols).min(cols - left);
            for start in self.grid.band(block).map(|row| row * cols + left) {
                let mut done = 0;
                while done < len {
                    // As many whole blocks as are shown, or else part of one.
                    let (src, shown) = x.show(start + done..start + len);
                    let width = shown.min(block_cols - done % block_cols);
                    let count = if width == block_cols { shown / width } else { 1 };
                    let results = &mut amaxes[done / block_cols * size..][..count * size];
                    let rows = Rows {
                        bytes: src,
                        start: 0,
                        count,
                        width: width * size,
                        stride: (width * size) as isize,
                    };
                    backend.kernels.max_rows(ranking, rows, Sink::Merge(results), traffic);
                    done += count * width;
                }
            }
            (block, amaxes) = (block + blocks, &mut amaxes[blocks * size..]);
        }
    }

    fn store_scales(self, backend: Backend, amaxes: &[u8], out: Output<'_>) {
        backend.kernels.block_scales(
            amaxes,
            self.x.dtype(),
            out,
            self.scheme,
            self.tensor_scale.unwrap_or(1.0),
        );
    }

    fn stored<'a>(self, scales: &'a TensorView<'a>, first: usize) -> Stored<'a> {
        Stored { scales, zeros: None, first, precision: DType::F32, tensor_scale: self.tensor_scale }
    }

    fn elements(self, stripe: &Range<usize>) -> Range<usize> {
        self.grid.start(stripe.start)..self.grid.start(stripe.end)
    }

    fn scale_storage(self) -> Storage {
        Storage::onnx(self.scheme.scale_dtype)
    }
}
