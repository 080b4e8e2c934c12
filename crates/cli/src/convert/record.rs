//! The record of a run, from which a later run can resume. It is a hidden folder beside the output.
//!
//! | entry | what it holds |
//! |---|---|
//! | `lock` | nothing; a run locks it |
//! | `job` | the command and the stamps of its inputs |
//! | `receipts` | a line for each finished file |
//! | `writing` | the file in progress |
//! | `staged/` | finished files, which wait until all are |
//! | `placing` | nothing; it marks the output as incomplete |

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use narrowcast_checkpoint::files::unfinished::PLACING;
use same_file::Handle;

use super::receipts::{JOB, Job, RECEIPTS, Receipt};

const LOCK: &str = "lock";
const WRITING: &str = "writing";
const STAGED: &str = "staged";

pub struct Record {
    folder: PathBuf,
    /// Held against a second run into the same place.
    lock: Option<Handle>,
}

impl Record {
    /// Takes the lock. `output` is what messages call the place.
    pub fn open(folder: PathBuf, output: &Path) -> Result<Self> {
        let path = folder.join(LOCK);
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).and_then(Handle::from_file);
        let lock = lock.with_context(|| format!("cannot write to {}", output.display()))?;
        // Not every file system has locks. A run that has just ended may have removed the file that we locked.
        let is_taken = matches!(lock.as_file().try_lock(), Err(TryLockError::WouldBlock));
        let is_current = Handle::from_path(&path).is_ok_and(|current| current == lock);
        ensure!(!is_taken && is_current, "another run is writing to {}", output.display());
        Ok(Self { folder, lock: Some(lock) })
    }

    /// Makes this the record of `job`.
    pub fn begin(&self, job: &Job) -> io::Result<()> {
        // A kill leaves it behind, and with the access of the file that it was to become.
        unless_missing(fs::remove_file(self.writing()))?;
        fs::write(self.writing(), serde_json::to_vec(job)?)?;
        fs::rename(self.writing(), self.folder.join(JOB))
    }

    pub fn add(&self, receipt: &Receipt) -> io::Result<()> {
        // The line break comes first, to end any line that a kill cut short.
        let line = format!("\n{}", serde_json::to_string(receipt)?);
        File::options().create(true).append(true).open(self.folder.join(RECEIPTS))?.write_all(line.as_bytes())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn writing(&self) -> PathBuf {
        self.folder.join(WRITING)
    }

    pub fn staged(&self, name: &Path) -> PathBuf {
        self.folder.join(STAGED).join(name)
    }

    pub fn is_placing(&self) -> bool {
        self.folder.join(PLACING).exists()
    }

    pub fn start_placing(&self) -> io::Result<()> {
        File::create(self.folder.join(PLACING)).map(drop)
    }

    /// From here on the output counts as complete, whatever else is left of the record.
    pub fn stop_placing(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(self.folder.join(PLACING)))
    }

    /// Removes the receipts and the files that wait.
    pub fn discard_files(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(self.folder.join(RECEIPTS)))?;
        unless_missing(fs::remove_dir_all(self.folder.join(STAGED)))
    }
}

impl Drop for Record {
    /// Gives back the room of the file in progress. A record from which nothing can be resumed goes altogether.
    fn drop(&mut self) {
        // What cannot be removed is hidden and harmless, and the next run replaces it.
        fs::remove_file(self.writing()).ok();
        if !self.folder.join(RECEIPTS).exists() && !self.is_placing() {
            fs::remove_file(self.folder.join(JOB)).ok();
            fs::remove_file(self.folder.join(LOCK)).ok();
            // Windows removes a file only once it is closed.
            self.lock = None;
            // Now the folder may be another run's, so it goes only if it is empty.
            fs::remove_dir(&self.folder).ok();
        }
    }
}

pub fn unless_missing(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
