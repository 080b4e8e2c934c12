//! The tasks whose outputs make up one file, which all threads write at once.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use narrowcast_checkpoint::Metadata;
use narrowcast_checkpoint::container::Outline;
use narrowcast_checkpoint::container::gguf::Notes;
use narrowcast_checkpoint::files::input::Input;
use narrowcast_checkpoint::files::model::Model;
use rayon::prelude::*;

use super::receipts::Tallies;
use super::task::{Tally, Task};
use crate::workers::Workers;

pub struct Shard<'a> {
    /// Within the output's folder.
    pub name: &'a Path,
    pub model: &'a Model,
    pub source: &'a Input,
    /// Whether it is a further file beside the model's own shards.
    pub is_companion: bool,
    pub metadata: Metadata,
    /// With these, it is a GGUF file.
    pub notes: Option<Notes>,
    pub tasks: Vec<&'a dyn Task>,
}

/// What messages call a tensor. One in the file of a `companion` may have the name of one of the model's own.
pub fn label(model: &Model, companion: Option<&Path>, name: &str) -> String {
    companion.map_or_else(|| model.full_name(name).into(), |file| format!("{name} in {}", file.display()))
}

impl Shard<'_> {
    pub fn input_len(&self) -> u64 {
        self.tasks.iter().map(|task| task.input_len()).sum()
    }

    pub fn label(&self, name: &str) -> String {
        label(self.model, self.is_companion.then_some(self.name), name)
    }

    pub fn outline(&self) -> Result<Outline> {
        let outputs =
            self.tasks.iter().flat_map(|task| task.outputs().into_iter().map(|spec| (spec, task.blocks())));
        match &self.notes {
            Some(notes) => Outline::gguf(notes, outputs.collect()),
            None => Outline::new(&self.metadata, outputs.map(|output| output.0).collect()),
        }
    }

    /// `path` is what messages call the file.
    pub fn write(&self, file: &File, path: &Path, workers: &Workers, bar: &ProgressBar) -> Result<Tallies> {
        self.outline()?.write(file, path, |regions| {
            let regions = self.tasks.iter().map(|task| Vec::from_iter(regions.take(task.outputs().len())));
            // One at a time and in order, so that both files are gone through from front to back.
            let tallies = self.tasks.iter().zip(regions).par_bridge().map(|(task, regions)| {
                let source = &task.source().spec;
                let tally =
                    task.run(workers, &regions).with_context(|| format!("`{}`", self.label(&source.name)))?;
                bar.inc(task.input_len());
                Ok((tally != Tally::default()).then(|| (source.name.clone(), tally)))
            });
            let tallies = tallies.filter_map(Result::transpose).collect::<Result<Tallies>>();
            // A change of the input is the true cause of any other error that it brought about.
            self.source.check_unchanged()?;
            tallies
        })
    }
}
