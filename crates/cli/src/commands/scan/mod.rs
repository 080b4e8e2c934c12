//! `scan`: looks at every value of a model, and at whether its quantized weights are whole.

mod report;
mod survey;

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::ProgressBar;
use narrowcast::{DType, Stats};
use narrowcast_checkpoint::files::folder::Role;
use narrowcast_checkpoint::files::input::LFS_POINTER;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Tensor;
use narrowcast_checkpoint::layouts::finder::Flaw;
use narrowcast_checkpoint::layouts::recognise::{Recognised, recognise};
use narrowcast_checkpoint::layouts::weight::{TensorScale, Weight};
use rayon::prelude::*;

use self::report::{Finding, Kind, Report, Row};
use super::{Verdict, amax, not_finite};
use crate::arguments;
use crate::terminal::{counted, say_json};
use crate::workers::{Workers, progress};

/// Half way from f16's largest value, 65504, to 2^16. From here on it rounds to infinity.
const F16_OVERFLOW: f64 = 65520.0;

struct Survey {
    read_as: DType,
    elements: Stats,
    /// If the tensor holds the codes of a weight that can be read.
    values: Option<Stats>,
}

pub fn run(arguments: &arguments::Scan, workers: &Workers) -> Result<Verdict> {
    let checkpoint = arguments.common.open(&arguments.path)?;
    let mut files = checkpoint.other_files();
    // A NaN in the state of an optimizer matters as much as one in a weight.
    files.iter_mut().filter(|file| file.1 == Role::TrainingState).for_each(|file| file.1 = Role::Companion);
    let companions = checkpoint.companions(&files);
    let readable = companions.iter().filter_map(|(_, companion)| companion.as_ref().ok());
    let bar = progress(readable.chain(&checkpoint.models).map(Model::byte_len).sum())?;

    let mut report = Report::default();
    for name in &checkpoint.components.missing {
        let message = format!("the component {} has no weights", name.display());
        report.problem(Finding::new(Kind::MissingComponent, "", message));
    }
    for model in &checkpoint.models {
        report.model = Some(model);
        scan(&mut report, model, workers, &bar)?;
    }
    for (name, companion) in &companions {
        (report.model, report.companion) = (companion.as_ref().ok(), Some(name.as_path()));
        match companion {
            Ok(companion) => scan(&mut report, companion, workers, &bar)?,
            Err(error) => report.problem(Finding::new(Kind::UnreadableFile, "", format!("{error:#}"))),
        }
    }
    for (name, role) in &files {
        match role {
            Role::Copy => report.leave_out(name, "another copy of the weights"),
            Role::OtherWeights => report.leave_out(name, "not in the safetensors format"),
            Role::LfsPointer => report.leave_out(name, LFS_POINTER),
            Role::Unreadable(cause) => report.leave_out(name, cause),
            Role::Companion | Role::TrainingState | Role::Plain => {}
        }
    }
    drop(bar);
    if arguments.common.json { say_json(&report) } else { report.say(arguments.all) }?;
    Ok(if report.problems.is_empty() { Verdict::Clean } else { Verdict::Problems })
}

