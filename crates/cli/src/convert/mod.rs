//! From one model to another. A command says what becomes of each tensor, and this writes the files.

mod destination;
mod other_files;
mod plan;
mod protection;
mod record;
mod shard;
pub mod task;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use narrowcast_checkpoint::files::folder::Role;
use narrowcast_checkpoint::files::input::{Stamp, stamp};
use narrowcast_checkpoint::files::model::{CONFIG, INDEX, SINGLE_SHARD};
use narrowcast_checkpoint::files::unfinished::RECORD;
use narrowcast_checkpoint::layouts::config::MODELOPT_FILE;

use self::destination::Destination;
use self::other_files::OtherFiles;
pub use self::plan::Change;
use self::plan::{Place, Plan};
use self::protection::Protected;
pub use self::record::Command;
use self::record::{Record, Tallies};
use self::task::Tally;
use crate::arguments::Paths;
use crate::terminal::{counted, say};
use crate::workers::{Workers, progress};

pub struct Conversion<'a> {
    pub command: Command,
    pub main: Change<'a>,
    /// Further files of weights in the model's folder. Those that are not here are copied.
    pub companions: Vec<Change<'a>>,
    /// All that the model's folder holds besides the model, companions included.
    pub files: &'a [(PathBuf, Role)],
}

#[derive(Default)]
pub struct Outcome {
    /// By the name of the tensor that each task read, where there was anything to count.
    pub tallies: Tallies,
    /// Bytes in all the tensors written.
    pub byte_len: u64,
    /// Whether shards were kept from a record in format 1, which has no count of the values lost to zero.
    pub has_old_shards: bool,
    remarks: Vec<String>,
}

impl Outcome {
    /// The sum of a count and the tensors that add to it, unless it is zero.
    pub fn total(&self, count: impl Fn(&Tally) -> usize) -> Option<(usize, Vec<&str>)> {
        let names: Vec<_> =
            self.tallies.iter().filter(|(_, tally)| count(tally) > 0).map(|(name, _)| &**name).collect();
        (!names.is_empty()).then(|| (self.tallies.values().map(count).sum(), names))
    }

    pub fn say_remarks(&self) -> Result<()> {
        self.remarks.iter().try_for_each(say)
    }
}

