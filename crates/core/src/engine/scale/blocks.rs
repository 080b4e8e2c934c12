//! Block quantization that finds its own scales.
//!
//! Blocks that lie end to end go straight to the kernels. Tiles, and blocks too short or odd for that, go a stripe at
//! a time: their largest magnitudes, their scales, and then their codes while the stripe is still in cache.

use core::ops::Range;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::{Backend, GroupQuantizer, Ranker, Traffic, conversion};
use narrowcast_types::{
    Extremum, Factors, Grouping, Output, Rows, Run, Sink, Spacing, Storage, VALUE_TYPES, value_type_index,
};

use super::factors::HELD;
use super::{DIRECT_RUN, Grid, Scale, Scaling, Stored, TensorScale, Walker, streams_well};
use crate::engine::reduce::Reduce;
use crate::engine::window::Window;
use crate::engine::{Engine, Tile};
use crate::fill::Job;
use crate::{DType, Result, ScaleRule, Scheme, TensorView, TensorViewMut, allocate};

/// Elements in a stripe, where blocks allow: far fewer than the second-level cache holds, but worth a few calls.
pub(super) const STRIPE: usize = 32768;
/// Bytes of columns whose maxima are found at a time.
const COLUMNS: usize = 8192;
/// What an element costs under the search rule, as for [`Scaling::cost`].
const SEARCH_COST: usize = 128;

/// Block quantization of a tensor of f32, f16 or bf16. Its outputs are the scales and then the codes, so that
/// checked mode reports a wrong scale and not the wrong codes that follow from it.
#[derive(Clone, Copy)]
pub struct BlockQuantize<'a> {
    /// How the codes follow from the scales.
    pub op: Scaling,
    pub x: &'a TensorView<'a>,
    pub scheme: Scheme,
    pub grid: Grid,
    pub tensor_scale: Option<f32>,
}

// SAFETY: the outputs hold a scale for each block and a code for each element, and are not bool, which is asserted.
// The stripes of a grid are all of its blocks and all of its elements, and `run_groups` or `run_stripes` fills both
// for each.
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
                self.store_scales(backend, &[0.0], scales.take_front(size));
            }
            return Ok(());
        }
        if self.is_one_long_block(engine) {
            return self.run_one_block(engine, (codes, to), scales);
        }
        let (all, volume) = (0..grid.blocks(), engine.volume_of(x, codes.len()));
        let run = |scratch: &mut [u8], (blocks, codes, scales)| {
            self.op.look_at(backend, x, scratch, |window| {
                Traffic::scope(volume, |traffic| {
                    self.run_blocks(backend, window, blocks, (codes, to), scales, traffic)
                });
            });
        };
        let scratch_len = Window::scratch_len(x, x.storage);
        let Some(workers) = engine.workers(volume.or_work(x.len(), self.cost())) else {
            run(&mut allocate::repeat(0, scratch_len)?, (all, codes, scales));
            return Ok(());
        };
        let pieces = grid.stripes(all, x.len() / workers.pieces()).map(|blocks| {
            let codes = codes.take_front(to.bytes(self.grid.elements(&blocks).len()));
            (blocks.clone(), codes, scales.take_front(blocks.len() * size))
        });
        workers.share_with_scratch(scratch_len, pieces, run)
    }
}

