//! Puts a model's files in place, all of them or none.
//!
//! The new files wait in the record until all are finished, because the last tensor can still be refused.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use close_err::Closable;
use narrowcast_checkpoint::files::input::stamp;
use narrowcast_checkpoint::files::replace;

use super::old_model::OldModel;
use super::receipts::{Receipt, Receipts, Tallies};
use super::record::{Record, unless_missing};

pub struct Destination<'a> {
    folder: &'a Path,
    record: Record,
    receipts: Receipts,
    old: OldModel,
    should_sync: bool,
    /// The finished files that wait in the record, in the order in which they are to appear.
    staged: Vec<PathBuf>,
}

impl<'a> Destination<'a> {
    pub fn new(
        folder: &'a Path,
        record: Record,
        receipts: Receipts,
        old: OldModel,
        should_sync: bool,
    ) -> Self {
        Self { folder, record, receipts, old, should_sync, staged: Vec::new() }
    }

    /// The tallies of the file `name`, if an earlier run of this job finished it and it still passes `is_right`.
    pub fn resume(&mut self, name: &Path, is_right: impl Fn(&Path) -> bool) -> Option<Tallies> {
        let receipt = |path: &Path| self.receipts.of(name, path).filter(|_| is_right(path));
        let staged = receipt(&self.record.staged(name));
        self.staged.extend(staged.map(|_| name.into()));
        staged.or_else(|| receipt(&self.folder.join(name))).map(|receipt| receipt.tallies.clone())
    }

    /// `fill` gets an empty file, and the path that it will have. Unless it replaces another, that file is open to no
    /// one who cannot read its `source`.
    pub fn write(
        &mut self,
        name: &Path,
        source: &Path,
        fill: impl FnOnce(&File, &Path) -> Result<Tallies>,
    ) -> Result<Tallies> {
        let (path, writing, staged) =
            (self.folder.join(name), self.record.writing(), self.record.staged(name));
        let cannot_write = || format!("cannot write {}", path.display());
        let mode =
            fs::metadata(source).map_or(replace::ANYONE, |source| replace::mode(&source)) & self.old.mode;
        let file = replace::old_file(&path).and_then(|old| replace::create(&writing, old.as_ref(), mode));
        let file = file.with_context(cannot_write)?;
        let tallies = fill(&file, &path)?;
        let commit = || -> io::Result<Tallies> {
            self.close(file)?;
            let receipt = Receipt::new(name, stamp(&writing)?, tallies);
            self.record.add(&receipt)?;
            rename(&writing, &staged).map(|()| receipt.tallies)
        };
        let tallies = commit().with_context(cannot_write)?;
        self.staged.push(name.into());
        Ok(tallies)
    }

    /// Like `write`, for a file that has no tensors.
    pub fn write_plain(
        &mut self,
        name: &Path,
        source: &Path,
        fill: impl FnOnce(&mut &File) -> io::Result<()>,
    ) -> Result<()> {
        let fill = |mut file: &File, path: &Path| {
            fill(&mut file)
                .with_context(|| format!("cannot write {}", path.display()))
                .map(|()| Tallies::new())
        };
        self.write(name, source, fill).map(drop)
    }

    /// Swaps the old model, if there is one, for the new one.
    pub fn finish(&self) -> io::Result<()> {
        let (mut moves, mut copies) = (Vec::new(), Vec::new());
        for name in &self.staged {
            let (path, mut from) = (self.folder.join(name), self.record.staged(name));
            let to = replace::target(&path)?;
            // A link may lead to another file system, or to a folder that cannot be written.
            if to != path {
                let (mut copy, path) = replace::beside(&to, self.old.mode)?.into_parts();
                io::copy(&mut File::open(&from)?, &mut copy)?;
                self.close(copy)?;
                from = path.to_path_buf();
                copies.push(path);
            }
            moves.push((from, to));
        }
        self.record.start_placing()?;
        self.sync_folders([self.record.folder()])?;
        // A single file replaces the old one in one step. Of several, no mix of old and new may pass for a model.
        if !matches!((&self.old.files[..], &moves[..]), ([old], [(_, new)]) if old == new) {
            self.old.files.iter().try_for_each(|path| unless_missing(fs::remove_file(path)))?;
            self.sync_folders(self.old.files.iter().filter_map(|path| path.parent()))?;
        }
        moves.iter().try_for_each(|(from, to)| rename(from, to))?;
        let made =
            self.staged.iter().flat_map(|name| name.ancestors().skip(1)).map(|up| self.folder.join(up));
        self.sync_folders(moves.iter().filter_map(|(_, to)| to.parent()).map(PathBuf::from).chain(made))?;
        self.record.stop_placing()?;
        self.sync_folders([self.record.folder()])?;
        self.record.discard_files()
    }

    /// After a failure that the same command would meet again, gives back the room of the files that wait.
    pub fn abandon(&self) {
        if !self.record.is_placing() {
            self.record.discard_files().ok();
        }
    }

    fn close(&self, file: File) -> io::Result<()> {
        if self.should_sync {
            file.sync_all()?;
        }
        // Network file systems report a full disk only now.
        file.close()
    }

    fn sync_folders(&self, folders: impl IntoIterator<Item: AsRef<Path> + Ord>) -> io::Result<()> {
        // Windows, and some network file systems, cannot sync a folder.
        if !self.should_sync || cfg!(windows) {
            return Ok(());
        }
        BTreeSet::from_iter(folders).into_iter().try_for_each(|folder| {
            match File::open(Path::new(".").join(folder)).and_then(|folder| folder.sync_all()) {
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
                    Ok(())
                }
                synced => synced,
            }
        })
    }
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::rename(from, to)
}
