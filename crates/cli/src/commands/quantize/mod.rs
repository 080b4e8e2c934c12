//! `quantize`: the weights of Linear layers, into a compressed-tensors model.

mod choice;
mod error;
mod format;
mod task;

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use narrowcast::DType;

use self::choice::Choice;
use self::format::Format;
use super::Verdict;
use crate::arguments;
use crate::checkpoint::model::Model;
use crate::convert::task::{Keep, Tally, Task};
use crate::convert::{Conversion, Outcome};
use crate::layouts::config::{QUANTIZATION, dtype, model_type, set_dtype};
use crate::layouts::recognise::recognise;
use crate::terminal::{counted, listed, say, warn};
use crate::workers::Workers;

/// How many of the layers with the largest errors are named.
const WORST: usize = 3;

pub fn run(arguments: &arguments::Quantize, workers: &Workers) -> Result<Verdict> {
    let model = &Model::open(&arguments.paths.input)?;
    let found = recognise(model)?;
    if found.declared.method.is_some() || !found.weights.is_empty() {
        bail!(
            "{}: it is already quantized; `narrowcast dequantize` it first",
            arguments.paths.input.display()
        );
    }
    let choice = Choice::new(model, arguments)?;
    let mut config = model.config.clone();
    if !choice.quantized.is_empty() {
        let config = config.get_or_insert_default();
        config.insert(QUANTIZATION.into(), choice.format.config(&choice));
        if choice.format.is_fp4() && dtype(model) != Some(DType::BF16) && model_type(model).is_some() {
            warn("warning: the config will say bfloat16, the only type in which transformers runs FP4");
            config.entry("dtype").or_insert("".into());
            set_dtype(config, DType::BF16);
        }
    }
    let mut tasks = task::tasks(&choice.quantized, choice.format);
    let kept = model.tensors.values().filter(|tensor| !choice.is_quantized(tensor));
    tasks.extend(kept.map(|tensor| Box::new(Keep(tensor)) as Box<dyn Task>));
    let command = format!(
        "quantize {:?} {:?}",
        choice.format,
        arguments.ignore.iter().map(ToString::to_string).collect::<Vec<_>>()
    );
    let outcome =
        Conversion { model, command, tasks, config, is_requantized: true }.run(&arguments.paths, workers)?;
    report(model, &choice, &outcome)?;
    Ok(Verdict::Clean)
}

fn report(model: &Model, choice: &Choice<'_>, outcome: &Outcome) -> Result<()> {
    let (before, after) = (model.byte_len(), outcome.byte_len);
    if choice.quantized.is_empty() {
        warn("warning: no weight could be quantized, so the output is a plain copy");
    } else {
        let (weights, saved) =
            (counted(choice.quantized.len(), "weight"), 100.0 * (1.0 - after as f64 / before as f64));
        let sizes = [before, after].map(DecimalBytes);
        say(format_args!(
            "Quantized {weights} to {}: {} to {}, {saved:.1}% saved.",
            choice.format, sizes[0], sizes[1]
        ))?;

        let percent = |tally: &Tally| 100.0 * (tally.error / tally.energy.max(f64::MIN_POSITIVE)).sqrt();
        let all = outcome.tallies.values().fold(Tally::default(), |all, &tally| all + tally);
        say(format_args!(
            "RMS error, as a share of the weights' RMS: {:.2}% in all, and worst in",
            percent(&all)
        ))?;
        let mut layers: Vec<_> = outcome.tallies.iter().map(|(name, tally)| (percent(tally), name)).collect();
        layers.sort_by(|a, b| b.0.total_cmp(&a.0));
        layers
            .iter()
            .take(WORST)
            .try_for_each(|(error, name)| say(format_args!("  {error:5.2}%  {name}")))?;
    }
    for (reason, weights) in &choice.left {
        let names: Vec<_> = weights.iter().map(|weight| &weight.spec.name).collect();
        say(format_args!("Left alone, {reason}: {}.", listed(&names)))?;
    }
    outcome.say_remarks()
}
