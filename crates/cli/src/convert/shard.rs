//! Writes one safetensors file. Every offset is known beforehand, so all threads write at once.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rayon::prelude::*;
use sync_file::{SyncFile, WriteAt};

use super::destination::Tallies;
use super::task::{Tally, Task};
use crate::checkpoint::header::{self, Notes};
use crate::checkpoint::pieces::Grid;
use crate::checkpoint::tensor::{Region, Spec};
use crate::workers::Workers;

/// `path` is what messages call the file.
pub fn write(
    (file, path): (&File, &Path),
    notes: &Notes,
    tasks: &[&dyn Task],
    workers: &Workers,
    bar: &ProgressBar,
) -> Result<Tallies> {
    let specs: Vec<Vec<Spec>> = tasks.iter().map(|task| task.outputs()).collect();
    let (header, offsets) = header::write(notes, &specs.iter().flatten().collect::<Vec<_>>())?;
    let (file, mut offsets) = (SyncFile::from(file.try_clone()?), offsets.into_iter());
    let mut regions = |specs: &Vec<Spec>| -> Vec<Region<'_>> {
        let region = |(spec, offset): (&Spec, u64)| Region {
            file: file.clone(),
            path,
            offset,
            dtype: spec.dtype,
            grid: Grid::flat(spec.len()),
        };
        specs.iter().zip(offsets.by_ref()).map(region).collect()
    };
    let regions: Vec<_> = specs.iter().map(&mut regions).collect();

    // One at a time and in order, so that both files are gone through from front to back.
    let tallies = tasks.iter().zip(&regions).par_bridge().map(|(task, regions)| {
        let source = &task.source().spec;
        let tally = task.run(workers, regions).with_context(|| format!("`{}`", source.name))?;
        bar.inc(source.byte_len());
        Ok((source.name.clone(), tally))
    });
    let mut tallies: Tallies = tallies.collect::<Result<_>>()?;
    tallies.retain(|_, tally| *tally != Tally::default());
    // Until it has its header, no loader takes the file for whole.
    file.write_all_at(&header, 0).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(tallies)
}
