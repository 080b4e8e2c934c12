//! Quantizes one weight, and measures the error of doing so.

use std::collections::HashMap;
use std::ops::Add;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use narrowcast::{
    BlockShape, CastOptions, Context, DType, QuantizeLinearOptions, QuantizeOptions, QuantizedView, Scheme,
    TensorView, TensorViewMut, block_scale, tensor_scale,
};
use narrowcast_checkpoint::files::pieces::{Piece, Stack};
use narrowcast_checkpoint::files::tensor::{Region, Spec, Tensor};
use narrowcast_checkpoint::layouts::config::WHOLE;
use narrowcast_checkpoint::layouts::linear::fusion;
use narrowcast_checkpoint::layouts::weight::flip_int4_offset;
use narrowcast_checkpoint::values::Values;

use super::Format;
use super::choice::Decision;
use super::rows::Rows;
use crate::arguments::SchemeName;
use crate::commands::errors::{NOT_FINITE, measure};
use crate::commands::not_finite;
use crate::convert::task::{Assignment, Tally, Task};
use crate::workers::{Buffers, Workers};

pub fn assignments<'a>(weights: &[Decision<'a>], format: &'a Format) -> Vec<Assignment<'a>> {
    let key = |weight: &'a Values<'a>| fusion(weight.spec().layer_and_leaf().0);
    let mut families: HashMap<_, Family<'a>> = HashMap::new();
    for &(weight, _) in weights.iter().filter(|_| format.name == SchemeName::Nvfp4) {
        families.entry(key(weight)).or_default().members.push(weight);
    }
    let shared = families.into_iter().filter(|(_, family)| family.members.len() > 1);
    let families: HashMap<_, _> = shared.map(|(key, family)| (key, Arc::new(family))).collect();
    let assignment = |&(weight, reason): &Decision<'a>| {
        Assignment::new(Quantize { weight, format, family: families.get(&key(weight)).cloned() }, reason)
    };
    weights.iter().map(assignment).collect()
}

/// Weights that servers fuse, and that therefore share NVFP4's scale for the tensor.
#[derive(Default)]
struct Family<'a> {
    members: Vec<&'a Values<'a>>,
    amax: OnceLock<f32>,
}

impl Family<'_> {
    /// Two threads may both work it out. Waiting instead could deadlock, since one that shares work also steals it.
    fn amax(&self, workers: &Workers) -> Result<f32> {
        if let Some(&amax) = self.amax.get() {
            return Ok(amax);
        }
        let mut largest = 0f32;
        for member in &self.members {
            largest = largest.max(largest_magnitude(workers, member)?);
        }
        Ok(*self.amax.get_or_init(|| largest))
    }
}

fn largest_magnitude(workers: &Workers, weight: &Values<'_>) -> Result<f32> {
    Rows::new(workers, weight, 0..weight.spec().shape[0])?.largest_magnitude()
}

struct Quantize<'a> {
    weight: &'a Values<'a>,
    format: &'a Format,
    /// A weight that is fused with no other has none, which saves memory in a model of very many.
    family: Option<Arc<Family<'a>>>,
}

