//! `dequantize`: from any known layout to a plain model.

mod task;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::files::format::Format;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::files::training::is_state_tensor;
use narrowcast_checkpoint::layouts::{config, llama4};
use narrowcast_checkpoint::values::{Values, main_type};

pub use self::task::Dequantize;
use super::Verdict;
use super::cast::{Cast, Trial};
use super::narrowing::{self, damaged_input, underflows};
use super::quantize_gguf::RECIPES;
use crate::arguments::{self, Fault};
use crate::convert::task::Assignment;
use crate::convert::{Change, Conversion, GgufOutput, Guard, Outcome, Reason, Reporter};
use crate::terminal::{counted, listed};
use crate::workers::Workers;

pub fn run(arguments: &arguments::Dequantize, workers: &Workers) -> Result<Verdict> {
    let &arguments::Dequantize { to, ref writing } = arguments;
    let (checkpoint, mut guard) = (&writing.open_input()?, Guard::new(writing));
    let values = checkpoint.models.iter().map(|model| Values::all(model, &writing.input, to));
    let values = values.collect::<Result<Vec<_>>>()?;
    let weights = values.iter().flatten().filter(|values| values.is_quantized());
    let summary = Summary {
        count: weights.clone().count(),
        types: weights.map(|values| values.spec().dtype.name()).collect(),
    };
    ensure!(
        summary.count > 0,
        "{}: it has no quantized weights; `narrowcast cast` changes the type of plain ones",
        writing.input.display()
    );
    let models = checkpoint
        .models
        .iter()
        .zip(&values)
        .map(|(model, all)| change(model, all, arguments, workers, &mut guard));
    let command = format!("dequantize{}", to.map(|to| format!(" --to {to}")).unwrap_or_default());
    let (models, files) = (models.collect::<Result<_>>()?, &checkpoint.other_files());
    let gguf = checkpoint.models[0].notes().map(|notes| {
        let plain = Format::Plain(to.unwrap_or(DType::F32));
        let recipe =
            RECIPES.iter().find(|recipe| recipe.format == plain).expect("each plain type has a recipe");
        GgufOutput::new(notes, recipe.file_type, &writing.output, None)
    });
    Conversion { writing, checkpoint, command, models, companions: Vec::new(), files, gguf }
        .run(workers, guard, &summary)?;
    Ok(Verdict::Clean)
}

fn change<'a>(
    model: &'a Model,
    all: &'a [Values<'a>],
    arguments: &arguments::Dequantize,
    workers: &Workers,
    guard: &mut Guard<'_>,
) -> Result<Change<'a>> {
    let Some(to) = all.iter().find(|values| values.is_quantized()).map(|values| values.spec().dtype) else {
        return Ok(Change::none(model, |_| Reason::NothingQuantized));
    };
    let (mut assignments, mut experts, mut plain) = (Vec::new(), Vec::new(), Vec::new());
    // What a model keeps in a type of its own, such as a router's f32 bias, stays so. Unless a type is asked for, all does.
    let plain_specs = all.iter().filter(|values| !values.is_quantized()).map(Values::spec);
    // llama.cpp needs the plain tensors of a GGUF file as they are.
    let main_type = arguments.to.and(main_type(model, plain_specs)).filter(|_| model.notes().is_none());
    for values in all {
        let Spec { ref name, dtype, .. } = *values.spec();
        match (llama4::is_llama4(model).then(|| llama4::slot(name)).flatten(), values) {
            (Some(slot), _) => experts.push((slot, values)),
            (None, Values::Quantized(..)) => {
                assignments.push(Assignment::new(Dequantize::weight(values), Reason::Quantized))
            }
            (None, &Values::Plain(tensor)) => plain.push((
                tensor,
                match () {
                    () if !dtype.is_float() => Reason::NotFloat,
                    () if dtype == to => Reason::SameType,
                    () if is_state_tensor(name) => Reason::TrainingState,
                    () if Some(dtype) != main_type => Reason::OtherType,
                    () => Reason::MainType,
                },
            )),
        }
    }
    let trial = Trial { workers, to, options: &arguments.writing.common };
    trial.spare(model, &mut plain, Reason::MainType, guard)?;

    let mut config = model.config.clone();
    if let Some(config) = &mut config {
        config::remove_quantization(config);
        if arguments.to.is_none() || trial.may_load_in(model, &plain, guard)? {
            config::set_dtype(config, to);
        }
    }
    assignments.extend(plain.into_iter().map(|(tensor, reason)| match reason {
        Reason::MainType => Assignment::new(Cast { tensor, to }, reason),
        _ => Assignment::keep(tensor, reason),
    }));
    assignments.extend(
        Dequantize::stacks(experts, to)?.into_iter().map(|stack| Assignment::new(stack, Reason::Restacked)),
    );
    if model.notes().is_some() {
        assignments
            .sort_by_key(|assignment| (assignment.task.source().shard, assignment.task.source().offset));
    }
    Ok(Change { model, assignments, config, is_requantized: true })
}

struct Summary {
    count: usize,
    /// Each component of a pipeline may have its own.
    types: BTreeSet<&'static str>,
}

impl Reporter for Summary {
    fn faults(&self, outcome: &Outcome) -> Vec<(Fault, String)> {
        // Only f16 is narrow enough to lose values, unless a plain tensor is f64.
        let narrowest = [DType::F16, DType::BF16].into_iter().find(|dtype| self.types.contains(dtype.name()));
        narrowing::faults(outcome, narrowest.unwrap_or(DType::F32))
    }

    fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        damaged_input(outcome).into_iter().collect()
    }

    fn summary(&self, outcome: &Outcome, is_dry_run: bool) -> Vec<String> {
        let verb = if is_dry_run { "Would dequantize" } else { "Dequantized" };
        let (weights, types) = (counted(self.count, "weight"), listed(&Vec::from_iter(&self.types)));
        [format!("{verb} {weights} to {types}: {}.", outcome.sizes())]
            .into_iter()
            .chain(underflows(outcome))
            .collect()
    }
}
