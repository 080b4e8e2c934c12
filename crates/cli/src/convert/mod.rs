//! From one model to another. A command says what becomes of each tensor, and this writes the files.

mod destination;
mod other_files;
mod shard;
pub mod task;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use self::destination::Destination;
use self::task::{Tally, Task};
use crate::arguments::Paths;
use crate::checkpoint::header::Notes;
use crate::checkpoint::json;
use crate::checkpoint::model::{CONFIG, INDEX, Index, Model, Object, SINGLE_SHARD};
use crate::layouts::config::{MODELOPT_FILE, QUANTIZATION};
use crate::terminal::{counted, listed, say};
use crate::workers::{Workers, progress};

pub struct Conversion<'a> {
    pub model: &'a Model,
    /// The command and its options. A run is resumed only by its like.
    pub command: String,
    pub tasks: Vec<Box<dyn Task + 'a>>,
    pub config: Option<Object>,
    /// Whether what the input says of its quantization no longer holds.
    pub is_requantized: bool,
}

pub struct Outcome {
    /// By the name of the tensor that each task read, where there was anything to count.
    pub tallies: BTreeMap<String, Tally>,
    /// Bytes in all the tensors written.
    pub byte_len: u64,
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
        let model = self.model;
        if let Some((tensor, shard)) = model.lost.first() {
            bail!(
                "{}: the index lists `{tensor}` here, but no shard has it",
                paths.input.join(shard).display()
            );
        }
        let is_one_file =
            paths.output.extension().is_some_and(|end| end == "safetensors") && !paths.output.is_dir();
        ensure!(!is_one_file || model.folder.is_none(), "IN is a folder, so OUT must be one too");
        let (folder, names): (&Path, Vec<PathBuf>) = match (paths.output.parent(), paths.output.file_name()) {
            (Some(parent), Some(name)) if is_one_file => (parent, vec![name.into()]),
            _ if model.folder.is_none() => (&paths.output, vec![SINGLE_SHARD.into()]),
            _ => (&paths.output, model.shards.iter().map(|shard| shard.name.clone()).collect()),
        };

        let mut shards: Vec<(&Path, Notes, Vec<&dyn Task>)> = Vec::new();
        for (name, shard) in names.iter().zip(&model.shards) {
            let mut notes = shard.notes.clone();
            notes.retain(|key, _| key != QUANTIZATION || !self.is_requantized);
            // A file on its own has nowhere else to say how it is quantized.
            let quantization = self.config.as_ref().and_then(|config| config.get(QUANTIZATION));
            notes.extend(
                quantization.filter(|_| is_one_file).map(|value| (QUANTIZATION.into(), value.to_string())),
            );
            shards.push((name, notes, Vec::new()));
        }
        let (mut weight_map, mut byte_len) = (BTreeMap::new(), 0);
        for task in &self.tasks {
            let (name, _, tasks) = &mut shards[task.source().shard];
            tasks.push(task.as_ref());
            for spec in task.outputs() {
                byte_len += spec.byte_len();
                let twin = weight_map.insert(spec.name.clone(), name.to_path_buf());
                ensure!(twin.is_none(), "the output would have two tensors named `{}`", spec.name);
            }
        }
        if model.index.is_some() {
            // Nothing is left of a shard that held only scales.
            shards.retain(|(.., tasks)| !tasks.is_empty());
        }

        // These make a folder look like a model, so they come last.
        let mut texts: Vec<(&Path, String)> = Vec::new();
        if let Some((name, rest)) = &model.index {
            let mut rest = rest.clone();
            if let Some(metadata) = rest.entry("metadata").or_insert(json!({})).as_object_mut() {
                metadata.insert("total_size".into(), byte_len.into());
            }
            texts.push((name, json::to_text(&Index { rest, weight_map })?));
        }
        if let Some(config) = self.config.as_ref().filter(|config| !is_one_file && !config.is_empty()) {
            texts.push((CONFIG.as_ref(), json::to_text(config)?));
        }
        let outdated = if self.is_requantized { &[MODELOPT_FILE][..] } else { &[] };
        let others = other_files::find(model, outdated)?;
        let mut targets: Vec<&Path> = texts.iter().rev().map(|(name, _)| *name).collect();
        if !is_one_file {
            // Left over from another model, these would be loaded in place of ours.
            targets.extend([CONFIG, INDEX, SINGLE_SHARD].iter().chain(outdated).map(Path::new));
        }
        targets.extend(shards.iter().map(|(name, ..)| *name).chain(others.kept.iter().map(PathBuf::as_path)));
        // Some loaders read every shard in a folder. These come last, as receipts go by the places of the others.
        let old_shards = if is_one_file { Vec::new() } else { other_files::old_shards(folder) };
        targets.extend(old_shards.iter().map(PathBuf::as_path));
        let mut destination = Destination::open(paths, folder, &self.command, model, &others.kept, &targets)?;

        let bar = progress(self.tasks.iter().map(|task| task.source().spec.byte_len()).sum())?;
        let (mut tallies, mut resumed) = (BTreeMap::new(), 0);
        for (name, notes, tasks) in &shards {
            if let Some(earlier) = destination.finished(name) {
                bar.inc(tasks.iter().map(|task| task.source().spec.byte_len()).sum());
                tallies.extend(earlier);
                resumed += 1;
            } else {
                tallies.extend(
                    destination
                        .write(name, |file, path| shard::write((file, path), notes, tasks, workers, &bar))?,
                );
            }
        }
        for name in &others.kept {
            destination.write_plain(name, |file| {
                io::copy(&mut File::open(paths.input.join(name))?, file).map(drop)
            })?;
        }
        for (name, text) in &texts {
            destination.write_plain(name, |file| file.write_all(text.as_bytes()))?;
        }
        destination
            .close()
            .context("the model is complete, but the record of the run could not be removed")?;

        let mut remarks = Vec::new();
        if resumed > 0 {
            remarks.push(format!("Kept {} from the last run.", counted(resumed, "finished shard")));
        }
        if !others.dropped.is_empty() {
            let names: Vec<_> = others.dropped.iter().map(|name| name.display()).collect();
            remarks.push(format!("Not copied, as they belong to the old weights: {}.", listed(&names)));
        }
        Ok(Outcome { tallies, byte_len, remarks })
    }
}
