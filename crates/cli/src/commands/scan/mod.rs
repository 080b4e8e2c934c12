//! `scan`: looks at every value of a model, and at whether its quantized weights are whole.

mod report;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use narrowcast::{CastOptions, DType, ReduceOptions, Stats, TensorView};
use rayon::prelude::*;

use self::report::{Finding, Kind, Report, Row};
use super::{Verdict, amax, not_finite};
use crate::arguments;
use crate::checkpoint::model::Model;
use crate::checkpoint::pieces::{Cutter, Grid, Piece};
use crate::checkpoint::tensor::Tensor;
use crate::layouts::finder::Flaw;
use crate::layouts::recognise::{Recognised, recognise};
use crate::layouts::weight::{Weight, flip_int4_offset};
use crate::terminal::{counted, say_json};
use crate::workers::{Buffers, Workers, progress};

/// Half way from f16's largest value, 65504, to 2^16. From here on it rounds to infinity.
const F16_OVERFLOW: f64 = 65520.0;

pub fn run(arguments: &arguments::Scan, workers: &Workers) -> Result<Verdict> {
    let model = &Model::open(&arguments.path)?;
    let quantized = recognise(model)?;
    // Codes and scales are often stored as plain bytes, in which no NaN would show.
    let weights = quantized.weights.values().flatten();
    let true_types: BTreeMap<&str, DType> = weights
        .flat_map(|weight| [weight.codes, weight.scales])
        .map(|(part, dtype)| (&*part.spec.name, dtype))
        .collect();

    let bar = progress(model.byte_len())?;
    let scan = |(name, tensor): (&String, &Tensor)| {
        let dtype = true_types.get(&**name).copied().unwrap_or(tensor.spec.dtype);
        let weight = quantized.weights.get(&**name).and_then(|weight| weight.as_ref().ok());
        let found = (
            dtype,
            survey(workers, tensor, dtype)?,
            weight.map(|weight| survey_values(workers, weight)).transpose()?,
        );
        bar.inc(tensor.spec.byte_len());
        Ok(found)
    };
    let surveys: Vec<_> = Vec::from_iter(&model.tensors).into_par_iter().map(scan).collect::<Result<_>>()?;
    drop(bar);

    // A scale that is not finite is reported itself, and not again through its weight.
    let damaged: BTreeSet<_> = model
        .tensors
        .keys()
        .zip(&surveys)
        .filter(|(_, (_, stats, _))| not_finite(stats) > 0)
        .map(|(name, _)| name)
        .collect();
    let has_damaged_scale =
        |name| matches!(&quantized.weights[name], Ok(weight) if damaged.contains(&weight.scales.0.spec.name));
    let mut report = Report::new(model, quantized.weights.len());
    add_flaws(&mut report, model, &quantized);
    for (tensor, (dtype, stats, values)) in model.tensors.values().zip(&surveys) {
        let (name, is_part) = (&*tensor.spec.name, quantized.parts.contains(&*tensor.spec.name));
        let row = Row::new(tensor, &model.shards[tensor.shard].name, *dtype, stats);
        let damage = |stats: &Stats| {
            format!("{} NaN and {} Inf", stats.nan_count, not_finite(stats) - stats.nan_count)
        };
        if let Some(index) = &row.first_bad_position {
            let kind = if is_part && values.is_none() { Kind::NonFiniteScale } else { Kind::NonFinite };
            report.add(Finding::new(kind, name, format!("{}, the first at {index:?}", damage(stats))));
        } else if let Some(values) =
            values.filter(|values| not_finite(values) > 0 && !has_damaged_scale(name))
        {
            report.add(Finding::new(
                Kind::NonFinite,
                name,
                format!("under its scales it gives {}", damage(&values)),
            ));
        }
        let values = values.as_ref().or(Some(stats).filter(|_| dtype.is_float() && !is_part));
        let overflow = values.map(amax).filter(|&largest| largest >= F16_OVERFLOW);
        if let Some(largest) = overflow {
            report.add(Finding::new(
                Kind::OverflowsF16,
                name,
                format!("it would overflow f16, with values up to {largest:.3e}"),
            ));
        }
        report.tensors.push(Row { overflows_f16: overflow.is_some(), ..row });
    }
    if arguments.json { say_json(&report) } else { report.say() }?;
    Ok(if report.problems.is_empty() { Verdict::Clean } else { Verdict::Problems })
}

fn add_flaws<'a>(report: &mut Report<'a>, model: &'a Model, quantized: &Recognised<'a>) {
    for (name, shard) in &model.lost {
        let message = format!("the index lists it in {}, but no shard has it", shard.display());
        report.add(Finding::new(Kind::MissingTensor, name, message));
    }
    let mut unknown: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, weight) in &quantized.weights {
        match (weight, &quantized.declared.unknown) {
            (Ok(_), None) => {}
            (_, Some(layout)) | (Err(Flaw::Unknown(layout)), _) => {
                unknown.entry(layout).or_default().push(name)
            }
            (Err(Flaw::MissingScale(cause)), _) => {
                report.add(Finding::new(Kind::MissingScale, name, cause.clone()))
            }
            (Err(Flaw::Misshapen(cause)), _) => {
                report.add(Finding::new(Kind::Misshapen, name, cause.clone()))
            }
        }
    }
    for (layout, names) in unknown {
        let message = format!(
            "only the stored values were checked in {} with an unknown layout: {layout}",
            counted(names.len(), "weight")
        );
        report.add(Finding::new(Kind::UnknownLayout, names[0], message));
    }
}

fn merged(mut all: Stats, more: Stats) -> Stats {
    all.merge(more, 0);
    all
}

/// Of the stored elements, read as `dtype`.
fn survey(workers: &Workers, tensor: &Tensor, dtype: DType) -> Result<Stats> {
    // A complex number is two floats.
    let dtype = if dtype == DType::Complex64 { DType::F32 } else { dtype };
    let (context, len) = (&workers.context, tensor.spec.len() * tensor.spec.dtype.bits() / dtype.bits());
    let region = tensor.open(dtype, Grid::flat(len))?;
    let survey = |piece: &Piece, buffers: &mut Buffers| {
        let bytes = region.read_bytes(piece, &mut buffers.values)?;
        if dtype == DType::I4 {
            flip_int4_offset(bytes);
        }
        let (x, mut stats) = (TensorView::from_bytes(dtype, bytes, &[piece.len()])?, Stats::default());
        if dtype.is_float() {
            stats.merge(context.stats(&x)?, piece.cols.start);
        } else {
            let unpacked =
                dtype.is_sub_byte().then(|| context.cast(&x, DType::I8, CastOptions::new())).transpose()?;
            let x = unpacked.as_ref().map_or(x, narrowcast::Tensor::view);
            let number =
                |end: narrowcast::Tensor| context.cast(&end.view(), DType::F64, CastOptions::new())?.to_vec();
            stats.min = number(context.reduce_min(&x, &[], ReduceOptions::new())?)?.pop();
            stats.max = number(context.reduce_max(&x, &[], ReduceOptions::new())?)?.pop();
        }
        Ok(stats)
    };
    workers.each_piece(&Cutter::flat(len), survey, merged)
}

/// Of what the codes and the scales give together. The index means nothing.
fn survey_values(workers: &Workers, weight: &Weight<'_>) -> Result<Stats> {
    weight.each_piece(workers, DType::F32, |_, values, _| Ok(workers.context.stats(values)?), merged)
}
