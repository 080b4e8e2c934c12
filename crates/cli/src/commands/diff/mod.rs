//! `diff`: how far the values of one checkpoint lie from those of another.

mod measure;
mod report;

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::files::folder::Role;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::models::Models;
use narrowcast_checkpoint::layouts::llama4;
use narrowcast_checkpoint::values::Values;
use narrowcast_checkpoint::values::{ByName, by_name};
use rayon::prelude::*;

use self::report::{Kind, Problem, Report, Row};
use super::Verdict;
use crate::arguments::{self, Fault};
use crate::terminal::say_json;
use crate::workers::{Workers, progress};

/// A thread's buffers take at most 3.2 MB, which keeps those of all under 64 MiB.
pub const MOST_THREADS: usize = 16;

pub fn run(arguments: &arguments::Diff, workers: &Workers) -> Result<Verdict> {
    let (paths, variant) = ([&*arguments.a, &*arguments.b], arguments.common.variant.as_deref());
    let open = |path| {
        Models::open_preferring(path, variant)
            .map(|side| side.with_usual_layout(arguments.common.allows(Fault::Layout)))
    };
    let checkpoints = [open(paths[0])?, open(paths[1])?];
    if let Some(variant) = variant {
        ensure!(
            checkpoints.iter().any(|side| side.has_variant(variant)),
            "neither has the variant `{variant}`"
        );
    }
    let models = [0, 1].map(|side| arranged_like(&checkpoints[side], &checkpoints[1 - side]));
    let values = |side: usize| by_name(models[side].iter().map(|model| &**model), paths[side]);
    let [a, b] = &[values(0)?, values(1)?];
    check_overlap(paths, [a, b])?;

    let (pairs, problems) = pair(a, b);
    let bar = progress(pairs.iter().map(|(_, [a, _])| a.stored().spec.byte_len()).sum())?;
    let rows = pairs.par_iter().map(|&(name, pair)| {
        let difference = measure::difference(workers, pair).with_context(|| format!("`{name}`"))?;
        bar.inc(pair[0].stored().spec.byte_len());
        Ok(Row::new(name, pair, difference))
    });
    let rows = rows.collect::<Result<Vec<_>>>();
    // A change of the input is the true cause of any other error that it brought about.
    checkpoints.iter().flat_map(|side| &side.models).try_for_each(Model::check_unchanged)?;
    drop(bar);

    let left_out = checkpoints.iter().zip(paths).flat_map(|(checkpoint, path)| {
        let files = checkpoint.other_files().into_iter();
        let further = files
            .filter(|(_, role)| matches!(role, Role::Companion | Role::TrainingState | Role::OtherWeights));
        further.map(move |(name, _)| path.join(name).display().to_string())
    });
    let report = Report::new(rows?, problems, left_out.collect());
    if arguments.common.json { say_json(&report) } else { report.say(arguments.all) }?;
    Ok(if report.problems.is_empty() { Verdict::Clean } else { Verdict::Problems })
}

/// With Llama 4's stacks taken apart, if the `other` has its experts apart.
fn arranged_like<'a>(own: &'a Models, other: &Models) -> Vec<Cow<'a, Model>> {
    let mut names = other.models.iter().flat_map(|model| model.tensors.keys());
    let are_apart = names.any(|name| name.contains(".experts.0."));
    own.models
        .iter()
        .map(|model| if are_apart { llama4::unstacked(model) } else { Cow::Borrowed(model) })
        .collect()
}

fn check_overlap(paths: [&Path; 2], [a, b]: [&ByName<'_>; 2]) -> Result<()> {
    if a.keys().any(|name| b.contains_key(name)) {
        return Ok(());
    }
    let [first, second] = paths.map(Path::display);
    let [in_a, in_b] =
        [a, b].map(|side| side.keys().next().map_or("none".into(), |name| format!("`{name}`")));
    bail!(
        "{first} and {second} have no tensor in common: the names of one start with {in_a}, and the other's with {in_b}"
    )
}

type Pair<'a> = (&'a str, [&'a Values<'a>; 2]);

/// The tensors that can be compared, and what is wrong with the rest.
fn pair<'a>(a: &'a ByName<'a>, b: &'a ByName<'a>) -> (Vec<Pair<'a>>, Vec<Problem<'a>>) {
    let (mut pairs, mut problems) = (Vec::new(), Vec::new());
    for (name, in_a) in a {
        let Some(in_b) = b.get(name) else {
            problems.push(Problem::new(Kind::OnlyInA, name, "it is only in A"));
            continue;
        };
        let [first, second] = [in_a, in_b].map(Values::spec);
        if first.shape != second.shape {
            let message = format!("its shape is {:?} in A and {:?} in B", first.shape, second.shape);
            problems.push(Problem::new(Kind::Shape, name, message));
        } else if (first.dtype == DType::Complex64) != (second.dtype == DType::Complex64) {
            problems.push(Problem::new(Kind::Type, name, "it is complex in only one"));
        } else {
            pairs.push((&**name, [in_a, in_b]));
        }
    }
    let only_in_b = b.keys().filter(|name| !a.contains_key(*name));
    problems.extend(only_in_b.map(|name| Problem::new(Kind::OnlyInB, name, "it is only in B")));
    (pairs, problems)
}
