//! Block quantization that finds its own scales.
//!
//! It goes a stripe of blocks at a time: their largest magnitudes, their scales, and then their codes while
//! the stripe is still in cache. The codes are computed from the scales as they were stored.

use core::ops::Range;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, Ranker, Traffic};
use narrowcast_types::{Encoding, Extremum, Output, Rows, Sink, Storage, VALUE_TYPES, value_type_index};

use super::factors::HELD;
use super::{Grid, Scale, Scaling, Stored, Walker};
use crate::engine::reduce::Reduce;
use crate::engine::window::Window;
use crate::engine::{Engine, Tile};
use crate::fill::Job;
use crate::{DType, Result, Scheme, TensorView, TensorViewMut, allocate};

/// Elements in a stripe, where blocks allow: far fewer than the second-level cache holds, but worth a few calls.
const STRIPE: usize = 32768;
const QUANTIZE: Scaling = Scaling::Quantize(Encoding::BLOCKS);

/// Block quantization of a tensor of f32, f16 or bf16. Its outputs are the scales and then the codes, so that
/// checked mode reports a wrong scale and not the wrong codes that follow from it.
#[derive(Clone, Copy)]
pub struct BlockQuantize<'a> {
    pub x: &'a TensorView<'a>,
    pub scheme: Scheme,
    pub grid: Grid,
    pub tensor_scale: Option<f32>,
}

// SAFETY: the outputs hold a scale for each block and a code for each element, and are not bool, which is asserted.
// The stripes of a grid are all of its blocks and all of its elements, and `run_stripes` fills both for each.
unsafe impl Job for BlockQuantize<'_> {
    fn call(&self) -> Call {
        Call { operator: "Quantize", input: self.x.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([scales, codes], &Self { x, grid, .. }) = (outs, self) else { panic!("it has two outputs") };
        assert!(
            x.is_empty()
                || (scales.holds(self.scale_storage(), grid.blocks())
                    && grid.start(grid.blocks()) == x.len())
        );
        assert!(codes.holds(codes.storage, x.len()) && !codes.is_rust_bool && !scales.is_rust_bool);
        let (to, mut codes, mut scales) = (codes.storage, codes.bytes.reborrow(), scales.bytes.reborrow());
        let (backend, size) = (engine.backend, self.scale_storage().size());
        if x.is_empty() {
            // Rows of no elements still have a scale each.
            while !scales.is_empty() {
                self.store_scales(backend, &[0; 4][..x.storage.size()], scales.take_front(size));
            }
            return Ok(());
        }
        if grid.blocks() == 1 {
            return self.run_one_block(engine, (codes, to), scales);
        }
        let (all, volume) = (0..grid.blocks(), engine.volume_of(x, codes.len()));
        let run = |scratch: &mut [u8], (blocks, codes, scales)| {
            let walker = &mut Walker::new(backend, QUANTIZE, (x, scratch), grid, to);
            Traffic::scope(volume, |traffic| {
                self.run_stripes(engine, walker, blocks, codes, scales, traffic)
            });
        };
        let scratch_len = Window::scratch_len(x, x.storage);
        let Some(workers) = engine.workers(volume) else {
            run(&mut allocate::repeat(0, scratch_len)?, (all, codes, scales));
            return Ok(());
        };
        let pieces = grid.stripes(all, x.len() / workers.pieces()).map(|blocks| {
            let codes = codes.take_front(to.bytes(self.elements(&blocks).len()));
            (blocks.clone(), codes, scales.take_front(blocks.len() * size))
        });
        workers.share_with_scratch(scratch_len, pieces, run)
    }
}

impl BlockQuantize<'_> {
    /// Threads can share one block only by making two passes.
    fn run_one_block(
        self,
        engine: Engine<'_>,
        (codes, to): (Output<'_>, Storage),
        mut scales: Output<'_>,
    ) -> Result<()> {
        let Self { x, grid, .. } = self;
        let (amax, scale) = (&mut [0; 4][..x.storage.size()], &mut [0; 4][..scales.len()]);
        Reduce { ranker: self.magnitudes(), x, axes: u64::MAX }.fill(engine, Output::new(amax))?;
        self.store_scales(engine.backend, amax, Output::new(scale));
        let stored = TensorView::flat(scale, self.scale_storage(), 1);
        Scale { operator: "Quantize", op: QUANTIZE, x, grid, stored: self.stored(&stored, 0) }
            .fill(engine, codes, to)?;
        // Last of all, since the steps above can be refused memory.
        scales.write(0, scale);
        Ok(())
    }

    fn run_stripes<'o>(
        self,
        engine: Engine<'_>,
        walker: &mut Walker<'_>,
        blocks: Range<usize>,
        mut codes: Output<'o>,
        mut scales: Output<'_>,
        traffic: &Traffic<'o>,
    ) {
        let (from, storage) = (self.x.storage, self.scale_storage());
        let (backend, mut amaxes) = (engine.backend, Tile::new());
        for stripe in self.grid.stripes(blocks, STRIPE) {
            let elements = self.elements(&stripe);
            let (bytes, stored) = (
                elements.len().saturating_mul(from.size()),
                scales.take_front(storage.bytes(stripe.len())).into_zeroed(),
            );
            for (first, out) in stripe.clone().step_by(HELD).zip(stored.chunks_mut(storage.bytes(HELD))) {
                let amaxes = &mut amaxes.0[..out.len() / storage.size() * from.size()];
                self.find_amaxes(
                    backend,
                    &mut walker.x,
                    first,
                    amaxes,
                    &Traffic::reading(engine.volume(bytes)),
                );
                self.store_scales(backend, amaxes, Output::new(out));
            }
            let stored = TensorView::flat(stored, storage, stripe.len());
            let codes = codes.take_front(walker.to.bytes(elements.len()));
            traffic.prefetch_next_stripe(bytes);
            walker.run(elements, &self.stored(&stored, stripe.start), None, codes, traffic);
        }
    }

    /// Fills `amaxes` for the blocks from `block` on, a row of a band at a time.
    fn find_amaxes(
        self,
        backend: Backend,
        x: &mut Window<'_>,
        mut block: usize,
        mut amaxes: &mut [u8],
        traffic: &Traffic<'_>,
    ) {
        let Grid { cols, block_cols, across, .. } = self.grid;
        let (magnitudes, size) = (self.magnitudes(), self.x.storage.size());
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
                    let rows = Rows::dense(&src[..count * width * size], width * size);
                    magnitudes.rows(backend, rows, Sink::Merge(results), traffic);
                    done += count * width;
                }
            }
            (block, amaxes) = (block + blocks, &mut amaxes[blocks * size..]);
        }
    }

    /// Found in a constant, so that quantizing links no other reduction.
    fn magnitudes(self) -> &'static Ranker {
        const fn of(index: usize) -> Ranker {
            Ranker::of(Extremum::MaxAbs.of(VALUE_TYPES[index])).expect("floats have magnitudes")
        }
        static RANKERS: [Ranker; VALUE_TYPES.len()] = [of(0), of(1), of(2)];
        &RANKERS[value_type_index(self.x.dtype()).expect("the type was checked")]
    }

    fn store_scales(self, backend: Backend, amaxes: &[u8], out: Output<'_>) {
        backend.block_scales(amaxes, self.x.dtype(), out, self.scheme, self.tensor_scale.unwrap_or(1.0));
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
