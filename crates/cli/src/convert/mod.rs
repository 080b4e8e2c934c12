//! From one checkpoint to another. A command says what becomes of each tensor, and this writes the files and reports.

mod destination;
mod gguf;
mod guard;
mod old_model;
mod other_files;
mod outcome;
mod plan;
mod protection;
mod reason;
mod receipts;
mod record;
mod report;
mod shard;
pub mod task;
mod wholeness;
mod writer;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use narrowcast_checkpoint::container::gguf::has_extension;
use narrowcast_checkpoint::files::folder::Role;
use narrowcast_checkpoint::files::models::Models;
use narrowcast_checkpoint::layouts::config::MODELOPT_FILE;

pub use self::gguf::GgufOutput;
pub use self::guard::Guard;
use self::other_files::OtherFiles;
pub use self::outcome::Outcome;
pub use self::plan::Change;
use self::plan::{Place, Plan};
pub use self::reason::Reason;
use self::report::Report;
use self::writer::Writer;
use crate::arguments::{Fault, Writing};
use crate::terminal::{counted, say, say_json};
use crate::workers::Workers;

pub struct Conversion<'a> {
    pub writing: &'a Writing,
    pub checkpoint: &'a Models,
    /// With the options that must be the same in a run that resumes another.
    pub command: String,
    /// One model, or the components of a pipeline.
    pub models: Vec<Change<'a>>,
    /// Further files of weights in the folder. Those that are not here are copied.
    pub companions: Vec<Change<'a>>,
    /// All that the folder holds besides the models, companions included.
    pub files: &'a [(PathBuf, Role)],
    /// There is one if the input is a GGUF file.
    pub gguf: Option<GgufOutput>,
}

/// What a command has to say of its run.
pub trait Reporter {
    /// The damage that only the values can show, each with its cause.
    fn faults(&self, outcome: &Outcome) -> Vec<(Fault, String)>;

    /// What they show of the input that the run did not make worse.
    fn warnings(&self, _outcome: &Outcome) -> Vec<String> {
        Vec::new()
    }

    /// The first lines of its output.
    fn summary(&self, outcome: &Outcome, is_dry_run: bool) -> Vec<String>;
}

impl Conversion<'_> {
    pub fn run(&self, workers: &Workers, mut guard: Guard<'_>, reporter: &dyn Reporter) -> Result<()> {
        let (writing, (folder, place)) = (self.writing, self.place()?);
        let plan = self.plan(place)?;
        let requantized = self.models.iter().filter(|change| change.is_requantized);
        let outdated = Vec::from_iter(requantized.map(|change| change.model.within().join(MODELOPT_FILE)));
        let written =
            plan.texts.iter().map(|text| &*text.0).chain(plan.shards.iter().map(|shard| shard.name));
        // A single file takes nothing along.
        let files = if matches!(place, Place::OneFile(_)) { &[] } else { self.files };
        let others = OtherFiles::sort(self.checkpoint.root(), files, &written.collect(), &outdated)?;

        let byte_lens = [self.changes().map(|change| change.model.byte_len()).sum(), plan.byte_len];
        let mut outcome = Outcome { byte_lens, ..Outcome::default() };
        let writer = Writer::new(self, (&plan, &others), (folder, place))?;
        wholeness::check(self, place, &mut guard)?;
        if writing.dry_run {
            writer.rehearse(&mut guard)?;
        } else {
            writer.write(workers, &mut outcome, &mut guard, reporter)?;
        }

        let report = || Report::new(self, (&plan, &others), &outcome, &guard.warnings);
        if writing.common.json {
            say_json(&report()?)?;
        } else {
            if writing.dry_run {
                report()?.say()?;
            }
            let resumed = (outcome.resumed > 0)
                .then(|| format!("Kept {} from the last run.", counted(outcome.resumed, "finished shard")));
            let summary = reporter.summary(&outcome, writing.dry_run);
            summary.into_iter().chain(resumed).chain(others.remarks()).try_for_each(say)?;
        }
        Ok(())
    }

    fn changes(&self) -> impl Iterator<Item = &Change<'_>> {
        self.models.iter().chain(&self.companions)
    }

    /// The folder that is written to, and the output's place in it.
    fn place(&self) -> Result<(&Path, Place<'_>)> {
        let (output, is_from_file) = (&*self.writing.output, self.models[0].model.folder.is_none());
        let is_one_file = has_extension(output)
            || (output.extension().is_some_and(|end| end == "safetensors") && !output.is_dir());
        ensure!(!is_one_file || is_from_file, "IN is a folder, so OUT must be one too");
        Ok(match (output.parent(), output.file_name()) {
            (Some(parent), Some(name)) if is_one_file => (parent, Place::OneFile(name.as_ref())),
            _ if is_from_file => (output, Place::SingleShard),
            _ => (output, Place::Folder("".as_ref())),
        })
    }

    fn plan<'p>(&'p self, place: Place<'p>) -> Result<Plan<'p>> {
        let mut plan = Plan::default();
        if let Some(gguf) = &self.gguf {
            plan.add_gguf(&self.models[0], place, gguf);
            return Ok(plan);
        }
        for (changes, is_companion) in [(&self.companions, true), (&self.models, false)] {
            for change in changes {
                let own = change.model.folder.as_deref().map(|own| own.strip_prefix(&self.writing.input));
                plan.add(change, own.transpose()?.map_or(place, Place::Folder), is_companion)?;
            }
        }
        Ok(plan)
    }
}
