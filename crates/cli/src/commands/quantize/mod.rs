//! `quantize`: the weights of Linear layers, into a compressed-tensors model.

mod choice;
mod error;
mod format;
mod servers;
mod task;

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use narrowcast::DType;
use narrowcast_checkpoint::files::folder::other_files;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::layouts::config::{QUANTIZATION, dtype, model_type, set_dtype};
use narrowcast_checkpoint::layouts::llama4;
use narrowcast_checkpoint::layouts::recognise::recognise;

use self::choice::Choice;
use self::format::Format;
use super::{Verdict, WORST};
use crate::arguments::{self, RuleName, SchemeName};
use crate::convert::task::{Keep, Tally, Task};
use crate::convert::{Change, Command, Conversion, Outcome};
use crate::terminal::{counted, listed, say, warn};
use crate::workers::Workers;

pub fn run(arguments: &arguments::Quantize, workers: &Workers) -> Result<Verdict> {
    let model = &Model::open(&arguments.paths.input)?;
    let found = recognise(model)?;
    if found.declared.method.is_some() || !found.weights.is_empty() {
        let example =
            found.weights.keys().next().map(|name| format!(", as `{name}` shows")).unwrap_or_default();
        bail!(
            "{}: it is already quantized{example}; `narrowcast dequantize` it first",
            arguments.paths.input.display()
        );
    }
    let unstacked = llama4::unstacked(model);
    let choice = Choice::new(&unstacked, arguments)?;
    // With nothing quantized, the output is a plain model.
    let model = if choice.quantized.is_empty() { model } else { &unstacked };
    servers::warnings(&choice).iter().for_each(|warning| warn(format_args!("warning: {warning}")));
    let mut config = model.config.clone();
    if !choice.quantized.is_empty() {
        let config = config.get_or_insert_default();
        config.insert(QUANTIZATION.into(), choice.format.config(&choice.ignore(model)));
        if choice.format.is_fp4() && dtype(model) != Some(DType::BF16) && model_type(model).is_some() {
            warn("warning: the config will say bfloat16, the only type in which transformers runs FP4");
            config.entry("dtype").or_insert("".into());
            set_dtype(config, DType::BF16);
        }
    }
    let mut tasks = task::tasks(&choice.quantized, choice.format);
    let kept = model.tensors.values().filter(|tensor| !choice.is_quantized(tensor));
    tasks.extend(kept.map(|tensor| Box::new(Keep(tensor)) as Box<dyn Task>));
    let (command, main) =
        (command(arguments, &choice), Change { model, tasks, config, is_requantized: true });
    let outcome = Conversion { command, main, companions: Vec::new(), files: &other_files(model) }
        .run(&arguments.paths, workers)?;
    report(model, &choice, &outcome)?;
    Ok(Verdict::Clean)
}

/// With the options on which the shards depend.
fn command(arguments: &arguments::Quantize, choice: &Choice<'_>) -> Command {
    let ignore: Vec<_> = arguments.ignore.iter().map(ToString::to_string).collect();
    let mut text = format!("quantize --scheme {}", choice.format);
    text.extend(ignore.iter().map(|pattern| format!(" --ignore {pattern}")));
    text.extend(arguments.servers_only.then_some(" --servers-only"));
    let searches = arguments.scale_rule == RuleName::Search;
    text.extend(searches.then_some(" --scale-rule search"));
    // Format 1 gave BERT's query, key and value a scale each, so its shards would not match the new ones.
    let is_changed = arguments.scheme == SchemeName::Nvfp4
        && choice.quantized.iter().any(|weight| weight.spec.name.ends_with(".query.weight"));
    let pieces = vec![format!(" quantize Format {{ name: {:?},", arguments.scheme), format!(" {ignore:?} ")];
    Command { text, in_format_1: (!is_changed && !searches).then_some(pieces) }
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
