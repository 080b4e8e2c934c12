//! Writes one safetensors file. Every offset is known beforehand, so all threads write at once.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use narrowcast_checkpoint::files::header::{self, Notes};
use narrowcast_checkpoint::files::input::{Input, starts_with};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::pieces::Grid;
use narrowcast_checkpoint::files::tensor::{Region, Spec};
use rayon::prelude::*;
use sync_file::{SyncFile, WriteAt};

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
    pub notes: Notes,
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

    /// The file's header, and its whole length.
    pub fn header(&self) -> Result<(Vec<u8>, u64)> {
        let specs: Vec<Spec> = self.tasks.iter().flat_map(|task| task.outputs()).collect();
        let (header, _) = header::write(&self.notes, &Vec::from_iter(&specs))?;
        let len = header.len() as u64 + specs.iter().map(Spec::byte_len).sum::<u64>();
        Ok((header, len))
    }

    /// Whether the file has the very tensors and notes that `write` would give it.
    pub fn has_same_header(&self, path: &Path) -> bool {
        self.header().is_ok_and(|(header, _)| starts_with(path, &header))
    }

    /// `path` is what messages call the file.
    pub fn write(&self, file: &File, path: &Path, workers: &Workers, bar: &ProgressBar) -> Result<Tallies> {
        let specs: Vec<Vec<Spec>> = self.tasks.iter().map(|task| task.outputs()).collect();
        let (header, offsets) = header::write(&self.notes, &specs.iter().flatten().collect::<Vec<_>>())?;
        let (file, mut offsets) = (SyncFile::from(file.try_clone()?), offsets.into_iter());
        let region = |(spec, offset): (&Spec, u64)| {
            let grid = Grid::flat(spec.len());
            Region { file: file.clone(), path, offset, dtype: spec.dtype, grid, column_pitch: None }
        };
        let regions =
            specs.iter().map(|specs| specs.iter().zip(offsets.by_ref()).map(region).collect::<Vec<_>>());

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
        let tallies = tallies?;
        // Until it has its header, no loader takes the file for whole.
        file.write_all_at(&header, 0).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(tallies)
    }
}