impl BlockQuantize<'_> {
    pub(super) fn cost(self) -> usize {
        if self.searches() { SEARCH_COST } else { self.op.cost() }
    }

    /// Threads can share one block only by making two passes.
    pub(super) fn is_one_long_block(self, engine: Engine<'_>) -> bool {
        self.grid.blocks() == 1 && !self.searches() && engine.volume(self.x.len()).weight() > STRIPE
    }

    /// The first of those passes.
    pub(super) fn find_one_scale(self, engine: Engine<'_>, scale: &mut [u8]) -> Result<()> {
        let (x, mut code, mut amax) = (self.x, [0; 4], [0.0]);
        let code = &mut code[..x.storage.size()];
        Reduce { ranker: self.magnitudes(), x, axes: u64::MAX }.fill(engine, Output::new(code))?;
        engine.backend.merge_maxima(code, x.storage, 1, &mut amax);
        self.store_scales(engine.backend, &amax, Output::new(scale));
        Ok(())
    }

    fn run_one_block(
        self,
        engine: Engine<'_>,
        (codes, to): (Output<'_>, Storage),
        mut scales: Output<'_>,
    ) -> Result<()> {
        let (Self { x, grid, .. }, scale) = (self, &mut [0; 4][..scales.len()]);
        self.find_one_scale(engine, scale)?;
        let stored = TensorView::flat(scale, self.scale_storage(), 1);
        Scale { operator: "Quantize", op: self.op, x, grid, stored: self.stored(&stored, 0) }
            .fill(engine, codes, to)?;
        // Last of all, since the steps above can be refused memory.
        scales.write(0, scale);
        Ok(())
    }

    /// Fills the codes and the scales of a stripe, or of several.
    pub(super) fn run_blocks<'o>(
        self,
        backend: Backend,
        x: &mut Window<'_>,
        blocks: Range<usize>,
        (codes, to): (Output<'o>, Storage),
        scales: Output<'_>,
        traffic: &Traffic<'o>,
    ) {
        match self.quantizer(backend, x, to) {
            Some(quantizer) => self.run_groups(&quantizer, x, blocks, (codes, to), scales, traffic),
            None => {
                let walker = &mut Walker::new(backend, self.op, x, self.grid, to);
                self.run_stripes(walker, blocks, codes, scales, traffic);
            }
        }
    }

    /// There is none if it would round or scale otherwise, if its calls would be too short, or if `x` would cut the groups.
    fn quantizer(self, backend: Backend, x: &Window<'_>, to: Storage) -> Option<GroupQuantizer> {
        let Grid { cols, block_cols: group, .. } = self.grid;
        let per_call = if group > 1 && Factors::can_group(group) { cols } else { group };
        let is_worth_it = matches!(self.op, Scaling::Quantize(_))
            && !self.searches()
            && per_call >= DIRECT_RUN.min(self.x.len())
            && x.shows_whole(self.grid.period());
        let grouping = self.grid.grouping(self.scheme, self.tensor_scale, to).filter(|_| is_worth_it)?;
        Some(GroupQuantizer::new(backend, self.x.dtype(), grouping))
    }

    fn run_groups<'o>(
        self,
        quantizer: &GroupQuantizer,
        x: &mut Window<'_>,
        blocks: Range<usize>,
        (mut codes, to): (Output<'o>, Storage),
        mut scales: Output<'_>,
        traffic: &Traffic<'o>,
    ) {
        let (Grid { cols, block_cols: group, .. }, from) = (self.grid, self.x.storage);
        let (mut elements, cached) = (self.grid.elements(&blocks), traffic.with_cached_output());
        while !elements.is_empty() {
            let wanted = elements.len().min(cols - elements.start % cols);
            let (src, shown) = x.show(elements.start..elements.start + wanted);
            let count = if shown == wanted { shown } else { shown - shown % group };
            let run = Run {
                src: &src[..from.bytes(count)],
                from,
                dst: codes.take_front(to.bytes(count)),
                to,
                count,
            };
            let traffic = if streams_well(&run) { traffic } else { &cached };
            quantizer.run(run, scales.take_front(self.scale_storage().bytes(count.div_ceil(group))), traffic);
            elements.start += count;
        }
    }

    fn run_stripes<'o>(
        self,
        walker: &mut Walker<'_, '_>,
        blocks: Range<usize>,
        mut codes: Output<'o>,
        mut scales: Output<'_>,
        traffic: &Traffic<'o>,
    ) {
        let (from, storage) = (self.x.storage, self.scale_storage());
        let (backend, mut amaxes) = (walker.backend, [0.0; HELD]);
        for stripe in self.grid.stripes(blocks, STRIPE) {
            let elements = self.grid.elements(&stripe);
            let (bytes, stored) = (
                elements.len().saturating_mul(from.size()),
                scales.take_front(storage.bytes(stripe.len())).into_zeroed(),
            );
            for (first, out) in stripe.clone().step_by(HELD).zip(stored.chunks_mut(storage.bytes(HELD))) {
                let amaxes = &mut amaxes[..out.len() / storage.size()];
                self.find_amaxes(backend, walker.x, first, amaxes);
                self.store_scales(backend, amaxes, Output::new(out));
                if self.searches() {
                    self.search_scales(backend, walker.x, first, amaxes, out);
                }
            }
            let stored = TensorView::flat(stored, storage, stripe.len());
            let codes = codes.take_front(walker.to.bytes(elements.len()));
            traffic.prefetch_next_stripe(bytes);
            walker.run(elements, &self.stored(&stored, stripe.start), None, codes, traffic);
        }
    }

    /// Fills `amaxes` for the blocks from `block` on, a band at a time.
    fn find_amaxes(self, backend: Backend, x: &mut Window<'_>, mut block: usize, mut amaxes: &mut [f32]) {
        let (Grid { cols, block_cols, across, .. }, from) = (self.grid, self.x.storage);
        amaxes.fill(0.0);
        while !amaxes.is_empty() {
            let (left, mut rows) = (block % across * block_cols, self.grid.band(block));
            // A band of several rows is first reduced to one row, which spares each of the others its folds across the lanes.
            let per_tile = COLUMNS / from.size() / block_cols;
            let whole = self.x.contiguous_bytes().filter(|_| rows.len() > 1 && per_tile > 0);
            let blocks = (across - block % across).min(amaxes.len()).min(if whole.is_some() {
                per_tile
            } else {
                usize::MAX
            });
            let len = (blocks * block_cols).min(cols - left);
            if let Some(bytes) = whole {
                let band =
                    Spacing { count: rows.len(), width: from.bytes(len), stride: from.bytes(cols) as isize };
                let band = Rows::new(bytes, from.bytes(rows.start * cols + left), band);
                self.find_amaxes_of_band(backend, band, &mut amaxes[..blocks]);
                rows = 0..0;
            }
            for start in rows.map(|row| row * cols + left) {
                let mut done = 0;
                while done < len {
                    // All that is shown, or else the rest of a block that was cut.
                    let (src, shown) = x.show(start + done..start + len);
                    let count = if done % block_cols == 0 {
                        shown
                    } else {
                        shown.min(block_cols - done % block_cols)
                    };
                    backend.merge_maxima(
                        &src[..from.bytes(count)],
                        from,
                        block_cols,
                        &mut amaxes[done / block_cols..blocks],
                    );
                    done += count;
                }
            }
            (block, amaxes) = (block + blocks, &mut amaxes[blocks..]);
        }
    }

    /// For rows of at most [`COLUMNS`] bytes, which start with a block.
    fn find_amaxes_of_band(self, backend: Backend, band: Rows<'_>, amaxes: &mut [f32]) {
        let (from, cached, maxima) =
            (self.x.storage, &Traffic::cached(), &mut Tile([0; COLUMNS]).0[..band.width]);
        self.magnitudes().columns(backend, band.into(), Sink::Write(Output::new(maxima)), cached);
        if self.grid.block_cols > 1 {
            return backend.merge_maxima(maxima, from, self.grid.block_cols, amaxes);
        }
        let (count, dst) = (amaxes.len(), Output::new(bytemuck::cast_slice_mut(amaxes)));
        let run = Run { src: maxima, from, dst, to: Storage::onnx(DType::F32), count };
        conversion(from.dtype(), DType::F32).apply(backend, run, cached);
    }

    fn searches(self) -> bool {
        self.scheme.scale_rule == ScaleRule::Search
    }

    /// Improves the `stored` scales of the groups from `block` on, a row at a time.
    fn search_scales(
        self,
        backend: Backend,
        x: &mut Window<'_>,
        block: usize,
        amaxes: &[f32],
        stored: &mut [u8],
    ) {
        let (Grid { block_cols: group, across, .. }, from, size) =
            (self.grid, self.x.storage, self.scale_storage().size());
        let (grouping, mut done) =
            (Grouping { scheme: self.scheme, tensor_scale: self.tensor_scale.unwrap_or(1.0), group }, 0);
        while done < amaxes.len() {
            let first = block + done;
            let elements =
                self.grid.elements(&(first..first + (across - first % across).min(amaxes.len() - done)));
            // A window shows at least one group, since those of a search are short.
            let (src, shown) = x.show(elements.clone());
            let count = if shown == elements.len() { shown } else { shown - shown % group };
            let groups = done..done + count.div_ceil(group);
            let stored = &mut stored[groups.start * size..groups.end * size];
            done = groups.end;
            backend.search_scales(&src[..from.bytes(count)], from, grouping, &amaxes[groups], stored);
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

    fn store_scales(self, backend: Backend, amaxes: &[f32], out: Output<'_>) {
        backend.block_scales(amaxes, out, self.scheme, self.tensor_scale.unwrap_or(1.0));
    }

    pub(super) fn stored<'a>(self, scales: &'a TensorView<'a>, first: usize) -> Stored<'a> {
        Stored {
            scales,
            zeros: None,
            first,
            precision: DType::F32,
            tensor_scale: self.tensor_scale.map(TensorScale::Times),
        }
    }

    pub(super) fn scale_storage(self) -> Storage {
        Storage::onnx(self.scheme.scale_dtype)
    }
}
