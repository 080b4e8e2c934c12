//! Quantizing and dequantizing by turns, a stripe at a time, so that the codes never leave the cache.

use core::ops::Range;

use narrowcast_dispatch::Traffic;
use narrowcast_dispatch::verify::Call;
use narrowcast_types::{Output, Storage};

use super::blocks::STRIPE;
use super::lookup::Lookup;
use super::{BlockQuantize, Grid, Scaling, Walker};
use crate::engine::Engine;
use crate::engine::window::Window;
use crate::fill::Job;
use crate::{Result, TensorView, TensorViewMut, allocate};

/// Its one output has the type of the input.
pub struct FakeQuantize<'a>(pub BlockQuantize<'a>);

// SAFETY: the output holds as many elements as the input, and is not bool, which is asserted. The stripes of a grid
// are all of its elements, and `Walker::run` goes on until a stripe is used up.
unsafe impl Job for FakeQuantize<'_> {
    fn call(&self) -> Call {
        Call { operator: "FakeQuantize", input: self.0.x.dtype() }
    }

    fn run(&self, engine: Engine<'_>, outs: &mut [TensorViewMut<'_>]) -> Result<()> {
        let ([out], job @ BlockQuantize { op, x, scheme, grid, .. }) = (outs, self.0) else {
            panic!("it has one output")
        };
        assert!(out.holds(x.storage, x.len()) && !out.is_rust_bool);
        if x.is_empty() {
            return Ok(());
        }
        assert!(grid.start(grid.blocks()) == x.len());
        let (backend, codes_as, scales_as) =
            (engine.backend, Storage::onnx(scheme.element), job.scale_storage());
        // Once its scale is known, one long block can be cut anywhere.
        let (is_one_block, one_scale) = (job.is_one_long_block(engine), &mut [0; 4][..scales_as.size()]);
        if is_one_block {
            job.find_one_scale(engine, one_scale)?;
        }
        let one_scale = TensorView::flat(one_scale, scales_as, 1);
        let (one_scale, cut) =
            (job.stored(&one_scale, 0), if is_one_block { Grid::along(&[x.len()], 0, STRIPE) } else { grid });

        let most_blocks = cut.longest_stripe(STRIPE);
        let (code_len, scale_len) = (
            codes_as.bytes(x.len().min(most_blocks.saturating_mul(cut.block_len()))),
            scales_as.bytes(most_blocks),
        );
        let volume = engine.volume_of(x, out.bytes.len());
        let run = |scratch: &mut [u8], (blocks, mut out): (Range<usize>, Output<'_>)| {
            let (codes, scratch) = scratch.split_at_mut(code_len);
            let (scales, scratch) = scratch.split_at_mut(scale_len);
            let types = [scheme.element, x.dtype()];
            let mut lookup = Lookup::new(backend, types, &grid, &one_scale, cut.elements(&blocks).len());
            op.look_at(backend, x, scratch, |values| {
                Traffic::scope(volume, |traffic| {
                    for stripe in cut.stripes(blocks, STRIPE) {
                        let (elements, cached) = (cut.elements(&stripe), &traffic.with_cached_output());
                        let codes = &mut codes[..codes_as.bytes(elements.len())];
                        let own_scales;
                        let stored = if is_one_block {
                            // A stripe is too short for the usual prefetches to get ahead of the loop.
                            cached.prefetch_next_stripe(x.storage.bytes(elements.len()));
                            let mut walker = Walker::new(backend, op, values, grid, codes_as);
                            walker.run(elements.clone(), &one_scale, None, Output::new(codes), cached);
                            one_scale
                        } else {
                            let (codes, scales) =
                                (Output::new(codes), &mut scales[..scales_as.bytes(stripe.len())]);
                            job.run_blocks(
                                backend,
                                values,
                                stripe.clone(),
                                (codes, codes_as),
                                Output::new(scales),
                                cached,
                            );
                            own_scales = TensorView::flat(scales, scales_as, stripe.len());
                            job.stored(&own_scales, stripe.start)
                        };
                        let codes = &mut Window::of_stretch(codes, codes_as, elements.start);
                        let out = out.take_front(x.storage.bytes(elements.len()));
                        let mut walker = Walker::new(backend, Scaling::Dequantize, codes, grid, x.storage);
                        walker.run(elements, &stored, lookup.as_mut(), out, traffic);
                    }
                });
            });
        };
        let (all, mut out) = (0..cut.blocks(), out.bytes.reborrow());
        let scratch_len =
            code_len.saturating_add(scale_len).saturating_add(Window::scratch_len(x, x.storage));
        let Some(workers) = engine.workers(volume.or_work(x.len(), job.cost() + Scaling::Dequantize.cost()))
        else {
            run(&mut allocate::repeat(0, scratch_len)?, (all, out));
            return Ok(());
        };
        let pieces = cut.stripes(all, x.len() / workers.pieces());
        let pieces = pieces
            .map(|blocks| (blocks.clone(), out.take_front(x.storage.bytes(cut.elements(&blocks).len()))));
        workers.share_with_scratch(scratch_len, pieces, run)
    }
}
