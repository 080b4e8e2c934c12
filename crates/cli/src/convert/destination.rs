//! Puts files in place, each whole or not at all.
//!
//! Into an empty place, each file moves as soon as it is finished. If there is an old model to replace, the new files
//! wait in the record until all are finished, so that a failure leaves the old model as it was. So they do under
//! `--strict`, since the last tensor can still bring a warning.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use close_err::Closable;
use narrowcast_checkpoint::files::input::stamp;

use super::Guard;
use super::record::{Receipt, Record, Tallies, unless_missing};
use crate::arguments::Writing;

pub struct Destination<'a> {
    folder: &'a Path,
    record: Record,
    should_sync: bool,
    is_strict: bool,
    /// The files in the way, which are not from this job.
    replaced: Vec<PathBuf>,
    /// The finished files that wait in the record, in the order in which they are to appear.
    staged: Vec<PathBuf>,
}

impl<'a> Destination<'a> {
    /// For writing, or removing, the `targets` within `folder`. Old ones are removed in that order.
    pub fn open(
        writing: &Writing,
        folder: &'a Path,
        mut record: Record,
        targets: &[&Path],
        guard: &mut Guard<'_>,
    ) -> Result<Self> {
        let (mut replaced, mut seen) = (Vec::new(), HashSet::new());
        let cannot_resume = |cause| format!("the unfinished run there cannot be resumed, because {cause}");
        for name in targets.iter().filter(|name| seen.insert(**name)) {
            let path = folder.join(name);
            match fs::symlink_metadata(&path) {
                Ok(found) if found.is_dir() => bail!("{} is a folder", path.display()),
                Ok(_) if stamp(&path).is_ok_and(|stamp| record.receipt(name, stamp).is_some()) => {}
                Ok(_) if writing.force => replaced.push(path),
                Ok(_) => {
                    let changed = record.has_receipt_for(name).then(|| "that file has changed since".into());
                    let why = record
                        .obstacle
                        .take()
                        .or(changed)
                        .map(|cause| format!(" ({})", cannot_resume(cause)));
                    bail!("{} exists; pass --force to replace it{}", path.display(), why.unwrap_or_default())
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => bail!("cannot write {}: {error}", path.display()),
            }
        }
        if let Some(cause) = record.obstacle.clone() {
            guard.warn(format_args!(
                "{}: {}; starting again",
                writing.output.display(),
                cannot_resume(cause)
            ));
        }
        guard.check_strict()?;
        record.begin().with_context(|| format!("cannot write to {}", writing.output.display()))?;
        Ok(Self {
            folder,
            record,
            should_sync: !writing.no_sync,
            is_strict: writing.strict,
            replaced,
            staged: Vec::new(),
        })
    }

    /// The receipt of the file `name`, if an earlier run of this job finished it and it still passes `is_right`.
    pub fn resume(&mut self, name: &Path, is_right: impl Fn(&Path) -> bool) -> Option<&Receipt> {
        let receipt = |path: &Path| self.record.receipt(name, stamp(path).ok()?).filter(|_| is_right(path));
        let staged = receipt(&self.record.staged(name));
        self.staged.extend(staged.map(|_| name.into()));
        staged.or_else(|| receipt(&self.folder.join(name)))
    }

    /// `fill` gets an empty file, and the path that it will have.
    pub fn write(
        &mut self,
        name: &Path,
        fill: impl FnOnce(&File, &Path) -> Result<Tallies>,
    ) -> Result<Tallies> {
        let (path, writing) = (self.folder.join(name), self.record.writing());
        let cannot_write = || format!("cannot write {}", path.display());
        let file = File::create(&writing).with_context(cannot_write)?;
        let tallies = fill(&file, &path)?;
        let commit = || -> io::Result<Tallies> {
            if self.should_sync {
                file.sync_all()?;
            }
            // Network file systems report a full disk only now.
            file.close()?;
            let tallies = self.record.add_receipt(name, stamp(&writing)?, tallies)?;
            if self.replaced.is_empty() && self.staged.is_empty() && !self.is_strict {
                self.start_placing()?;
                self.rename(&writing, &path)?;
            } else {
                self.rename(&writing, &self.record.staged(name))?;
                self.staged.push(name.into());
            }
            Ok(tallies)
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

    /// Swaps the old model, if there is one, for the new one.
    pub fn finish(&self) -> io::Result<()> {
        self.start_placing()?;
        // A single file replaces the old one in one step. Of several, no mix of old and new may pass for a model.
        if !matches!((&self.replaced[..], &self.staged[..]), ([old], [new]) if *old == self.folder.join(new))
        {
            self.replaced.iter().try_for_each(|path| unless_missing(fs::remove_file(path)))?;
        }
        self.staged
            .iter()
            .try_for_each(|name| self.rename(&self.record.staged(name), &self.folder.join(name)))?;
        self.sync_folder(self.folder)?;
        self.record.stop_placing()?;
        self.sync_folder(self.record.folder())?;
        self.record.discard_files()
    }

    /// After a failure that the same command would meet again, gives back the room of the files that wait.
    pub fn abandon(&self) {
        if !self.record.is_placing() {
            self.record.discard_files().ok();
        }
    }

    fn start_placing(&self) -> io::Result<()> {
        if self.record.is_placing() {
            return Ok(());
        }
        self.record.start_placing()?;
        self.sync_folder(self.record.folder())
    }

    /// The folder is synced first, so that after a power failure no file is there without those that came before it.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let parent = to.parent().unwrap_or(self.folder);
        fs::create_dir_all(parent)?;
        self.sync_folder(self.folder)?;
        fs::rename(from, to)?;
        let mut subfolders = parent.ancestors().take_while(|folder| *folder != self.folder);
        subfolders.try_for_each(|folder| self.sync_folder(folder))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        // Windows, and some network file systems, cannot sync a folder.
        if !self.should_sync || cfg!(windows) {
            return Ok(());
        }
        match File::open(Path::new(".").join(folder))?.sync_all() {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
            synced => synced,
        }
    }
}
