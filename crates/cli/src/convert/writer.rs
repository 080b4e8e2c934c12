//! Carries out a plan: checks that it harms nothing, takes the output's lock, and writes each file in turn.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use narrowcast_checkpoint::files::input::{Stamp, stamp};
use narrowcast_checkpoint::files::model::{CONFIG, INDEX, SINGLE_SHARD};
use narrowcast_checkpoint::files::unfinished::RECORD;
use narrowcast_checkpoint::files::variant::variant_of;
use narrowcast_checkpoint::layouts::config::MODELOPT_FILE;

use super::destination::Destination;
use super::other_files::{OtherFiles, old_weights};
use super::plan::{Place, Plan};
use super::protection::Protected;
use super::record::Record;
use super::{Account, Conversion, Guard, Outcome};
use crate::workers::{Workers, progress};

pub struct Writer<'a> {
    conversion: &'a Conversion<'a>,
    plan: &'a Plan<'a>,
    others: &'a OtherFiles<'a>,
    folder: &'a Path,
    /// The folders within it that each get a model. A single file has none.
    homes: Vec<&'a Path>,
    /// What is written or removed, in the order in which old files are to go.
    targets: Vec<PathBuf>,
    inputs: Vec<(PathBuf, Stamp)>,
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
            _ => homes.extend(conversion.models.iter().map(|change| change.model.within())),
        }
        let mut targets = Vec::from_iter(plan.texts.iter().rev().map(|text| text.0.clone()));
        // Left over from another model, these would be loaded in place of ours.
        for home in homes.iter().copied().chain(homes.first().map(|_| "".as_ref())) {
            targets.extend([CONFIG, INDEX, SINGLE_SHARD, MODELOPT_FILE].map(|name| home.join(name)));
        }
        targets.extend(plan.shards.iter().map(|shard| shard.name).chain(others.copied()).map(PathBuf::from));

        let (writing, inputs) = (conversion.writing, inputs(conversion)?);
        let copied = others.copied().map(|name| writing.input.join(name));
        let protected = Protected::new(writing, inputs.iter().map(|(path, _)| path.clone()).chain(copied))?;
        targets.iter().try_for_each(|name| protected.check(&folder.join(name)))?;
        Ok(Self {
            conversion,
            plan,
            others,
            folder,
            homes,
            targets,
            inputs,
            protected,
            record: record.into(),
        })
    }

    /// Warns of a file that would stop the run. An unfinished run's own files would not.
    pub fn rehearse(&self, guard: &mut Guard<'_>) {
        self.warn_of_old_variants(guard);
        let mut paths =
            self.targets.iter().cloned().chain(self.old_weights()).map(|name| self.folder.join(name));
        if !self.conversion.writing.force
            && !self.record.exists()
            && let Some(path) = paths.find(|path| path.symlink_metadata().is_ok())
        {
            guard.warn(format_args!("{} exists, so a real run needs --force", path.display()));
        }
    }

    pub fn write(
        &self,
        workers: &Workers,
        outcome: &mut Outcome,
        guard: &mut Guard<'_>,
        account: &dyn Account,
    ) -> Result<()> {
        self.warn_of_old_variants(guard);
        guard.check_strict()?;
        let made = Vec::from_iter(self.folder.ancestors().take_while(|folder| !folder.exists()));
        let written = self.open(guard).and_then(|mut destination| {
            let written = self.write_files(workers, outcome, &mut destination).and_then(|()| {
                account.warnings(outcome).iter().for_each(|warning| guard.warn(warning));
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

    fn open(&self, guard: &mut Guard<'_>) -> Result<Destination<'a>> {
        let Conversion { writing, command, .. } = self.conversion;
        let inputs: io::Result<Vec<_>> =
            self.inputs.iter().map(|(path, stamp)| Ok((path.canonicalize()?, *stamp))).collect();
        let record = Record::open(self.record.clone(), &writing.output, command, &inputs?)?;
        // Only with the lock held is it certain what the folder has.
        let old_weights = self.old_weights();
        old_weights.iter().try_for_each(|name| self.protected.check(&self.folder.join(name)))?;
        let targets = Vec::from_iter(self.targets.iter().chain(&old_weights).map(PathBuf::as_path));
        Destination::open(writing, self.folder, record, &targets, guard)
    }

    /// Some loaders would read every shard in a model's folder.
    fn old_weights(&self) -> Vec<PathBuf> {
        self.homes.iter().flat_map(|home| old_weights(self.folder, home, &self.targets)).collect()
    }

    /// They may have been put there on purpose, so they stay.
    fn warn_of_old_variants(&self, guard: &mut Guard<'_>) {
        let replaced = HashSet::<_>::from_iter(self.targets.iter().cloned().chain(self.old_weights()));
        let mut old = Vec::new();
        for home in &self.homes {
            let names = fs::read_dir(self.folder.join(home))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            let variants =
                names.filter(|name| variant_of(name.as_ref()).is_some_and(|variant| !variant.is_empty()));
            old.extend(variants.map(|name| home.join(name)).filter(|name| !replaced.contains(name)));
        }
        if let Some(first) = old.iter().min() {
            let path = self.folder.join(first);
            guard.warn(format_args!(
                "{} is of an older variant, which stays and may not fit the new config",
                path.display()
            ));
        }
    }

    fn write_files(
        &self,
        workers: &Workers,
        outcome: &mut Outcome,
        destination: &mut Destination<'_>,
    ) -> Result<()> {
        let bar = progress(self.plan.shards.iter().map(|shard| shard.input_len()).sum())?;
        for shard in &self.plan.shards {
            let tallies =
                if let Some(receipt) = destination.resume(shard.name, |path| shard.has_same_header(path)) {
                    bar.inc(shard.input_len());
                    outcome.resumed += 1;
                    receipt.tallies.clone()
                } else {
                    destination.write(shard.name, |file, path| shard.write(file, path, workers, &bar))?
                };
            outcome.tallies.extend(tallies.into_iter().map(|(name, tally)| (shard.label(&name), tally)));
        }
        for name in self.others.copied() {
            let path = self.conversion.writing.input.join(name);
            let mut source = File::open(&path).with_context(|| path.display().to_string())?;
            destination.write_plain(name, |file| io::copy(&mut source, file).map(drop))?;
        }
        // A weight's scales can come from a shard other than its own.
        self.conversion.changes().try_for_each(|change| change.model.check_unchanged())?;
        self.plan
            .texts
            .iter()
            .try_for_each(|(name, text)| destination.write_plain(name, |file| text.write(file)))
    }
}

/// The files on which the written shards depend.
fn inputs(conversion: &Conversion<'_>) -> io::Result<Vec<(PathBuf, Stamp)>> {
    let mut inputs = Vec::new();
    for model in conversion.changes().map(|change| change.model) {
        inputs.extend(model.shards.iter().map(|shard| (shard.file.path.clone(), shard.file.stamp)));
        let config = model.config.as_ref().map(|_| Path::new(CONFIG));
        for name in config.into_iter().chain(model.index.as_ref().map(|(name, _)| &**name)) {
            let path = model.folder.as_ref().unwrap_or(&conversion.writing.input).join(name);
            inputs.push((path.clone(), stamp(&path)?));
        }
    }
    Ok(inputs)
}
