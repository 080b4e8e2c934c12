//! What the record of an earlier run says that it finished.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use narrowcast_checkpoint::files::input::{Stamp, stamp};
use narrowcast_checkpoint::files::json;
use serde::{Deserialize, Serialize};

use super::task::Tally;

pub const JOB: &str = "job";
pub const RECEIPTS: &str = "receipts";
const OTHER_VERSION: &str = "its record is of another version, or damaged";

pub type Tallies = BTreeMap<String, Tally>;

/// All that must be the same in a run that resumes another.
#[derive(Deserialize, Serialize)]
pub struct Job {
    /// Another version may give other bytes for the same command.
    version: String,
    command: String,
    /// Paths are kept as Rust prints them, since they need not be Unicode.
    inputs: Vec<(String, Stamp)>,
}

impl Job {
    pub fn new(command: String, inputs: &[(PathBuf, Stamp)]) -> std::io::Result<Self> {
        let printed = inputs.iter().map(|(path, stamp)| Ok((format!("{:?}", path.canonicalize()?), *stamp)));
        let inputs = printed.collect::<std::io::Result<_>>()?;
        Ok(Self { version: env!("CARGO_PKG_VERSION").into(), command, inputs })
    }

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

/// It counts only while a file with its stamp is in place.
#[derive(Deserialize, Serialize)]
pub struct Receipt {
    name: String,
    stamp: Stamp,
    pub tallies: Tallies,
}

impl Receipt {
    pub fn new(name: &Path, stamp: Stamp, tallies: Tallies) -> Self {
        Self { name: format!("{name:?}"), stamp, tallies }
    }
}

#[derive(Default)]
pub struct Receipts {
    /// A file that was written again has only its last one.
    by_name: HashMap<String, Receipt>,
    /// Why the run that left them cannot be resumed.
    pub obstacle: Option<String>,
}

impl Receipts {
    /// Those in the folder `record`, if they are of this `job`.
    pub fn read(record: &Path, job: &Job) -> Self {
        let Ok(receipts) = File::open(record.join(RECEIPTS)) else { return Self::default() };
        let earlier = json::read::<Job>(&record.join(JOB));
        let obstacle = earlier.map_or(Some(OTHER_VERSION.into()), |earlier| job.differs(&earlier));
        // A kill can cut a line short.
        let lines = BufReader::new(receipts).lines().map_while(Result::ok).take_while(|_| obstacle.is_none());
        let receipts = lines.flat_map(|line| serde_json::from_str::<Receipt>(&line));
        Self { by_name: receipts.map(|receipt| (receipt.name.clone(), receipt)).collect(), obstacle }
    }

    /// That of the file `name`, if what is at `path` is still the file that was finished.
    pub fn of(&self, name: &Path, path: &Path) -> Option<&Receipt> {
        let receipt = self.by_name.get(&format!("{name:?}"))?;
        stamp(path).is_ok_and(|stamp| stamp == receipt.stamp).then_some(receipt)
    }

    /// Why a file `name` that has no receipt which counts is not taken over, if an earlier run has to do with it.
    pub fn why_not_resumed(&self, name: &Path) -> Option<String> {
        let is_changed = self.by_name.contains_key(&format!("{name:?}"));
        self.obstacle.as_deref().or(is_changed.then_some("that file has changed since")).map(cannot_resume)
    }
}

pub fn cannot_resume(cause: &str) -> String {
    format!("the unfinished run there cannot be resumed, because {cause}")
}
