//! The record of a run, from which a later run can resume. It is a hidden folder beside the output.
//!
//! | entry | what it holds |
//! |---|---|
//! | `lock` | nothing; a run locks it |
//! | `job` | the command and the stamps of its inputs |
//! | `receipts` | a line for each finished file |
//! | `writing` | the file in progress |
//! | `staged/` | finished files that wait until they can replace an old model |
//! | `placing` | nothing; it marks the output as incomplete |
//!
//! Format 1 had `lock`, the file in progress as `partial`, and a JSON file for each receipt.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use narrowcast_checkpoint::files::input::Stamp;
use narrowcast_checkpoint::files::json;
use narrowcast_checkpoint::files::unfinished::{PLACING, files_of_format_1};
use same_file::Handle;
use serde::{Deserialize, Serialize};

use super::task::Tally;

const LOCK: &str = "lock";
const JOB: &str = "job";
const RECEIPTS: &str = "receipts";
const WRITING: &str = "writing";
const STAGED: &str = "staged";

pub type Tallies = BTreeMap<String, Tally>;

/// A command and its options, which must be the same in a run that resumes another.
pub struct Command {
    pub text: String,
    /// Pieces of the text that format 1 has for it, unless its results have changed since.
    pub in_format_1: Option<Vec<String>>,
}

#[derive(Deserialize, Serialize)]
struct Job {
    command: String,
    /// Paths are kept as Rust prints them, since they need not be Unicode.
    inputs: Vec<(String, Stamp)>,
}

/// It counts only while a file with its stamp is in place.
#[derive(Deserialize, Serialize)]
pub struct Receipt {
    pub stamp: Stamp,
    pub tallies: Tallies,
    /// The version, the command and the inputs, which only format 1 has here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Format 1 has none, so there the stamp alone tells the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

pub struct Record {
    folder: PathBuf,
    /// Held against a second run into the same place.
    _lock: Handle,
    job: Job,
    receipts: HashMap<(Option<String>, Stamp), Receipt>,
    /// Why the run that left this record cannot be resumed.
    pub obstacle: Option<String>,
}

impl Record {
    /// Takes the lock, and reads what an earlier run of this job left. `output` is what messages call the place.
    pub fn open(
        folder: PathBuf,
        output: &Path,
        command: &Command,
        inputs: &[(PathBuf, Stamp)],
    ) -> Result<Self> {
        let path = folder.join(LOCK);
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).and_then(Handle::from_file);
        let lock = lock.with_context(|| format!("cannot write to {}", output.display()))?;
        // Not every file system has locks. A run that has just ended may have removed the file that we locked.
        let is_taken = matches!(lock.as_file().try_lock(), Err(TryLockError::WouldBlock));
        let is_current = Handle::from_path(&path).is_ok_and(|current| current == lock);
        ensure!(!is_taken && is_current, "another run is writing to {}", output.display());

        let printed = inputs.iter().map(|(path, stamp)| (format!("{path:?}"), *stamp));
        let job = Job { command: command.text.clone(), inputs: printed.collect() };
        let mut record = Self { folder, _lock: lock, job, receipts: HashMap::new(), obstacle: None };
        record.read_format_1(command, inputs);
        record.read();
        Ok(record)
    }

    fn read(&mut self) {
        let Ok(receipts) = File::open(self.folder.join(RECEIPTS)) else { return };
        let earlier = json::read::<Job>(&self.folder.join(JOB));
        self.obstacle =
            earlier.map_or(Some("its record cannot be read".into()), |earlier| self.job.differs(&earlier));
        if self.obstacle.is_none() {
            // A kill can cut a line short.
            let lines = BufReader::new(receipts).lines().map_while(Result::ok);
            lines.flat_map(|line| serde_json::from_str(&line)).for_each(|receipt| self.keep(receipt));
        }
    }

