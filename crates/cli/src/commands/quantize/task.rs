//! Quantizes one weight, and measures the error of doing so.

use std::collections::HashMap;
use std::ops::Add;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use narrowcast::{
    CastOptions, Context, DType, QuantizeLinearOptions, QuantizeOptions, QuantizedView, Scheme, TensorView,
    TensorViewMut, block_scale, tensor_scale,
};
use narrowcast_checkpoint::files::pieces::{Grid, Piece};
use narrowcast_checkpoint::files::tensor::{Region, Spec, Tensor};
use narrowcast_checkpoint::layouts::linear::fusion;
use narrowcast_checkpoint::layouts::weight::flip_int4_offset;

use super::Format;
use super::error::measure;
use crate::arguments::SchemeName;
use crate::commands::{amax, not_finite};
use crate::convert::task::{Tally, Task};
use crate::workers::{Buffers, Workers};

const NOT_FINITE: &str = "it holds NaN or Inf, which quantizing would hide; `narrowcast scan` shows where";

pub fn tasks<'a>(weights: &[&'a Tensor], format: Format) -> Vec<Box<dyn Task + 'a>> {
    let mut families: HashMap<_, Family<'a>> = HashMap::new();
    for &weight in weights.iter().filter(|_| format.name == SchemeName::Nvfp4) {
        families.entry(fusion(weight.spec.layer_and_leaf().0)).or_default().members.push(weight);
    }
    let families: HashMap<_, _> = families.into_iter().map(|(key, family)| (key, Arc::new(family))).collect();
    let task = |&weight: &&'a Tensor| -> Box<dyn Task + 'a> {
        Box::new(Quantize {
            weight,
            format,
            family: families.get(&fusion(weight.spec.layer_and_leaf().0)).cloned(),
        })
    };
    weights.iter().map(task).collect()
}

/// Weights that servers fuse, and that therefore share NVFP4's scale for the tensor.
#[derive(Default)]
struct Family<'a> {
    members: Vec<&'a Tensor>,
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
            largest = largest.max(largest_magnitude(workers, &member.open_elements()?)?);
        }
        Ok(*self.amax.get_or_init(|| largest))
    }
}

/// Of the finite values in a region that has no blocks.
fn largest_magnitude(workers: &Workers, values: &Region<'_>) -> Result<f32> {
    workers.each_piece(
        &values.cut(workers.room()),
        |piece, buffers| Ok(amax(&workers.context.stats(&values.read(piece, &mut buffers.values)?)?) as f32),
        f32::max,
    )
}

struct Quantize<'a> {
    weight: &'a Tensor,
    format: Format,
    family: Option<Arc<Family<'a>>>,
}

impl Task for Quantize<'_> {
    fn source(&self) -> &Tensor {
        self.weight
    }

    fn outputs(&self) -> Vec<Spec> {
        self.format.parts(&self.weight.spec)
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let Spec { dtype, ref shape, .. } = self.weight.spec;
        let (scheme, grid, block) = (self.format.scheme(dtype), Grid::of(shape), self.format.block());
        let regions = [
            self.weight.open(dtype, grid)?,
            outputs[0].seen_as(scheme.element, grid),
            outputs[1].seen_as(scheme.scale_dtype, grid.in_blocks(block)),
        ];
        let mut options = QuantizeOptions::new();
        if self.format.name == SchemeName::Int4Group {
            outputs[2].write_all(&shape.iter().map(|&len| len as i64).collect::<Vec<_>>())?;
        }
        if let Some(family) = &self.family {
            let amax = family.amax(workers)?;
            options.tensor_amax = Some(amax);
            outputs[2].write_all(&[tensor_scale(amax, scheme)?.recip()])?;
        }
        if self.format.name == SchemeName::Fp8Tensor {
            let values = self.weight.open_elements()?;
            let codes = outputs[0].seen_as(scheme.element, values.grid);
            return large_block(workers, scheme, [values, codes, outputs[1].clone()]);
        }
        if self.format.name == SchemeName::Fp8Row && grid.cols > workers.room() {
            let row =
                |index| large_block(workers, scheme, regions.each_ref().map(|region| region.row(index)));
            return (0..grid.rows).map(row).try_fold(Tally::default(), |sum, tally| Ok(sum + tally?));
        }
        workers.each_piece(
            &regions[0].cut_in_blocks(block, workers.room()),
            |piece, buffers| {
                whole_blocks(
                    &workers.context,
                    (scheme, options),
                    &regions,
                    (piece, &piece.in_blocks(block)),
                    buffers,
                )
            },
            Add::add,
        )
    }
}

/// Quantizes a piece that holds all of its `blocks`.
fn whole_blocks(
    context: &Context,
    (scheme, options): (Scheme, QuantizeOptions),
    [values, codes, scales]: &[Region<'_>; 3],
    (piece, blocks): (&Piece, &Piece),
    buffers: &mut Buffers,
) -> Result<Tally> {
    let x = values.read(piece, &mut buffers.values)?;
    let (code_bytes, scale_bytes) =
        (codes.room(piece, &mut buffers.codes), scales.room(blocks, &mut buffers.scales));
    let tensor_scale = context.quantize_into(
        &x,
        scheme,
        options,
        &mut TensorViewMut::from_bytes(codes.dtype, code_bytes, x.shape())?,
        &mut TensorViewMut::from_bytes(scales.dtype, scale_bytes, &blocks.shape())?,
    )?;
    let scale_view = TensorView::from_bytes(scales.dtype, scale_bytes, &blocks.shape())?;
    ensure!(not_finite(&context.stats(&scale_view)?) == 0, NOT_FINITE);
    let quantized =
        QuantizedView::new(scheme, TensorView::from_bytes(codes.dtype, code_bytes, x.shape())?, scale_view);
    let tally = measure(context, &x, &quantized.with_tensor_scale(tensor_scale), &mut buffers.spare)?;
    if codes.dtype == DType::I4 {
        flip_int4_offset(code_bytes);
    }
    codes.write(piece, code_bytes)?;
    scales.write(blocks, scale_bytes)?;
    Ok(tally)
}

/// Quantizes a block of FP8 that no piece can hold, in two passes.
fn large_block(workers: &Workers, scheme: Scheme, [values, codes, scale]: [Region<'_>; 3]) -> Result<Tally> {
    let (context, scheme) = (&workers.context, Scheme::FP8_TENSOR.scale_dtype(scheme.scale_dtype));
    let wide = [block_scale(largest_magnitude(workers, &values)?, scheme, None)?];
    let stored = context.cast(&TensorView::new(&wide, &[])?, scheme.scale_dtype, CastOptions::new())?;
    scale.write_all(stored.as_bytes())?;
    let options = QuantizeLinearOptions::new().precision(Some(DType::F32)).output_dtype(Some(codes.dtype));
    workers.each_piece(
        &values.cut(workers.room()),
        |piece, buffers| {
            let (x, bytes) =
                (values.read(piece, &mut buffers.values)?, codes.room(piece, &mut buffers.codes));
            ensure!(not_finite(&context.stats(&x)?) == 0, NOT_FINITE);
            let mut out = TensorViewMut::from_bytes(codes.dtype, bytes, x.shape())?;
            context.quantize_linear_into(&x, &stored.view(), None, options, &mut out)?;
            codes.write(piece, bytes)?;
            let quantized = QuantizedView::new(
                scheme,
                TensorView::from_bytes(codes.dtype, bytes, x.shape())?,
                stored.view(),
            );
            measure(context, &x, &quantized, &mut buffers.spare)
        },
        Add::add,
    )
}
