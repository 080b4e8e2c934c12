//! `quantize` of a GGUF file, with the choices and the bytes of llama.cpp's `llama-quantize`.

mod choice;
mod exempt;
mod importance;
mod recipes;
mod rules;
mod summary;
mod task;

use anyhow::{Context, Result, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::container::gguf::has_extension;
use narrowcast_checkpoint::values::Values;

use self::choice::{Choice, choose};
use self::importance::Importance;
pub use self::recipes::{CODEBOOK_RECIPES, RECIPES, Recipe};
use self::summary::Summary;
use self::task::Convert;
use super::Verdict;
use crate::arguments::{self, Fault, HOW_TO_CONVERT};
use crate::convert::task::Assignment;
use crate::convert::{Change, Conversion, GgufOutput, Guard};
use crate::workers::Workers;

pub fn run(recipe: &Recipe, arguments: &arguments::Quantize, workers: &Workers) -> Result<Verdict> {
    let (writing, options) = (&arguments.writing, &arguments.gguf);
    let (checkpoint, mut guard) = (&writing.open_input()?, Guard::new(writing));
    let (model, name) = (&checkpoint.models[0], recipe.name);
    let notes =
        model.notes().with_context(|| format!("{name} is a recipe for a GGUF file. {HOW_TO_CONVERT}"))?;
    ensure!(has_extension(&writing.output), "IN is a GGUF file, so OUT must end in .gguf");
    ensure!(
        !arguments.has_options_for_safetensors(),
        "some of those options are for safetensors; --tensor-type chooses among tensors"
    );

    let values = Values::all(model, &writing.input, Some(DType::F32))?;
    let choices = choose(&values, notes, (recipe, options), &mut guard)?;
    let converted = Vec::from_iter(choices.iter().filter(|choice| choice.is_converted()));
    ensure!(!converted.is_empty(), "no tensor would change, so a copy of IN would do");
    // ggml counts its float8 among the plain types.
    let is_quantized = |choice: &&&Choice<'_>| choice.values.stored().format().unit().0 > 1;
    if let Some(Choice { values, .. }) =
        converted.iter().find(is_quantized).filter(|_| recipe.format.blocks().is_some())
    {
        let (tensor, format) = (&values.spec().name, values.stored().format().name());
        let cause = format!(
            "`{tensor}` is {format} already, and the two errors would add up; start from a file of 16 bits"
        );
        guard.refuse(Fault::Precision, cause)?;
    }
    let importance =
        options.imatrix.as_deref().map(|path| Importance::open(path, &choices, &mut guard)).transpose()?;
    importance::check_needs(recipe, &choices, importance.as_ref())?;

    let mut gguf = GgufOutput::new(
        notes,
        recipe.file_type,
        &writing.output,
        options.keep_split.then_some(model.shards.len()),
    );
    importance.iter().for_each(|importance| importance.describe(&mut gguf));
    let assignments =
        choices.iter().map(|choice @ &Choice { values, format, reason }| match choice.is_converted() {
            true => Ok(Assignment::new(Convert::new(values, format, importance.as_ref())?, reason)),
            false => Ok(Assignment::keep(values.stored(), reason)),
        });
    let change = Change {
        model,
        assignments: assignments.collect::<Result<_>>()?,
        config: None,
        is_requantized: true,
    };
    let stamp = importance.as_ref().map(Importance::stamp);
    let command = format!("quantize --scheme {name} {options:?} {stamp:?}");
    Conversion {
        writing,
        checkpoint,
        command,
        models: vec![change],
        companions: Vec::new(),
        files: &[],
        gguf: Some(gguf),
    }
    .run(workers, guard, &Summary::new(name, &choices))?;
    Ok(Verdict::Clean)
}
