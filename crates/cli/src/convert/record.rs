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

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use narrowcast_checkpoint::files::input::Stamp;
use narrowcast_checkpoint::files::json;
use narrowcast_checkpoint::files::unfinished::PLACING;
use same_file::Handle;
use serde::{Deserialize, Serialize};

use super::task::Tally;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const OTHER_VERSION: &str = "its record is of another version, or damaged";
const LOCK: &str = "lock";
const JOB: &str = "job";
const RECEIPTS: &str = "receipts";
const WRITING: &str = "writing";
const STAGED: &str = "staged";

pub type Tallies = BTreeMap<String, Tally>;

#[derive(Deserialize, Serialize)]
struct Job {
    /// Another version may give other bytes for the same command.
    version: String,
    command: String,
    /// Paths are kept as Rust prints them, since they need not be Unicode.
    inputs: Vec<(String, Stamp)>,
}

/// It counts only while a file with its stamp is in place.
#[derive(Deserialize, Serialize)]
pub struct Receipt {
    pub stamp: Stamp,
    pub tallies: Tallies,
    name: String,
}

pub struct Record {
    folder: PathBuf,
    /// Held against a second run into the same place.
    _lock: Handle,
    job: Job,
    receipts: HashMap<(String, Stamp), Receipt>,
    /// Why the run that left this record cannot be resumed.
    pub obstacle: Option<String>,
}

impl Record {
    /// Takes the lock, and reads what an earlier run of this job left. `output` is what messages call the place.
    pub fn open(folder: PathBuf, output: &Path, command: &str, inputs: &[(PathBuf, Stamp)]) -> Result<Self> {
        let path = folder.join(LOCK);
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).and_then(Handle::from_file);
        let lock = lock.with_context(|| format!("cannot write to {}", output.display()))?;
        // Not every file system has locks. A run that has just ended may have removed the file that we locked.
        let is_taken = matches!(lock.as_file().try_lock(), Err(TryLockError::WouldBlock));
        let is_current = Handle::from_path(&path).is_ok_and(|current| current == lock);
        ensure!(!is_taken && is_current, "another run is writing to {}", output.display());

        let printed = inputs.iter().map(|(path, stamp)| (format!("{path:?}"), *stamp));
        let job = Job { version: VERSION.into(), command: command.into(), inputs: printed.collect() };
        let mut record = Self { folder, _lock: lock, job, receipts: HashMap::new(), obstacle: None };
        record.read();
        Ok(record)
    }

    fn read(&mut self) {
        let Ok(receipts) = File::open(self.folder.join(RECEIPTS)) else { return };
        let earlier = json::read::<Job>(&self.folder.join(JOB));
        self.obstacle = earlier.map_or(Some(OTHER_VERSION.into()), |earlier| self.job.differs(&earlier));
        if self.obstacle.is_none() {
            // A kill can cut a line short.
            let lines = BufReader::new(receipts).lines().map_while(Result::ok);
            lines.flat_map(|line| serde_json::from_str(&line)).for_each(|receipt| self.keep(receipt));
        }
    }

    fn keep(&mut self, receipt: Receipt) {
        self.receipts.insert((receipt.name.clone(), receipt.stamp), receipt);
    }

    /// The receipt of the file `name`, if that has this stamp.
    pub fn receipt(&self, name: &Path, stamp: Stamp) -> Option<&Receipt> {
        self.receipts.get(&(format!("{name:?}"), stamp))
    }

    pub fn has_receipt_for(&self, name: &Path) -> bool {
        let name = format!("{name:?}");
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
        let receipt = Receipt { stamp, tallies, name: format!("{name:?}") };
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
        let has_receipts = self.folder.join(RECEIPTS).exists();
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
        if self.version != earlier.version {
            return Some(OTHER_VERSION.into());
        }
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