impl Task for Quantize<'_> {
    fn action(&self) -> &'static str {
        "quantize"
    }

    fn source(&self) -> &Tensor {
        self.weight.stored()
    }

    fn outputs(&self) -> Vec<Spec> {
        self.format.parts(self.weight.spec())
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let Spec { dtype, ref shape, .. } = *self.weight.spec();
        let (scheme, grid, block) = (self.format.scheme(dtype), Stack::of(shape), self.format.block());
        let regions = [
            outputs[0].seen_as(scheme.element, grid),
            outputs[1].seen_as(scheme.scale_dtype, grid.in_blocks(block)),
        ];
        let mut options = QuantizeOptions::new();
        if self.format.name == SchemeName::Int4Group {
            outputs[2].write_all(&shape.iter().map(|&len| len as i64).collect::<Vec<_>>())?;
        }
        if self.format.name == SchemeName::Nvfp4 {
            let amax = match &self.family {
                Some(family) => family.amax(workers)?,
                None => largest_magnitude(workers, self.weight)?,
            };
            options.tensor_amax = Some(amax);
            outputs[2].write_all(&[tensor_scale(amax, scheme)?.recip()])?;
        }
        // A scale for the tensor, or for a very long row, serves more values than a piece can hold.
        if block[1] == WHOLE && (block[0] == WHOLE || grid.cols > workers.room()) {
            let height = block[0].min(grid.rows);
            let mut tallies = (0..grid.rows / height).map(|index| {
                let rows = Rows::new(workers, self.weight, index * height..(index + 1) * height)?;
                large_block(&rows, scheme, &regions, &Piece { rows: index..index + 1, ..Piece::flat(1) })
            });
            return tallies.try_fold(Tally::default(), |sum, tally| Ok(sum + tally?));
        }
        let (context, reader) = (&workers.context, self.weight.open()?);
        let work = |piece: &Piece, Buffers { values, codes, scales, spare }: &mut Buffers| {
            let x = reader.read(context, piece, values, [codes, scales])?;
            whole_blocks(
                context,
                (&x, scheme, options),
                &regions,
                (piece, &piece.in_blocks(block)),
                [codes, scales, spare],
            )
        };
        workers.each_piece(&self.weight.cut(grid, block, workers.room()), work, Add::add)
    }
}

/// Quantizes a piece that holds all of its `blocks`.
fn whole_blocks(
    context: &Context,
    (x, scheme, options): (&TensorView<'_>, Scheme, QuantizeOptions),
    [codes, scales]: &[Region<'_>; 2],
    (piece, blocks): (&Piece, &Piece),
    [for_codes, for_scales, spare]: [&mut Vec<u8>; 3],
) -> Result<Tally> {
    let (code_bytes, scale_bytes) = (codes.room(piece, for_codes), scales.room(blocks, for_scales));
    let tensor_scale = context.quantize_into(
        x,
        scheme,
        options,
        &mut TensorViewMut::from_bytes(codes.dtype, code_bytes, x.shape())?,
        &mut TensorViewMut::from_bytes(scales.dtype, scale_bytes, &blocks.shape())?,
    )?;
    let scale_view = TensorView::from_bytes(scales.dtype, scale_bytes, &blocks.shape())?;
    ensure!(not_finite(&context.stats(&scale_view)?) == 0, NOT_FINITE);
    let quantized =
        QuantizedView::new(scheme, TensorView::from_bytes(codes.dtype, code_bytes, x.shape())?, scale_view);
    let tally = measure(context, (x, x.dtype()), &quantized.with_tensor_scale(tensor_scale), spare)?;
    if codes.dtype == DType::I4 {
        flip_int4_offset(code_bytes);
    }
    codes.write(piece, code_bytes)?;
    scales.write(blocks, scale_bytes)?;
    Ok(tally)
}

/// Quantizes `rows` in two passes, under one scale, whose place among the scales is `block`.
fn large_block(
    rows: &Rows<'_>,
    scheme: Scheme,
    [codes, scales]: &[Region<'_>; 2],
    block: &Piece,
) -> Result<Tally> {
    let (context, scheme) = (&rows.workers.context, scheme.block(BlockShape::Tensor));
    let wide = [block_scale(rows.largest_magnitude()?, scheme, None)?];
    let stored = context.cast(&TensorView::new(&wide, &[])?, scheme.scale_dtype, CastOptions::new())?;
    scales.write(block, stored.as_bytes())?;
    let options = QuantizeLinearOptions::new().precision(Some(DType::F32)).output_dtype(Some(codes.dtype));
    let work = |piece: &Piece, x: &TensorView<'_>, [for_codes, spare]: [&mut Vec<u8>; 2]| {
        ensure!(not_finite(&context.stats(x)?) == 0, NOT_FINITE);
        let bytes = codes.room(piece, for_codes);
        let mut out = TensorViewMut::from_bytes(codes.dtype, bytes, x.shape())?;
        context.quantize_linear_into(x, &stored.view(), None, options, &mut out)?;
        codes.write(piece, bytes)?;
        let quantized =
            QuantizedView::new(scheme, TensorView::from_bytes(codes.dtype, bytes, x.shape())?, stored.view());
        measure(context, (x, x.dtype()), &quantized, spare)
    };
    rows.each_piece(work, Add::add)
}