    fn read_format_1(&mut self, command: &Command, inputs: &[(PathBuf, Stamp)]) {
        let paths = files_of_format_1(&self.folder).into_iter().filter(|path| path.extension().is_some());
        let mut stamps = None;
        for receipt in paths.flat_map(|path| json::read::<Receipt>(&path)) {
            let job = receipt.job.as_deref().unwrap_or_default();
            // That release stamped only the model's own files, which come first.
            let stamps = stamps.get_or_insert_with(|| format!("{inputs:?}"));
            let earlier_stamps = job.find(" [(\"").map(|start| job[start + 1..].trim_end_matches(']'));
            if !command
                .in_format_1
                .as_ref()
                .is_some_and(|pieces| pieces.iter().all(|piece| job.contains(piece)))
            {
                self.obstacle = Some("it had another command or other options, in an earlier release".into());
            } else if !earlier_stamps.is_some_and(|earlier| stamps.starts_with(earlier)) {
                self.obstacle = Some("its input was another, or has changed since".into());
            } else {
                self.keep(Receipt { job: None, ..receipt });
            }
        }
    }

    fn keep(&mut self, receipt: Receipt) {
        self.receipts.insert((receipt.name.clone(), receipt.stamp), receipt);
    }

    /// The receipt of the file `name`, if that has this stamp.
    pub fn receipt(&self, name: &Path, stamp: Stamp) -> Option<&Receipt> {
        self.receipts.get(&(Some(format!("{name:?}")), stamp)).or_else(|| self.receipts.get(&(None, stamp)))
    }

    pub fn has_receipt_for(&self, name: &Path) -> bool {
        let name = Some(format!("{name:?}"));
        self.receipts.keys().any(|(other, _)| *other == name)
    }

    /// Makes this the record of the new job. Until now, the earlier run could still be resumed.
    pub fn begin(&mut self) -> io::Result<()> {
        if self.obstacle.is_some() {
            self.discard_files()?;
        }
        let mut job = serde_json::to_vec(&self.job)?;
        job.push(b'\n');
        fs::write(self.writing(), job)?;
        fs::rename(self.writing(), self.folder.join(JOB))
    }

    pub fn add_receipt(&self, name: &Path, stamp: Stamp, tallies: Tallies) -> io::Result<Tallies> {
        let receipt = Receipt { stamp, tallies, job: None, name: Some(format!("{name:?}")) };
        // The line break comes first, to end any line that a kill cut short.
        let line = format!("\n{}", serde_json::to_string(&receipt)?);
        File::options()
            .create(true)
            .append(true)
            .open(self.folder.join(RECEIPTS))?
            .write_all(line.as_bytes())?;
        Ok(receipt.tallies)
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
        files_of_format_1(&self.folder).into_iter().try_for_each(fs::remove_file)?;
        unless_missing(fs::remove_file(self.folder.join(PLACING)))
    }

    /// Removes the receipts and the files that wait.
    pub fn discard_files(&self) -> io::Result<()> {
        files_of_format_1(&self.folder).into_iter().try_for_each(fs::remove_file)?;
        unless_missing(fs::remove_file(self.folder.join(RECEIPTS)))?;
        unless_missing(fs::remove_dir_all(self.folder.join(STAGED)))
    }
}

impl Drop for Record {
    /// Gives back the room of the file in progress. A record from which nothing can be resumed goes altogether.
    fn drop(&mut self) {
        // What cannot be removed is hidden and harmless, and the next run replaces it.
        fs::remove_file(self.writing()).ok();
        let has_receipts = self.folder.join(RECEIPTS).exists() || !files_of_format_1(&self.folder).is_empty();
        if !has_receipts && !self.is_placing() {
            fs::remove_file(self.folder.join(JOB)).ok();
            // Once the lock has gone, the folder may be another run's, so it goes only if it is empty.
            fs::remove_file(self.folder.join(LOCK)).ok();
            fs::remove_dir(&self.folder).ok();
        }
    }
}

impl Job {
    fn differs(&self, earlier: &Self) -> Option<String> {
        if self.command != earlier.command {
            return Some(format!("it was `{}`", earlier.command));
        }
        match self.inputs.iter().zip(&earlier.inputs).find(|(now, then)| now != then) {
            None if self.inputs.len() == earlier.inputs.len() => None,
            Some(((path, _), (earlier_path, _))) if path == earlier_path => {
                Some(format!("{path} has changed since"))
            }
            _ => Some("it read other files".into()),
        }
    }
}

pub fn unless_missing(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
