//! `dequantize`: from any known layout to a plain model.

mod task;

use anyhow::{Result, ensure};
use indicatif::DecimalBytes;
use narrowcast::DType;
use narrowcast_checkpoint::files::folder::other_files;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Tensor;
use narrowcast_checkpoint::layouts::recognise::recognise;
use narrowcast_checkpoint::layouts::{config, llama4};

use self::task::{Dequantize, Source};
use super::Verdict;
use super::cast::cast_or_keep;
use super::narrowing::{overflows, underflows};
use crate::arguments;
use crate::convert::task::Task;
use crate::convert::{Change, Command, Conversion};
use crate::terminal::{counted, listed, say, warn};
use crate::workers::Workers;

pub fn run(
    &arguments::Dequantize { to, ref paths }: &arguments::Dequantize,
    workers: &Workers,
) -> Result<Verdict> {
    let (model, input) = (&Model::open(&paths.input)?, paths.input.display());
    let quantized = recognise(model)?;
    quantized.check_readable(model, &paths.input)?;
    let (mut tasks, mut experts) = (Vec::<Box<dyn Task>>::new(), Vec::new());
    let should_restack = llama4::should_restack(model);
    let slot = |name: &str| should_restack.then(|| llama4::slot(name))?;
    for weight in quantized.weights.values().flatten() {
        match slot(&weight.name) {
            Some(slot) => experts.push((slot, Source::Quantized(weight))),
            None => tasks.push(Box::new(Dequantize::weight(weight, to))),
        }
    }
    let count = quantized.weights.len();
    ensure!(
        count > 0,
        "{input}: it has no quantized weights; `narrowcast cast` changes the type of plain ones"
    );
    let plain = model.tensors.values().filter(|tensor| !quantized.parts.contains(&*tensor.spec.name));
    // What a model keeps in a type of its own, such as a router's f32 bias, stays so.
    let own_type = usual_type(model, plain.clone()).filter(|&dtype| dtype != to);
    for tensor in plain {
        match slot(&tensor.spec.name) {
            Some(slot) => experts.push((slot, Source::Plain(tensor))),
            None => tasks.push(cast_or_keep(tensor, (Some(tensor.spec.dtype) == own_type).then_some(to))),
        }
    }
    tasks.extend(Dequantize::stacks(experts, to)?.into_iter().map(|stack| Box::new(stack) as Box<dyn Task>));

    let mut config = model.config.clone();
    if let Some(config) = &mut config {
        config::remove_quantization(config);
        config::set_dtype(config, to);
    }
    let command = Command {
        text: format!("dequantize --to {to}"),
        in_format_1: Some(vec![format!(" dequantize {to} ")]),
    };
    let main = Change { model, tasks, config, is_requantized: true };
    let outcome = Conversion { command, main, companions: Vec::new(), files: &other_files(model) }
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
    overflows(&outcome, to)
        .into_iter()
        .chain(underflows(&outcome))
        .for_each(|line| warn(format_args!("warning: {line}")));
    Ok(Verdict::Clean)
}

/// The config's type if a plain tensor has it, and otherwise that of the largest.
fn usual_type<'a>(model: &Model, plain: impl Iterator<Item = &'a Tensor>) -> Option<DType> {
    let stated = config::dtype(model);
    let floats =
        plain.map(|tensor| &tensor.spec).filter(|spec| spec.dtype.is_float() && spec.dtype.bits() > 8);
    floats.max_by_key(|spec| (Some(spec.dtype) == stated, spec.len())).map(|spec| spec.dtype)
}
