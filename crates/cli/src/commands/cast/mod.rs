//! `cast`: the float tensors to another type.

mod task;

use anyhow::{Context, Result, bail, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::{Spec, Tensor};
use narrowcast_checkpoint::layouts::config::{self, needs_bf16, set_dtype};
use narrowcast_checkpoint::layouts::finder::is_float8;
use narrowcast_checkpoint::layouts::recognise::recognise;
use narrowcast_checkpoint::layouts::stray_scales::StrayScales;

pub use self::task::Cast;
use super::narrowing::{overflows, underflows};
use super::{Verdict, patterns};
use crate::arguments;
use crate::convert::task::Step;
use crate::convert::{Account, Change, Conversion, Guard, Outcome, Reason};
use crate::terminal::{counted, listed};
use crate::workers::Workers;

pub fn run(arguments: &arguments::Cast, workers: &Workers) -> Result<Verdict> {
    let arguments::Cast { to, ref ignore, ref writing } = *arguments;
    let (checkpoint, mut guard) = (writing.open_input()?, Guard::new(writing));
    let files = &checkpoint.other_files();
    let further = checkpoint.companions(files);
    let of_model = |model| {
        change(model, arguments)
            .with_context(|| model.folder.as_ref().unwrap_or(&writing.input).display().to_string())
    };
    let (models, mut companions) =
        (checkpoint.models.iter().map(of_model).collect::<Result<Vec<_>>>()?, Vec::new());
    for (name, companion) in &further {
        let attempt = match companion {
            Ok(companion) => companion.check_whole().and_then(|()| change(companion, arguments)),
            Err(error) => Err(anyhow::anyhow!("{error:#}")),
        };
        match attempt {
            Ok(change) => companions.push(change),
            Err(error) => guard.warn(format_args!("cannot cast {}: {error:#}", name.display())),
        }
    }
    let readable = further.iter().filter_map(|(_, companion)| companion.as_ref().ok());
    let all = checkpoint.models.iter().chain(readable);
    patterns::check_ignore(ignore, all.clone().map(|model| (model, model.tensors.keys())), &mut guard)?;

    let with_reason = |reason| {
        let steps = models
            .iter()
            .chain(&companions)
            .flat_map(|change| change.steps.iter().map(|step| (change.model, step)));
        steps
            .filter(move |(_, step)| step.reason == reason)
            .map(|(model, step)| (model, &step.task.source().spec))
    };
    let float8 = with_reason(Reason::Float).map(|(_, spec)| spec).filter(|spec| is_float8(spec.dtype));
    refuse_scales_in_other_files(&Vec::from_iter(float8), all)?;
    let names =
        |reason| with_reason(reason).map(|(model, spec)| model.full_name(&spec.name).into()).collect();
    let is_overruled = |change: &Change<'_>| {
        config::dtype(change.model).is_some()
            && change.config != change.model.config
            && change.steps.iter().any(|step| step.reason == Reason::Ignored)
    };
    let summary = Summary {
        to,
        is_overruled: models.iter().any(is_overruled),
        cast: with_reason(Reason::Float).count(),
        quantized: names(Reason::Quantized),
        ignored: names(Reason::Ignored),
    };
    let command = format!("cast --to {to}{}", patterns::spelled("--ignore", ignore));
    Conversion { writing, command, models, companions, files }.run(workers, guard, &summary)?;
    Ok(Verdict::Clean)
}

fn change<'a>(
    model: &'a Model,
    &arguments::Cast { to, ref ignore, .. }: &arguments::Cast,
) -> Result<Change<'a>> {
    let quantized = recognise(model)?;
    ensure!(
        to.bits() > 8 || quantized.weights.is_empty(),
        "it is quantized ({}), so plain tensors in {to} would pass for codes that have lost their scales",
        listed(&Vec::from_iter(quantized.weights.keys()))
    );
    let step = |tensor: &'a Tensor| {
        let Spec { ref name, dtype, .. } = tensor.spec;
        // A power of two with no sign is a scale, and FP6 and FP4 are codes, whatever their names.
        let is_never_values = dtype == DType::F8E8M0 || dtype.is_sub_byte();
        let reason = match () {
            () if quantized.weights.contains_key(&**name) => Reason::Quantized,
            () if quantized.parts.contains(&**name) => Reason::Scale,
            () if !dtype.is_float() => Reason::NotFloat,
            () if is_never_values || (dtype.bits() == 8 && !quantized.weights.is_empty()) => {
                Reason::MayBeCodes
            }
            () if patterns::any_matches(ignore, model, name) => Reason::Ignored,
            () if dtype == to => Reason::SameType,
            () => return Step::new(Cast { tensor, to }, Reason::Float),
        };
        Step::keep(tensor, reason)
    };
    let (steps, mut config) = (Vec::from_iter(model.tensors.values().map(step)), model.config.clone());
    let has = |reason| steps.iter().any(|step| step.reason == reason);
    // No model computes in float8, and some schemes run only in bf16. There the loader should go on as it did.
    let is_bound = quantized.weights.values().flatten().any(|weight| needs_bf16(weight.scales.1));
    if to.bits() > 8 && !is_bound && (has(Reason::Float) || !has(Reason::Ignored)) {
        config.iter_mut().for_each(|config| set_dtype(config, to));
    }
    Ok(Change { model, steps, config, is_requantized: false })
}

/// What a cast does to all the files together.
struct Summary {
    to: DType,
    cast: usize,
    /// The names of the codes that stay as they are.
    quantized: Vec<String>,
    ignored: Vec<String>,
    /// Whether a config now tells loaders to cast ignored tensors after all.
    is_overruled: bool,
}

impl Account for Summary {
    fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        let overflow = outcome
            .total(|tally| tally.overflowed)
            .map(|(_, names)| format!("{} cannot hold the largest values of {}", self.to, listed(&names)));
        overflow.into_iter().collect()
    }

    fn summary(&self, outcome: &Outcome, is_dry_run: bool) -> Vec<String> {
        let verb = if is_dry_run { "Would cast" } else { "Cast" };
        let mut lines =
            vec![format!("{verb} {} to {}: {}.", counted(self.cast, "tensor"), self.to, outcome.sizes())];
        if !self.quantized.is_empty() {
            let (weights, names) =
                (counted(self.quantized.len(), "quantized weight"), listed(&self.quantized));
            lines.push(format!(
                "Left alone, with their scales: {weights} ({names}). `narrowcast dequantize` turns those into values."
            ));
        }
        if !self.ignored.is_empty() {
            lines.push(format!("Left alone ({}): {}.", Reason::Ignored, listed(&self.ignored)));
        }
        if self.is_overruled {
            lines.push(format!(
                "The config says {}, so transformers will cast these too as it loads them.",
                self.to
            ));
        }
        if !is_dry_run {
            lines.push(overflows(outcome, self.to).unwrap_or("0 values overflowed.".into()));
            lines.extend(outcome.total(|tally| tally.not_finite).map(|(count, names)| {
                format!("{} saturated too, in {}.", counted(count, "infinite value"), listed(&names))
            }));
            lines.push(underflows(outcome).unwrap_or("0 values underflowed to zero.".into()));
        }
        lines
    }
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
