//! `dequantize`: from any known layout to a plain model.

use std::ops::Add;

use anyhow::{Result, bail, ensure};
use indicatif::DecimalBytes;
use narrowcast::{CastOptions, DType, TensorViewMut};

use super::cast::{cast_or_keep, overflows};
use super::{Verdict, not_finite};
use crate::arguments;
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{Region, Spec, Tensor};
use crate::convert::Conversion;
use crate::convert::task::{Tally, Task};
use crate::layouts::config;
use crate::layouts::finder::Flaw;
use crate::layouts::recognise::recognise;
use crate::layouts::weight::{TensorScale, Weight};
use crate::terminal::{counted, listed, say, warn};
use crate::workers::Workers;

pub fn run(
    &arguments::Dequantize { to, ref paths }: &arguments::Dequantize,
    workers: &Workers,
) -> Result<Verdict> {
    let (model, input) = (&Model::open(&paths.input)?, paths.input.display());
    let quantized = recognise(model)?;
    if let Some(layout) = &quantized.declared.unknown {
        bail!("{input}: the model uses {layout}, a layout that narrowcast cannot dequantize");
    }
    let mut tasks: Vec<Box<dyn Task>> = Vec::new();
    for (name, weight) in &quantized.weights {
        let path = model.tensors[*name].path.display();
        match weight {
            // Dividing by it would give plain zeros, in which nothing shows.
            Ok(Weight { tensor_scale: TensorScale::Over(divisor), .. }) if divisor.is_infinite() => {
                bail!("{path}: cannot dequantize `{name}`: its global scale is infinite")
            }
            Ok(weight) => tasks.push(Box::new(Dequantize { weight, to })),
            Err(Flaw::Unknown(layout)) => {
                bail!("{path}: `{name}` uses {layout}, a layout that narrowcast cannot dequantize")
            }
            Err(Flaw::MissingScale(cause) | Flaw::Misshapen(cause)) => {
                let hint = if model.nearby_config.is_some() { "; give the model's whole folder" } else { "" };
                bail!("{path}: cannot dequantize `{name}`: {cause}{hint}")
            }
        }
    }
    let count = tasks.len();
    ensure!(
        count > 0,
        "{input}: it has no quantized weights; `narrowcast cast` changes the type of plain ones"
    );
    let plain = model.tensors.values().filter(|tensor| !quantized.parts.contains(&*tensor.spec.name));
    // What a model keeps in a type of its own, such as a router's f32 bias, stays so.
    let own_type = usual_type(model, plain.clone()).filter(|&dtype| dtype != to);
    tasks.extend(
        plain.map(|tensor| cast_or_keep(tensor, (Some(tensor.spec.dtype) == own_type).then_some(to))),
    );

    let mut config = model.config.clone();
    if let Some(config) = &mut config {
        config::remove_quantization(config);
        config::set_dtype(config, to);
    }
    let outcome =
        Conversion { model, command: format!("dequantize {to}"), tasks, config, is_requantized: true }
            .run(paths, workers)?;

    let sizes = [model.byte_len(), outcome.byte_len].map(DecimalBytes);
    say(format_args!("Dequantized {} to {to}: {} to {}.", counted(count, "weight"), sizes[0], sizes[1]))?;
    outcome.say_remarks()?;
    if let Some((count, names)) = outcome.total(|tally| tally.not_finite) {
        let (values, names) = (counted(count, "value"), listed(&names));
        warn(format_args!(
            "warning: {values} came out NaN or infinite, from {names}; `narrowcast scan` of the input says why"
        ));
    }
    overflows(&outcome, to).into_iter().for_each(|line| warn(format_args!("warning: {line}")));
    Ok(Verdict::Clean)
}

/// The config's type if a plain tensor has it, and otherwise that of the largest.
fn usual_type<'a>(model: &Model, plain: impl Iterator<Item = &'a Tensor>) -> Option<DType> {
    let stated = config::dtype(model);
    let floats =
        plain.map(|tensor| &tensor.spec).filter(|spec| spec.dtype.is_float() && spec.dtype.bits() > 8);
    floats.max_by_key(|spec| (Some(spec.dtype) == stated, spec.len())).map(|spec| spec.dtype)
}

#[derive(Clone, Copy)]
struct Dequantize<'a> {
    weight: &'a Weight<'a>,
    to: DType,
}

impl Task for Dequantize<'_> {
    fn source(&self) -> &Tensor {
        self.weight.codes.0
    }

    fn outputs(&self) -> Vec<Spec> {
        let (mut shape, rank) = (self.weight.shape.clone(), self.weight.shape.len());
        if self.weight.is_transposed {
            shape.swap(rank - 2, rank - 1);
        }
        vec![Spec { name: self.weight.name.clone(), dtype: self.to, shape }]
    }

    fn run(&self, workers: &Workers, outputs: &[Region<'_>]) -> Result<Tally> {
        let (Self { weight, to }, context) = (*self, &workers.context);
        let output = outputs[0]
            .seen_as(to, if weight.is_transposed { weight.grid().transposed() } else { weight.grid() });
        weight.each_piece(
            workers,
            to,
            |piece, values, spare| {
                if weight.is_transposed {
                    let (piece, bytes) = (piece.transposed(), output.room(piece, spare));
                    let mut turned = TensorViewMut::from_bytes(to, bytes, &piece.shape())?;
                    context.cast_into(&values.transpose(&[1, 0])?, CastOptions::new(), &mut turned)?;
                    output.write(&piece, bytes)?;
                } else {
                    output.write(piece, values.as_bytes()?)?;
                }
                Ok(Tally { not_finite: not_finite(&context.stats(values)?), ..Tally::default() })
            },
            Add::add,
        )
    }
}
