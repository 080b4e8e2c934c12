//! Carries out a plan: checks that it harms nothing, takes the output's lock, and writes each file in turn.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use narrowcast_checkpoint::files::input::{Stamp, stamp};
use narrowcast_checkpoint::files::names::CONFIG;
use narrowcast_checkpoint::files::unfinished::RECORD;

use super::destination::Destination;
use super::old_model::{NewModel, OldModel};
use super::other_files::OtherFiles;
use super::plan::{Place, Plan};
use super::protection::Protected;
use super::receipts::{Job, Receipts, cannot_resume};
use super::record::Record;
use super::{Conversion, Guard, Outcome, Reporter};
use crate::arguments::Fault;
use crate::workers::{Workers, progress};

pub struct Writer<'a> {
    conversion: &'a Conversion<'a>,
    plan: &'a Plan<'a>,
    others: &'a OtherFiles<'a>,
    new: NewModel<'a>,
    job: Job,
    protected: Protected,
    record: PathBuf,
}

impl<'a> Writer<'a> {
    /// Changes nothing yet.
    pub fn new(
        conversion: &'a Conversion<'a>,
        (plan, others): (&'a Plan<'a>, &'a OtherFiles<'a>),
        (folder, place): (&'a Path, Place<'_>),
    ) -> Result<Self> {
        let (mut record, mut homes) = (folder.join(RECORD).into_os_string(), Vec::new());
        match place {
            // One folder can take several single files at once.
            Place::OneFile(name) => record.extend(["-".as_ref(), name.as_os_str()]),
            _ => homes.extend(
                conversion.models.iter().map(|change| (change.model.within(), change.config.as_ref())),
            ),
        }
        let texts = plan.texts.iter().rev().map(|text| &*text.0);
        let files =
            Vec::from_iter(texts.chain(plan.shards.iter().map(|shard| shard.name)).chain(others.copied()));

        let (writing, inputs) = (conversion.writing, inputs(conversion)?);
        let copied = others.copied().map(|name| conversion.checkpoint.root().join(name));
        let copied = copied.chain(conversion.gguf.iter().filter_map(|gguf| gguf.importance.clone()));
        let protected = Protected::new(writing, inputs.iter().map(|(path, _)| path.clone()).chain(copied))?;
        files.iter().try_for_each(|name| protected.check(&folder.join(name)).map(drop))?;
        // An override changes what is converted, and what a finished shard may hold.
        let allowed = writing.common.allow.iter().map(|fault| format!(" --allow {fault}"));
        let job = Job::new(conversion.command.clone() + &String::from_iter(allowed), &inputs)?;
        let new = NewModel { folder, files, homes };
        Ok(Self { conversion, plan, others, new, job, protected, record: record.into() })
    }

    /// Fails where a real run would before it reads a value.
    pub fn rehearse(&self, guard: &mut Guard<'_>) -> Result<()> {
        let folder = Path::new(".").join(self.new.folder);
        let nearest = folder.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(&folder);
        // A file with no name leaves no trace, and no look at the permissions is as sure.
        tempfile::tempfile_in(nearest)
            .map_err(|error| io::Error::from(error.kind()))
            .with_context(|| format!("cannot write to {}", self.conversion.writing.output.display()))?;
        self.survey(guard).map(drop)
    }

    pub fn write(
        &self,
        workers: &Workers,
        outcome: &mut Outcome,
        guard: &mut Guard<'_>,
        reporter: &dyn Reporter,
    ) -> Result<()> {
        guard.check_strict()?;
        let made = Vec::from_iter(self.new.folder.ancestors().take_while(|folder| !folder.exists()));
        let written = self.open(guard).and_then(|mut destination| {
            let check = |found: &Outcome| {
                reporter.faults(found).into_iter().try_for_each(|(fault, cause)| guard.check(fault, cause))
            };
            let written = self.write_files(workers, outcome, &mut destination, check).and_then(|()| {
                reporter.faults(outcome).into_iter().for_each(|(_, cause)| guard.warn(cause));
                reporter.warnings(outcome).into_iter().for_each(|warning| guard.warn(warning));
                guard.check_strict()?;
                let output = self.conversion.writing.output.display();
                destination.finish().with_context(|| format!("cannot finish {output}"))
            });
            // A full disk can be cleared, but bad input stays bad.
            written.inspect_err(|error| {
                if !error.root_cause().is::<io::Error>() {
                    destination.abandon();
                }
            })
        });
        // A folder goes only if it is empty.
        written.inspect_err(|_| made.iter().for_each(|folder| drop(fs::remove_dir(folder))))
    }

