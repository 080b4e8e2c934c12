//! What becomes of every tensor and file, as a table and as JSON. The names of the fields are an interface.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::DecimalBytes;
use narrowcast::GgufFormat;
use narrowcast_checkpoint::files::tensor::{Spec, Tensor};
use serde::{Serialize, Serializer};

use super::other_files::OtherFiles;
use super::plan::Plan;
use super::task::{Assignment, Tally};
use super::{Change, Conversion, Outcome, Reason};
use crate::terminal::{counted, say, say_table};

#[derive(Serialize)]
pub struct Report<'a> {
    dry_run: bool,
    warnings: &'a [String],
    summary: Summary,
    files: Vec<File<'a>>,
    tensors: Rows<'a>,
}

#[derive(Serialize)]
struct Summary {
    tensors: usize,
    input_bytes: u64,
    output_bytes: u64,
    /// With the headers and the other files.
    output_file_bytes: u64,
    #[serde(flatten)]
    losses: Option<Losses>,
}

#[derive(Serialize)]
struct File<'a> {
    file: Cow<'a, str>,
    action: &'static str,
    bytes: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    input: Described,
    file: Cow<'a, str>,
    action: &'static str,
    #[serde(flatten)]
    reason: Reason<'a>,
    message: String,
    outputs: Vec<Described>,
    input_bytes: u64,
    output_bytes: u64,
    #[serde(flatten)]
    losses: Option<Losses>,
}

#[derive(Serialize)]
struct Described {
    name: String,
    dtype: &'static str,
    shape: Vec<usize>,
}

/// A dry run reads no values, and so has none of these.
#[derive(Serialize)]
struct Losses {
    relative_error: Option<f64>,
    overflow_count: usize,
    underflow_count: usize,
}

/// They are made as they are printed, since a model can have hundreds of thousands.
struct Rows<'a> {
    conversion: &'a Conversion<'a>,
    /// There is none in a dry run.
    outcome: Option<&'a Outcome>,
}

impl<'a> Report<'a> {
    pub fn new(
        conversion: &'a Conversion<'a>,
        (plan, others): (&'a Plan<'a>, &OtherFiles<'a>),
        outcome: &'a Outcome,
        warnings: &'a [String],
    ) -> Result<Self> {
        let (writing, mut files) = (conversion.writing, Vec::new());
        let mut add =
            |name: &'a Path, action, bytes| files.push(File { file: name.to_string_lossy(), action, bytes });
        for shard in &plan.shards {
            add(shard.name, "write", shard.outline()?.byte_len());
        }
        for (name, text) in &plan.texts {
            let mut bytes = Vec::new();
            text.write(&mut bytes)?;
            add(name, "write", bytes.len() as u64);
        }
        for &(name, fate) in &others.0 {
            let path = conversion.checkpoint.root().join(name);
            match fate.is_copied() {
                true => {
                    add(name, "copy", fs::metadata(&path).with_context(|| path.display().to_string())?.len())
                }
                false => add(name, "leave_out", 0),
            }
        }
        let tensors = Rows { conversion, outcome: (!writing.dry_run).then_some(outcome) };
        let summary = Summary {
            tensors: conversion.changes().map(|change| change.model.tensors.len()).sum(),
            input_bytes: outcome.byte_lens[0],
            output_bytes: outcome.byte_lens[1],
            output_file_bytes: files.iter().map(|file| file.bytes).sum(),
            losses: tensors.outcome.map(|outcome| outcome.sum().into()),
        };
        Ok(Self { dry_run: writing.dry_run, warnings, summary, files, tensors })
    }

    pub fn say(&self) -> Result<()> {
        let cells = |Row { input, action, message, output_bytes, .. }: Row<'_>| {
            let (shape, size) = (format!("{:?}", input.shape), DecimalBytes(output_bytes).to_string());
            [input.name, input.dtype.into(), shape, action.into(), message, size]
        };
        let heading = ["tensor", "type", "shape", "action", "reason", "new size"];
        say_table(heading, 5, || self.tensors.iter().map(cells))?;
        let files = self.files.iter().filter(|file| file.action != "leave_out").count();
        let (files, size) = (counted(files, "file"), DecimalBytes(self.summary.output_file_bytes));
        say(format_args!("This is a dry run. The output would take {size} in {files}."))
    }
}

impl<'a> Rows<'a> {
    fn iter(&self) -> impl Iterator<Item = Row<'a>> {
        let Conversion { models, companions, .. } = self.conversion;
        let of_models = models.iter().flat_map(|change| self.of_change(change, false));
        of_models.chain(companions.iter().flat_map(|change| self.of_change(change, true)))
    }

    fn of_change(&self, change: &'a Change<'a>, is_companion: bool) -> impl Iterator<Item = Row<'a>> {
        let (model, mut assignments) = (change.model, HashMap::new());
        for assignment in &change.assignments {
            assignments
                .extend(assignment.task.sources().into_iter().map(|source| (&*source.spec.name, assignment)));
        }
        let describe = |spec: &Spec, blocks: Option<GgufFormat>| Described {
            name: model.full_name(&spec.name).into(),
            dtype: blocks.map_or(spec.dtype.name(), GgufFormat::name),
            shape: spec.value_shape(blocks),
        };
        model.tensors.values().map(move |Tensor { spec, shard, blocks, .. }| {
            let (assignment, file): (Option<&Assignment<'_>>, _) =
                (assignments.get(&*spec.name).copied(), &model.shards[*shard].name);
            let outputs = assignment.map(|assignment| assignment.task.outputs()).unwrap_or_default();
            // The experts that make up a stack each count for their share of it.
            let sharing = assignment.map_or(1, |assignment| assignment.task.sources().len() as u64);
            let reason = assignment.map_or(Reason::Scale, |assignment| assignment.reason);
            let label = super::shard::label(model, is_companion.then_some(file), &spec.name);
            Row {
                input: describe(spec, *blocks),
                file: file.to_string_lossy(),
                action: assignment.map_or("drop", |assignment| assignment.task.action()),
                reason,
                message: reason.to_string(),
                input_bytes: spec.byte_len(),
                output_bytes: outputs.iter().map(Spec::byte_len).sum::<u64>() / sharing,
                outputs: outputs
                    .iter()
                    .map(|spec| describe(spec, assignment.and_then(|assignment| assignment.task.blocks())))
                    .collect(),
                losses: self
                    .outcome
                    .map(|outcome| outcome.tallies.get(&label).copied().unwrap_or_default().into()),
            }
        })
    }
}

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl From<Tally> for Losses {
    fn from(tally: Tally) -> Self {
        Self {
            relative_error: tally.relative_error(),
            overflow_count: tally.overflowed,
            underflow_count: tally.vanished,
        }
    }
}
