//! `cast`: the float tensors to another type.

use std::ops::Add;

use anyhow::{Result, bail, ensure};
use indicatif::DecimalBytes;
use narrowcast::DType;
use narrowcast_checkpoint::files::folder::{companions, other_files};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::pieces::{Cutter, Grid};
use narrowcast_checkpoint::files::tensor::{Region, Spec, Tensor};
use narrowcast_checkpoint::layouts::config::set_dtype;
use narrowcast_checkpoint::layouts::finder::is_float8;
use narrowcast_checkpoint::layouts::recognise::recognise;
use narrowcast_checkpoint::layouts::stray_scales::StrayScales;

use super::Verdict;
use super::narrowing::{self, overflows, underflows};
use crate::arguments;
use crate::convert::task::{Keep, Tally, Task};
use crate::convert::{Change, Command, Conversion};
use crate::terminal::{counted, listed, say, warn};
use crate::workers::Workers;

/// What a cast will do to all the files together.
#[derive(Default)]
struct Summary<'a> {
    byte_len: u64,
    cast: usize,
    /// The names of the codes that stay as they are.
    quantized: Vec<&'a str>,
    /// The tensors that are cast from float8.
    float8: Vec<&'a Spec>,
}

pub fn run(&arguments::Cast { to, ref paths }: &arguments::Cast, workers: &Workers) -> Result<Verdict> {
    let (model, mut summary) = (&Model::open(&paths.input)?, Summary::default());
    let files = &other_files(model);
    let further = companions(model, files);
    let main =
        change(model, to, &mut summary).map_err(|error| error.context(paths.input.display().to_string()))?;
    let mut companions = Vec::new();
    for (name, companion) in &further {
        let mut attempt = || match companion {
            Ok(Model { lost, .. }) if !lost.is_empty() => {
                bail!("no shard has `{}`, which the index lists", lost[0].0)
            }
            Ok(companion) => change(companion, to, &mut summary),
            Err(error) => bail!("{error:#}"),
        };
        match attempt() {
            Ok(change) => companions.push(change),
            Err(error) => warn(format_args!("warning: cannot cast {}: {error:#}", name.display())),
        }
    }
    let models = further.iter().filter_map(|(_, companion)| companion.as_ref().ok());
    refuse_scales_in_other_files(&summary.float8, models.chain([model]))?;
    let command =
        Command { text: format!("cast --to {to}"), in_format_1: Some(vec![format!(" cast {to} ")]) };
    let outcome = Conversion { command, main, companions, files }.run(paths, workers)?;

    let sizes = [summary.byte_len, outcome.byte_len].map(DecimalBytes);
    say(format_args!("Cast {} to {to}: {} to {}.", counted(summary.cast, "tensor"), sizes[0], sizes[1]))?;
    if !summary.quantized.is_empty() {
        let (weights, names) =
            (counted(summary.quantized.len(), "quantized weight"), listed(&summary.quantized));
        say(format_args!(
            "Left alone, with their scales: {weights} ({names}). `narrowcast dequantize` turns those into values."
        ))?;
    }
    say(overflows(&outcome, to).unwrap_or("0 values overflowed.".into()))?;
    if let Some((count, names)) = outcome.total(|tally| tally.not_finite) {
        say(format_args!("{} saturated too, in {}.", counted(count, "infinite value"), listed(&names)))?;
    }
    say(underflows(&outcome).unwrap_or("0 values underflowed to zero.".into()))?;
    outcome.say_remarks()?;
    if outcome.has_old_shards {
        warn(
            "warning: an earlier release wrote some shards, and did not count the values that underflowed in them",
        );
    }
    Ok(Verdict::Clean)
}

fn change<'a>(model: &'a Model, to: DType, summary: &mut Summary<'a>) -> Result<Change<'a>> {
    let quantized = recognise(model)?;
    ensure!(
        to.bits() > 8 || quantized.weights.is_empty(),
        "it is quantized ({}), so plain tensors in {to} would pass for codes that have lost their scales",
        listed(&Vec::from_iter(quantized.weights.keys()))
    );
    let is_cast = |spec: &Spec| {
        // A power of two with no sign is a scale, and FP6 and FP4 are codes, whatever their names.
        let holds_values = spec.dtype.is_float() && spec.dtype != DType::F8E8M0 && !spec.dtype.is_sub_byte();
        let may_be_codes = spec.dtype.bits() == 8 && !quantized.weights.is_empty();
        holds_values && !may_be_codes && spec.dtype != to && !quantized.parts.contains(&*spec.name)
    };
    let tensors = || model.tensors.values();
    let tasks = tensors().map(|tensor| cast_or_keep(tensor, is_cast(&tensor.spec).then_some(to))).collect();
    summary.byte_len += model.byte_len();
    summary.cast += tensors().filter(|tensor| is_cast(&tensor.spec)).count();
    let specs = tensors().map(|tensor| &tensor.spec);
    summary.float8.extend(specs.filter(|spec| is_cast(spec) && is_float8(spec.dtype)));
    summary.quantized.extend(quantized.weights.keys());

    let mut config = model.config.clone();
    // No model computes in float8, and transformers runs FP4 only in bf16. There the loader should go on as it did.
    let has_fp4 = quantized.weights.values().flatten().any(|weight| weight.codes.1 == DType::F4E2M1);
    config.iter_mut().filter(|_| to.bits() > 8 && !has_fp4).for_each(|config| set_dtype(config, to));
    Ok(Change { model, tasks, config, is_requantized: false })
}

/// No loader would join the two files, but the codes are still not values.
fn refuse_scales_in_other_files<'a>(float8: &[&Spec], models: impl Iterator<Item = &'a Model>) -> Result<()> {
    for model in models.filter(|_| !float8.is_empty()) {
        let strays = StrayScales::new(model, |_| false);
        for codes in float8.iter().filter(|codes| !model.tensors.contains_key(&codes.name)) {
            if let Some(scale) = strays.beside(codes).next() {
                let file = model.tensors[scale].file.path.display();
                bail!(
                    "cannot cast `{}`: `{scale}` may be its scale, but lies apart from it, in {file}",
                    codes.name
                );
            }
        }
    }
    Ok(())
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
        let spec = &self.tensor.spec;
        let source = self.tensor.open(spec.dtype, Grid::flat(spec.len()))?;
        let tally = workers.each_piece(
            &Cutter::flat(spec.len()),
            |piece, buffers| {
                let (x, bytes) =
                    (source.read(piece, &mut buffers.values)?, outputs[0].room(piece, &mut buffers.spare));
                let tally = narrowing::cast(&workers.context, &x, self.to, bytes, &mut buffers.codes)?;
                outputs[0].write(piece, bytes)?;
                Ok(tally)
            },
            Add::add,
        )?;
        Ok(tally.among(spec.len()))
    }
}