impl Conversion<'_> {
    pub fn run(self, paths: &Paths, workers: &Workers) -> Result<Outcome> {
        let model = self.main.model;
        let is_one_file =
            paths.output.extension().is_some_and(|end| end == "safetensors") && !paths.output.is_dir();
        ensure!(!is_one_file || model.folder.is_none(), "IN is a folder, so OUT must be one too");
        let (folder, place) = match (paths.output.parent(), paths.output.file_name()) {
            (Some(parent), Some(name)) if is_one_file => (parent, Place::OneFile(name.as_ref())),
            _ if model.folder.is_none() => (&*paths.output, Place::SingleShard),
            _ => (&*paths.output, Place::Folder("".as_ref())),
        };
        let mut plan = Plan::default();
        for companion in &self.companions {
            let within =
                companion.model.folder.as_deref().map(|own| own.strip_prefix(&paths.input)).transpose()?;
            plan.add(companion, Place::Folder(within.unwrap_or("".as_ref())), true)?;
        }
        plan.add(&self.main, place, false)?;

        let (texts, shards) =
            (plan.texts.iter().map(|text| &*text.0), plan.shards.iter().map(|shard| shard.name));
        let outdated = if self.main.is_requantized { &[MODELOPT_FILE][..] } else { &[] };
        let others = other_files::sort(
            &paths.input,
            self.files,
            &texts.clone().chain(shards.clone()).collect(),
            outdated,
        )?;
        let mut targets: Vec<&Path> = texts.rev().collect();
        if !is_one_file {
            // Left over from another model, these would be loaded in place of ours.
            targets.extend([CONFIG, INDEX, SINGLE_SHARD, MODELOPT_FILE].map(Path::new));
        }
        targets.extend(shards.chain(others.copied.iter().map(PathBuf::as_path)));

        let inputs = self.inputs(paths)?;
        let read = inputs
            .iter()
            .map(|(path, _)| path.clone())
            .chain(others.copied.iter().map(|name| paths.input.join(name)));
        let protected = Protected::new(paths, read)?;
        targets.iter().try_for_each(|name| protected.check(&folder.join(name)))?;
        let inputs: io::Result<Vec<_>> =
            inputs.iter().map(|(path, stamp)| Ok((path.canonicalize()?, *stamp))).collect();
        // One folder can take several single files at once.
        let mut record = folder.join(RECORD).into_os_string();
        if let Place::OneFile(name) = place {
            record.extend(["-".as_ref(), name.as_os_str()]);
        }
        let record = Record::open(record.into(), &paths.output, &self.command, &inputs?)?;

        // Only with the lock held is it certain what the folder has. Some loaders would read every shard in it.
        let old_weights = if is_one_file { Vec::new() } else { other_files::old_weights(folder, &targets) };
        old_weights.iter().try_for_each(|name| protected.check(&folder.join(name)))?;
        targets.extend(old_weights.iter().map(PathBuf::as_path));
        let mut destination = Destination::open(paths, folder, record, &targets)?;

        let outcome = self.write(&plan, others, paths, workers, &mut destination);
        // A full disk can be cleared, but bad input stays bad.
        if outcome.as_ref().is_err_and(|error| !error.root_cause().is::<io::Error>()) {
            destination.abandon();
        }
        outcome
    }

    fn changes(&self) -> impl Iterator<Item = &Change<'_>> {
        [&self.main].into_iter().chain(&self.companions)
    }

    /// The files on which the written shards depend.
    fn inputs(&self, paths: &Paths) -> io::Result<Vec<(PathBuf, Stamp)>> {
        let mut inputs = Vec::new();
        for model in self.changes().map(|change| change.model) {
            inputs.extend(model.shards.iter().map(|shard| (shard.file.path.clone(), shard.file.stamp)));
            let config = model.config.as_ref().map(|_| Path::new(CONFIG));
            for name in config.into_iter().chain(model.index.as_ref().map(|(name, _)| &**name)) {
                let path = model.folder.as_ref().unwrap_or(&paths.input).join(name);
                inputs.push((path.clone(), stamp(&path)?));
            }
        }
        Ok(inputs)
    }

    fn write(
        &self,
        plan: &Plan<'_>,
        others: OtherFiles,
        paths: &Paths,
        workers: &Workers,
        destination: &mut Destination<'_>,
    ) -> Result<Outcome> {
        let bar = progress(plan.shards.iter().map(|shard| shard.input_len()).sum())?;
        let (mut outcome, mut resumed) = (Outcome { byte_len: plan.byte_len, ..Outcome::default() }, 0);
        for shard in &plan.shards {
            let tallies =
                if let Some(receipt) = destination.resume(shard.name, |path| shard.has_same_header(path)) {
                    bar.inc(shard.input_len());
                    resumed += 1;
                    outcome.has_old_shards |= receipt.name.is_none();
                    receipt.tallies.clone()
                } else {
                    destination.write(shard.name, |file, path| shard.write(file, path, workers, &bar))?
                };
            let label =
                |name| if shard.is_companion { format!("{name} in {}", shard.name.display()) } else { name };
            outcome.tallies.extend(tallies.into_iter().map(|(name, tally)| (label(name), tally)));
        }
        for name in &others.copied {
            let path = paths.input.join(name);
            let mut source = File::open(&path).with_context(|| path.display().to_string())?;
            destination.write_plain(name, |file| io::copy(&mut source, file).map(drop))?;
        }
        // A weight's scales can come from a shard other than its own.
        self.changes().try_for_each(|change| change.model.check_unchanged())?;
        plan.texts
            .iter()
            .try_for_each(|(name, text)| destination.write_plain(name, |file| text.write(file)))?;
        destination.finish().with_context(|| format!("cannot finish {}", paths.output.display()))?;

        if resumed > 0 {
            outcome.remarks.push(format!("Kept {} from the last run.", counted(resumed, "finished shard")));
        }
        outcome.remarks.extend(others.remarks);
        Ok(outcome)
    }
}
