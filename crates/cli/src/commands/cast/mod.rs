//! `cast`: the float tensors to another type.

mod choice;
mod task;
mod trial;

use anyhow::{Context, Result, anyhow, bail};
use narrowcast::DType;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::files::training::is_state_file;
use narrowcast_checkpoint::layouts::finder::is_float8;
use narrowcast_checkpoint::layouts::stray_scales::StrayScales;

use self::choice::change;
pub use self::task::Cast;
pub use self::trial::Trial;
use super::narrowing::{self, damaged_input, underflows};
use super::{Verdict, patterns};
use crate::arguments::{self, Fault};
use crate::convert::{Conversion, Guard, Outcome, Reason, Reporter};
use crate::terminal::{counted, listed};
use crate::workers::Workers;

/// The reasons for which the summary names the tensors that stay as they are. A warning has named any others.
const NAMED: [Reason<'_>; 3] = [Reason::Ignored, Reason::Wider, Reason::TrainingState];

pub fn run(arguments: &arguments::Cast, workers: &Workers) -> Result<Verdict> {
    let arguments::Cast { to, ref ignore, ref writing } = *arguments;
    let (checkpoint, mut guard) = (&writing.open_input()?, Guard::new(writing));
    if checkpoint.models[0].notes().is_some() {
        bail!(
            "llama.cpp needs some tensors of a GGUF file in f32; `quantize --scheme F16`, BF16 or F32 converts the others"
        );
    }
    if let Some(shard) = checkpoint.models[0].shards.iter().find(|shard| is_state_file(&shard.name)) {
        let cause =
            format!("by its name, {} holds training state, which a cast ruins", shard.file.path.display());
        if to.bits() < 32 {
            guard.refuse(Fault::Precision, cause)?;
        }
    }
    let files = &checkpoint.other_files();
    let further = checkpoint.companions(files);
    let readable = further.iter().filter_map(|(_, companion)| companion.as_ref().ok());
    let all = checkpoint.models.iter().chain(readable);
    patterns::check_ignore(ignore, all.clone().map(|model| (model, model.tensors.keys())), &mut guard)?;

    let (mut models, mut companions) = (Vec::new(), Vec::new());
    for model in &checkpoint.models {
        let place = || model.folder.as_ref().unwrap_or(&writing.input).display().to_string();
        models.push(change(model, arguments, workers, &mut guard).with_context(place)?);
    }
    for (name, companion) in &further {
        let attempt = companion.as_ref().map_err(|error| anyhow!("{error:#}")).and_then(|companion| {
            companion.check_whole()?;
            change(companion, arguments, workers, &mut guard)
        });
        match attempt {
            Ok(change) => companions.push(change),
            Err(error) => {
                guard.refuse(Fault::Partial, format_args!("cannot cast {}: {error:#}", name.display()))?
            }
        }
    }

    let with_reason = |reason| {
        let assignments = models
            .iter()
            .chain(&companions)
            .flat_map(|change| change.assignments.iter().map(|assignment| (change.model, assignment)));
        assignments
            .filter(move |(_, assignment)| assignment.reason == reason)
            .map(|(model, assignment)| (model, &assignment.task.source().spec))
    };
    let float8 = with_reason(Reason::Float).map(|(_, spec)| spec).filter(|spec| is_float8(spec.dtype));
    refuse_scales_in_other_files(&Vec::from_iter(float8), all)?;
    let names =
        |reason| with_reason(reason).map(|(model, spec)| model.full_name(&spec.name).into()).collect();
    let summary = Summary {
        to,
        cast: with_reason(Reason::Float).count(),
        quantized: names(Reason::Quantized),
        left: NAMED.map(names),
    };
    let command = format!("cast --to {to}{}", patterns::spelled("--ignore", ignore));
    Conversion { writing, checkpoint, command, models, companions, files, gguf: None }
        .run(workers, guard, &summary)?;
    Ok(Verdict::Clean)
}

/// What a cast does to all the files together.
struct Summary {
    to: DType,
    cast: usize,
    /// The names of the codes that stay as they are.
    quantized: Vec<String>,
    /// Those of the tensors that stay for each of the reasons `NAMED`.
    left: [Vec<String>; NAMED.len()],
}

impl Reporter for Summary {
    fn faults(&self, outcome: &Outcome) -> Vec<(Fault, String)> {
        narrowing::faults(outcome, self.to)
    }

    fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        damaged_input(outcome).into_iter().collect()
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
        for (reason, names) in NAMED.iter().zip(&self.left).filter(|(_, names)| !names.is_empty()) {
            lines.push(format!("Left alone ({reason}): {}.", listed(names)));
        }
        lines.extend(underflows(outcome).filter(|_| !is_dry_run));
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
