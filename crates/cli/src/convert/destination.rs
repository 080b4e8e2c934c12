//! Puts files in place, each whole or not at all, and keeps a record from which a run can resume.
//!
//! The record is a hidden folder beside the output. It holds the job, the file in progress, and a receipt for
//! each finished file. A run that completes removes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use close_err::Closable;
use serde::{Deserialize, Serialize};

use super::task::Tally;
use crate::arguments::Paths;
use crate::checkpoint::json;
use crate::checkpoint::model::{CONFIG, Model, UNFINISHED};

pub type Tallies = BTreeMap<String, Tally>;

/// A file's length and time, which tell whether it is still the same.
type Stamp = (u64, SystemTime);

#[derive(Deserialize, Serialize)]
struct Receipt {
    job: String,
    stamp: Stamp,
    tallies: Tallies,
}

pub struct Destination<'a> {
    folder: &'a Path,
    record: PathBuf,
    /// Held against a second run into the same place.
    lock: File,
    /// The command, and the stamps of its inputs.
    job: String,
    targets: &'a [&'a Path],
    /// Files to be replaced. They stay until the first new one is ready, and then all go, so that no mix of
    /// old and new can pass for a model.
    replaced: Vec<PathBuf>,
}

impl<'a> Destination<'a> {
    /// For writing, or removing, the `targets` within `folder`. `others` are the inputs beside the model's own.
    pub fn open(
        paths: &Paths,
        folder: &'a Path,
        command: &str,
        model: &Model,
        others: &[PathBuf],
        targets: &'a [&'a Path],
    ) -> Result<Self> {
        let mut inputs: Vec<PathBuf> = model.shards.iter().map(|shard| shard.path.to_path_buf()).collect();
        inputs.extend(model.config.as_ref().map(|_| paths.input.join(CONFIG)));
        inputs.extend(model.index.as_ref().map(|(name, _)| paths.input.join(name)));
        let stamps = inputs
            .iter()
            .map(|path| Ok((path.canonicalize()?, stamp(path)?)))
            .collect::<io::Result<Vec<_>>>()?;
        let job = format!("{} {command} {stamps:?}", env!("CARGO_PKG_VERSION"));
        inputs.extend(others.iter().map(|name| paths.input.join(name)));
        protect_inputs(paths, &inputs, targets.iter().map(|name| folder.join(name)))?;

        // One folder can take several single files at once.
        let mut record = folder.join(UNFINISHED).into_os_string();
        if folder != paths.output {
            record.extend(["-".as_ref(), paths.output.file_name().unwrap_or_default()]);
        }
        let (record, mut replaced) = (PathBuf::from(record), Vec::new());
        for name in targets.iter().filter(|name| finished(folder, &record, &job, targets, name).is_none()) {
            let path = folder.join(name);
            match fs::symlink_metadata(&path) {
                Ok(found) if found.is_dir() => bail!("{} is a folder", path.display()),
                Ok(_) if !paths.force => bail!("{} exists; pass --force to replace it", path.display()),
                Ok(_) if !replaced.contains(&path) => replaced.push(path),
                _ => {}
            }
        }
        let lock = fs::create_dir_all(&record).and_then(|()| File::create(record.join("lock")));
        let lock = lock.with_context(|| format!("cannot write to {}", paths.output.display()))?;
        // Not every file system has locks.
        let is_taken = matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
        ensure!(!is_taken, "another run is writing to {}", paths.output.display());
        Ok(Self { folder, record, lock, job, targets, replaced })
    }

    /// What was reported of the file `name`, if an earlier run of this job finished it.
    pub fn finished(&self, name: &Path) -> Option<Tallies> {
        finished(self.folder, &self.record, &self.job, self.targets, name)
    }

    /// `fill` gets an empty file, and the path that it will have.
    pub fn write(
        &mut self,
        name: &Path,
        fill: impl FnOnce(&File, &Path) -> Result<Tallies>,
    ) -> Result<Tallies> {
        let (path, partial) = (self.folder.join(name), self.record.join("partial"));
        let cannot_write = || format!("cannot write {}", path.display());
        let file = File::create(&partial).with_context(cannot_write)?;
        let tallies = fill(&file, &path)?;
        let commit = || -> Result<Tallies> {
            // Network file systems report a full disk only now.
            file.close()?;
            self.replaced.drain(..).try_for_each(fs::remove_file)?;
            // The receipt comes first, and counts only once a file with its stamp is in place.
            let receipt = Receipt { job: self.job.clone(), stamp: stamp(&partial)?, tallies };
            fs::write(receipt_path(&self.record, self.targets, name), serde_json::to_vec(&receipt)?)?;
            fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
            fs::rename(&partial, &path)?;
            Ok(receipt.tallies)
        };
        commit().with_context(cannot_write)
    }

    /// Like `write`, for a file that has no tensors.
    pub fn write_plain(
        &mut self,
        name: &Path,
        fill: impl FnOnce(&mut &File) -> io::Result<()>,
    ) -> Result<()> {
        let fill = |mut file: &File, path: &Path| {
            fill(&mut file)
                .with_context(|| format!("cannot write {}", path.display()))
                .map(|()| Tallies::new())
        };
        self.write(name, fill).map(drop)
    }

    pub fn close(self) -> io::Result<()> {
        self.lock.unlock().ok();
        fs::remove_dir_all(&self.record)
    }
}

