//! `quantize`: the weights of Linear layers, into a compressed-tensors model.

mod choice;
mod eligibility;
mod format;
mod included;
mod input;
mod rows;
mod servers;
mod summary;
mod targets;
mod task;
mod transformers;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::files::json::Object;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::layouts::config::{QUANTIZATION, dtype, remove_quantization, set_dtype};
use narrowcast_checkpoint::layouts::llama4;
use narrowcast_checkpoint::values::Values;

use self::choice::Choice;
use self::format::Format;
use self::summary::Summary;
use self::targets::Targets;
use super::dequantize::Dequantize;
use super::{Verdict, patterns};
use crate::arguments::{self, HOW_TO_CONVERT, SchemeName};
use crate::convert::task::Assignment;
use crate::convert::{Change, Conversion, Guard, Reason};
use crate::workers::Workers;

pub fn run(scheme: SchemeName, arguments: &arguments::Quantize, workers: &Workers) -> Result<Verdict> {
    let writing = &arguments.writing;
    let (checkpoint, mut guard) = (&writing.open_input()?, Guard::new(writing));
    ensure!(
        checkpoint.models[0].notes().is_none(),
        "a GGUF file takes one of llama.cpp's recipes, such as --scheme Q4_K_M"
    );
    ensure!(!arguments.gguf.are_given(), "those options are for a GGUF file. {HOW_TO_CONVERT}");
    checkpoint.models.iter().try_for_each(|model| input::check(model, &mut guard))?;
    let unstacked = Vec::from_iter(checkpoint.models.iter().map(llama4::unstacked));
    let values =
        unstacked.iter().map(|model| Values::all(model, &writing.input, None)).collect::<Result<Vec<_>>>()?;
    let named = unstacked
        .iter()
        .zip(&values)
        .map(|(model, all)| (&**model, all.iter().map(|values| &values.spec().name)));
    patterns::check_ignore(&arguments.ignore, named, &mut guard)?;

    let mut choices =
        Vec::from_iter(unstacked.iter().zip(&values).map(|(model, all)| Choice::new(model, all, arguments)));
    let format =
        Format::new(scheme, arguments, &Vec::from_iter(choices.iter().flat_map(Choice::quantized_specs)))?;
    choices.iter_mut().try_for_each(|choice| choice.fit(format, arguments, &mut guard))?;
    arguments
        .include
        .iter()
        .try_for_each(|pattern| included::check_pattern(pattern, &choices, &mut guard))?;
    check_some_are_quantized(&choices)?;

    let mut models = Vec::new();
    for (choice, model) in choices.iter().zip(&checkpoint.models) {
        if choice.quantized.is_empty() {
            models.push(copy(choice, model));
        } else {
            models.push(change(choice, &format, arguments, &mut guard));
        }
    }
    let summary = Summary::new(&choices, format);
    let (command, files) = (command(arguments, format), &checkpoint.other_files());
    drop(choices);
    Conversion { writing, checkpoint, command, models, companions: Vec::new(), files, gguf: None }
        .run(workers, guard, &summary)?;
    Ok(Verdict::Clean)
}

fn check_some_are_quantized(choices: &[Choice<'_>]) -> Result<()> {
    if choices.iter().any(|choice| !choice.quantized.is_empty()) {
        return Ok(());
    }
    let mut counts: BTreeMap<_, (usize, _)> = BTreeMap::new();
    for choice in choices {
        for (values, reason) in choice.left_matrices() {
            let example = || (0, choice.model.full_name(&values.spec().name));
            counts.entry(reason.to_string()).or_insert_with(example).0 += 1;
        }
    }
    ensure!(!counts.is_empty(), "no weight could be quantized, as the model has no matrix of floats");
    let reasons =
        counts.iter().map(|(reason, (count, example))| format!("{count} like `{example}` ({reason})"));
    bail!(
        "no weight could be quantized. These would stay as they are: {}",
        Vec::from_iter(reasons).join(", ")
    )
}

/// For a model in which nothing is quantized. It stays as it is stored, and so do Llama 4's stacks.
fn copy<'a>(choice: &Choice<'a>, stored: &'a Model) -> Change<'a> {
    let mut reasons = HashMap::new();
    for &(values, reason) in &choice.left {
        let name = &values.stored().spec.name;
        let stack = llama4::slot(name).filter(|_| !stored.tensors.contains_key(name));
        reasons.insert(stack.map_or_else(|| name.clone(), |slot| slot.stack), reason);
    }
    Change::none(stored, |tensor| reasons.get(&tensor.spec.name).copied().unwrap_or(Reason::Scale))
}

fn change<'a>(
    choice: &Choice<'a>,
    format: &'a Format,
    arguments: &arguments::Quantize,
    guard: &mut Guard<'_>,
) -> Change<'a> {
    let (mut assignments, mut left) = (task::assignments(&choice.quantized, format), choice.left.clone());
    left.sort_by_key(|(values, _)| &values.spec().name);
    assignments.extend(left.into_iter().map(|(values, reason)| match values {
        Values::Plain(tensor) => Assignment::keep(tensor, reason),
        Values::Quantized(..) => Assignment::new(Dequantize::weight(values), reason),
    }));
    Change {
        model: choice.model,
        assignments,
        config: Some(config(choice, *format, arguments, guard)),
        is_requantized: true,
    }
}

fn config(
    choice: &Choice<'_>,
    format: Format,
    arguments: &arguments::Quantize,
    guard: &mut Guard<'_>,
) -> Object {
    let (model, mut all) = (choice.model, choice.quantized.iter().chain(&choice.left));
    let mut config = model.config.clone().unwrap_or_default();
    remove_quantization(&mut config);
    let read_as = all.find(|(values, _)| values.is_quantized()).map(|(values, _)| values.spec().dtype);
    read_as.into_iter().for_each(|dtype| set_dtype(&mut config, dtype));
    config.insert(QUANTIZATION.into(), format.config(&Targets::new(choice)));
    if format.needs_bf16(model) && !arguments.transformers_only {
        if dtype(model) != Some(DType::BF16) {
            guard.warn(format_args!(
                "the config will say bfloat16, the only type in which SGLang runs {format}; see --transformers-only"
            ));
            config.entry("dtype").or_insert("".into());
        }
        set_dtype(&mut config, DType::BF16);
    }
    config
}

/// With the options on which the shards depend.
fn command(arguments: &arguments::Quantize, format: Format) -> String {
    let mut text = format!("quantize --scheme {format}{}", patterns::spelled("--ignore", &arguments.ignore));
    text.push_str(&patterns::spelled("--include", &arguments.include));
    text.extend(arguments.servers_only.then_some(" --servers-only"));
    text.extend(arguments.transformers_only.then_some(" --transformers-only"));
    text.extend(format.searches().then_some(" --scale-rule search"));
    text
}