    /// What is in the output's folder already.
    fn survey(&self, guard: &mut Guard<'_>) -> Result<(Receipts, OldModel)> {
        let (writing, receipts) = (self.conversion.writing, Receipts::read(&self.record, &self.job));
        let old = OldModel::find(&self.new, &self.protected, &receipts, writing.force)?;
        // It may have been put there on purpose, so it is not ours to remove.
        if let Some(path) = self.new.stale_variant(&old) {
            let cause = format!(
                "{} is of another model, and would be read under the new config; remove it",
                path.display()
            );
            guard.refuse(Fault::Unloadable, cause)?;
        }
        if let Some(cause) = &receipts.obstacle {
            guard.warn(format_args!(
                "{}: {}; starting again",
                writing.output.display(),
                cannot_resume(cause)
            ));
        }
        guard.check_strict().map(|()| (receipts, old))
    }

    fn open(&self, guard: &mut Guard<'_>) -> Result<Destination<'a>> {
        let writing = self.conversion.writing;
        let record = Record::open(self.record.clone(), &writing.output)?;
        // Only with the lock held is it certain what the folder has.
        let (receipts, old) = self.survey(guard)?;
        let discarded = if receipts.obstacle.is_some() { record.discard_files() } else { Ok(()) };
        let begun = discarded.and_then(|()| record.begin(&self.job));
        begun.with_context(|| format!("cannot write to {}", writing.output.display()))?;
        Ok(Destination::new(self.new.folder, record, receipts, old, !writing.no_sync))
    }

    /// `check` gets what was found in each shard, so that a long run fails early.
    fn write_files(
        &self,
        workers: &Workers,
        outcome: &mut Outcome,
        destination: &mut Destination<'_>,
        check: impl Fn(&Outcome) -> Result<()>,
    ) -> Result<()> {
        let bar = progress(self.plan.shards.iter().map(|shard| shard.input_len()).sum())?;
        for shard in &self.plan.shards {
            let tallies = match destination
                .resume(shard.name, |path| shard.outline().is_ok_and(|own| own.describes(path)))
            {
                Some(tallies) => {
                    bar.inc(shard.input_len());
                    outcome.resumed += 1;
                    tallies
                }
                None => destination.write(shard.name, &shard.source.path, |file, path| {
                    shard.write(file, path, workers, &bar)
                })?,
            };
            let tallies = tallies.into_iter().map(|(name, tally)| (shard.label(&name), tally)).collect();
            let found = Outcome { tallies, ..Outcome::default() };
            check(&found)?;
            outcome.tallies.extend(found.tallies);
        }
        let root = self.conversion.checkpoint.root();
        for name in self.others.copied() {
            let path = root.join(name);
            let mut source = File::open(&path).with_context(|| path.display().to_string())?;
            destination.write_plain(name, &path, |file| io::copy(&mut source, file).map(drop))?;
        }
        // A weight's scales can come from a shard other than its own.
        self.conversion.changes().try_for_each(|change| change.model.check_unchanged())?;
        let mut texts = self.plan.texts.iter();
        texts.try_for_each(|(name, text)| {
            destination.write_plain(name, &root.join(name), |file| text.write(file))
        })
    }
}

/// The files on which the written shards depend.
fn inputs(conversion: &Conversion<'_>) -> io::Result<Vec<(PathBuf, Stamp)>> {
    let mut inputs = Vec::new();
    for model in conversion.changes().map(|change| change.model) {
        inputs.extend(model.shards.iter().map(|shard| (shard.file.path.clone(), shard.file.stamp)));
        let config = model.config.as_ref().map(|_| Path::new(CONFIG));
        for name in config.into_iter().chain(model.index.as_ref().map(|(name, _)| &**name)) {
            let path = model.home().join(name);
            inputs.push((path.clone(), stamp(&path)?));
        }
    }
    Ok(inputs)
}