impl Drop for Destination<'_> {
    /// After a failure, gives back the room of the file in progress. A record with no receipt goes altogether.
    fn drop(&mut self) {
        // What cannot be removed is hidden, and is replaced by the next run.
        fs::remove_file(self.record.join("partial")).ok();
        if fs::read_dir(&self.record).is_ok_and(|entries| entries.count() == 1) {
            fs::remove_dir_all(&self.record).ok();
        }
    }
}

fn finished(folder: &Path, record: &Path, job: &str, targets: &[&Path], name: &Path) -> Option<Tallies> {
    let receipt: Receipt = json::read(&receipt_path(record, targets, name)).ok()?;
    (receipt.job == job && receipt.stamp == stamp(&folder.join(name)).ok()?).then_some(receipt.tallies)
}

fn receipt_path(record: &Path, targets: &[&Path], name: &Path) -> PathBuf {
    record.join(format!("{}.json", targets.iter().take_while(|target| **target != name).count()))
}

fn stamp(path: &Path) -> io::Result<Stamp> {
    let metadata = fs::metadata(path)?;
    Ok((metadata.len(), metadata.modified()?))
}

/// Refuses an output that would replace an input, or the file behind an input's link, or add to its folder.
fn protect_inputs(paths: &Paths, inputs: &[PathBuf], targets: impl Iterator<Item = PathBuf>) -> Result<()> {
    let mut protected = BTreeSet::new();
    for input in inputs {
        protected.extend([input.canonicalize()?, place(input)?]);
    }
    let folder = paths.input.canonicalize()?;
    // The files around a single one may be the rest of its model.
    ensure!(
        folder.is_dir() || place(&paths.input)?.parent() != paths.output.canonicalize().ok().as_deref(),
        "writing a model into {} would change the input's folder; choose another, or a name that ends in .safetensors",
        paths.output.display()
    );
    for target in targets {
        let place = place(&target)?;
        let is_input = protected.contains(&place) || place.starts_with(&folder);
        ensure!(!is_input, "{} would change the input; choose an OUT outside it", target.display());
    }
    Ok(())
}

/// Where the entry `path` lies, or would lie, with the links of its folders followed but not its own.
fn place(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(last)) = (path.parent(), path.components().next_back()) else { return Ok(path) };
    let mut place = folder.canonicalize().or_else(|_| place(folder))?;
    match path.file_name() {
        Some(_) => place.push(last),
        None => drop(place.pop()),
    }
    Ok(place)
}
