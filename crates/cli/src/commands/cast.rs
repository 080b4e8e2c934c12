//! `cast`: the float tensors to another type.

use std::ops::Add;

use anyhow::{Result, ensure};
use indicatif::DecimalBytes;
use narrowcast::{CastOptions, DType, TensorView, TensorViewMut};

use super::{Verdict, not_finite};
use crate::arguments;
use crate::checkpoint::model::Model;
use crate::checkpoint::pieces::{Cutter, Grid};
use crate::checkpoint::tensor::{Region, Spec, Tensor};
use crate::convert::task::{Keep, Tally, Task};
use crate::convert::{Conversion, Outcome};
use crate::layouts::config::set_dtype;
use crate::layouts::recognise::recognise;
use crate::terminal::{counted, listed, say};
use crate::workers::Workers;

pub fn run(&arguments::Cast { to, ref paths }: &arguments::Cast, workers: &Workers) -> Result<Verdict> {
    let model = &Model::open(&paths.input)?;
    let quantized = recognise(model)?;
    ensure!(
        to.bits() > 8 || quantized.weights.is_empty(),
        "{}: it is quantized, so plain tensors in {to} would pass for codes that have lost their scales",
        paths.input.display()
    );
    let is_cast = |spec: &Spec| {
        // A power of two with no sign is a scale, and FP6 and FP4 are codes, whatever their names.
        let holds_values = spec.dtype.is_float() && spec.dtype != DType::F8E8M0 && !spec.dtype.is_sub_byte();
        let may_be_codes = spec.dtype.bits() == 8 && !quantized.weights.is_empty();
        holds_values && !may_be_codes && spec.dtype != to && !quantized.parts.contains(&*spec.name)
    };
    let tasks = model
        .tensors
        .values()
        .map(|tensor| cast_or_keep(tensor, is_cast(&tensor.spec).then_some(to)))
        .collect();
    let mut config = model.config.clone();
    // No model computes in float8, and transformers runs FP4 only in bf16. There the loader should go on as it did.
    let has_fp4 = quantized.weights.values().flatten().any(|weight| weight.codes.1 == DType::F4E2M1);
    config.iter_mut().filter(|_| to.bits() > 8 && !has_fp4).for_each(|config| set_dtype(config, to));
    let outcome = Conversion { model, command: format!("cast {to}"), tasks, config, is_requantized: false }
        .run(paths, workers)?;

    let count = model.tensors.values().filter(|tensor| is_cast(&tensor.spec)).count();
    let sizes = [model.byte_len(), outcome.byte_len].map(DecimalBytes);
    say(format_args!("Cast {} to {to}: {} to {}.", counted(count, "tensor"), sizes[0], sizes[1]))?;
    if !quantized.weights.is_empty() {
        let weights = counted(quantized.weights.len(), "quantized weight");
        say(format_args!(
            "Left alone, with their scales: {weights}. `narrowcast dequantize` turns those into values."
        ))?;
    }
    say(overflows(&outcome, to).unwrap_or("0 values overflowed.".into()))?;
    if let Some((count, names)) = outcome.total(|tally| tally.not_finite) {
        say(format_args!("{} saturated too, in {}.", counted(count, "infinite value"), listed(&names)))?;
    }
    outcome.say_remarks()?;
    Ok(Verdict::Clean)
}

/// Says how many values overflowed and where, if any did.
pub fn overflows(outcome: &Outcome, to: DType) -> Option<String> {
    let (count, names) = outcome.total(|tally| tally.overflowed)?;
    let fate = if to.bits() > 8 { "became infinite" } else { "saturated" };
    Some(format!("{} overflowed and {fate}, in {}.", counted(count, "value"), listed(&names)))
}

pub fn cast_or_keep(tensor: &Tensor, to: Option<DType>) -> Box<dyn Task + '_> {
    match to {
        Some(to) => Box::new(Cast { tensor, to }),
        None => Box::new(Keep(tensor)),
    }
}

struct Cast<'a> {
    tensor: &'a Tensor,
    to: DType,
}

impl Task for Cast<'_> {
    fn source(&self) -> &Tensor {
        self.tensor
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec { dtype: self.to, ..self.tensor.spec.clone() }]
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let (context, spec) = (&workers.context, &self.tensor.spec);
        let source = self.tensor.open(spec.dtype, Grid::flat(spec.len()))?;
        workers.each_piece(
            &Cutter::flat(spec.len()),
            |piece, buffers| {
                let (x, bytes) =
                    (source.read(piece, &mut buffers.values)?, outputs[0].room(piece, &mut buffers.spare));
                let cast = |bytes: &mut [u8], saturate| {
                    let mut out = TensorViewMut::from_bytes(self.to, bytes, x.shape())?;
                    context.cast_into(&x, CastOptions::new().saturate(saturate), &mut out)
                };
                // Unsaturated, whatever overflows is no longer finite, and so can be counted.
                cast(bytes, false)?;
                let after =
                    not_finite(&context.stats(&TensorView::from_bytes(self.to, bytes, x.shape())?)?);
                let mut tally = Tally::default();
                if after > 0 {
                    let before = context.stats(&x)?;
                    tally.overflowed = after - not_finite(&before);
                    if self.to.bits() == 8 {
                        tally.not_finite = before.pos_inf_count + before.neg_inf_count;
                        cast(bytes, true)?;
                    }
                }
                outputs[0].write(piece, bytes)?;
                Ok(tally)
            },
            Add::add,
        )
    }
}