fn scan<'a>(report: &mut Report<'a>, model: &'a Model, workers: &Workers, bar: &ProgressBar) -> Result<()> {
    let quantized = recognise(model)?;
    // Codes and scales are often stored as plain bytes, in which no NaN would show.
    let parts = quantized
        .weights
        .values()
        .flatten()
        .flat_map(|weight| [(weight.codes.0, weight.codes.1.dtype())].into_iter().chain(weight.scales));
    let true_types: BTreeMap<&str, DType> = parts.map(|(part, dtype)| (&*part.spec.name, dtype)).collect();
    let weight_of = |name: &str| quantized.weights.get(name).and_then(|weight| weight.as_ref().ok());
    let survey = |(name, tensor): (&'a String, &Tensor)| {
        let read_as = true_types.get(&**name).copied().unwrap_or(tensor.spec.dtype);
        let values = weight_of(name).map(|weight| survey::values(workers, weight)).transpose()?;
        // The bytes of blocks mean nothing one by one.
        let (read_as, elements) = match values.filter(|_| tensor.blocks.is_some()) {
            Some(values) => (DType::F32, values),
            None => (read_as, survey::elements(workers, tensor, read_as)?),
        };
        bar.inc(tensor.spec.byte_len());
        Ok(Survey { read_as, elements, values })
    };
    let tensors = Vec::from_iter(&model.tensors);
    let surveys: Result<Vec<_>> = tensors.par_iter().copied().map(survey).collect();
    model.check_unchanged()?;
    let surveys = surveys?;
    let stats_of =
        |part: &Tensor| &surveys[tensors.partition_point(|(name, _)| **name < part.spec.name)].elements;

    report.count(model, quantized.weights.len());
    add_flaws(report, model, &quantized);
    for (&(name, tensor), Survey { read_as, elements, values }) in tensors.iter().zip(&surveys) {
        let is_part = quantized.parts.contains(&**name);
        let row = Row::new(model, tensor, *read_as, elements);
        let damage = |stats: &Stats| {
            format!("{} NaN and {} Inf", stats.nan_count, not_finite(stats) - stats.nan_count)
        };
        if let Some(index) = &row.first_bad_position {
            let kind = if is_part && values.is_none() { Kind::NonFiniteScale } else { Kind::NonFinite };
            report.problem(Finding::new(kind, name, format!("{}, the first at {index:?}", damage(elements))));
        } else if let Some((weight, values)) = weight_of(name).zip(values.as_ref()) {
            // A scale that is not finite is reported itself, and not again through its weight.
            let scales = weight.scales.map(|(part, _)| (stats_of(part), part));
            if not_finite(values) > 0 && scales.is_none_or(|(stats, _)| not_finite(stats) == 0) {
                report.problem(Finding::new(
                    Kind::NonFinite,
                    name,
                    format!("under its scales it gives {}", damage(values)),
                ));
            }
            if let Some(scales) = scales.filter(|_| quantized.declared.unknown_or_doubt().is_none()) {
                check_scales(report, weight, scales, workers)?;
            }
        }
        let values = values.as_ref().or(Some(elements).filter(|_| read_as.is_float() && !is_part));
        let overflow = values.map(amax).filter(|&largest| largest >= F16_OVERFLOW);
        if let Some(largest) = overflow {
            let message = format!("it would overflow f16, with values up to {largest:.3e}");
            report.warning(Finding::new(Kind::OverflowsF16, name, message));
        }
        report.tensors.push(Row { overflows_f16: overflow.is_some(), ..row });
    }
    Ok(())
}

/// Looks for scales that are finite but that no quantizer would choose.
fn check_scales<'a>(
    report: &mut Report<'a>,
    weight: &Weight<'a>,
    (scales, stored): (&Stats, &'a Tensor),
    workers: &Workers,
) -> Result<()> {
    let whole = match weight.tensor_scale {
        TensorScale::Times(scale, part) | TensorScale::Over(scale, part) => Some((f64::from(scale), part)),
        TensorScale::None => None,
    };
    let mut has_reported_zero = false;
    for (least, part) in whole.into_iter().chain(scales.min.map(|least| (least, stored))) {
        let name = &*part.spec.name;
        if least < 0.0 {
            let finding =
                Finding::new(Kind::NegativeScale, name, format!("it has a negative scale, {least:.3e}"));
            // Some tools give integer codes a negative scale on purpose, so as to use the most negative code.
            if weight.codes.1.dtype().is_float() { report.problem(finding) } else { report.warning(finding) }
        }
        if least <= 0.0 && !has_reported_zero {
            let erased = survey::erased_codes(workers, weight)?;
            has_reported_zero = erased > 0;
            if has_reported_zero {
                let message = format!("a scale of zero erases {} that are not zero", counted(erased, "code"));
                report.problem(Finding::new(Kind::ZeroScale, name, message));
            }
        }
    }
    Ok(())
}

fn add_flaws<'a>(report: &mut Report<'a>, model: &'a Model, quantized: &Recognised<'a>) {
    for (name, shard) in &model.lost {
        let message = format!("the index lists it in {}, but no shard has it", shard.display());
        report.problem(Finding::new(Kind::MissingTensor, name, message));
    }
    let mut unknown: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, weight) in &quantized.weights {
        match (weight, quantized.declared.unknown_or_doubt()) {
            (Ok(_), None) => {}
            (_, Some(layout)) | (Err(Flaw::Unknown(layout)), _) => {
                unknown.entry(layout).or_default().push(name)
            }
            (Err(Flaw::MissingScale(cause)), _) => {
                report.problem(Finding::new(Kind::MissingScale, name, cause.clone()))
            }
            (Err(Flaw::Misshapen(cause)), _) => {
                report.problem(Finding::new(Kind::Misshapen, name, cause.clone()))
            }
        }
    }
    for (layout, names) in unknown {
        let weights = counted(names.len(), "weight");
        let message =
            format!("only the stored values were checked in {weights} with an unknown layout: {layout}");
        report.warning(Finding::new(Kind::UnknownLayout, names[0], message));
    }
}
