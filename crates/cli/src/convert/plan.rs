//! The files that a conversion writes for one model, and what goes into each.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use narrowcast_checkpoint::Metadata;
use narrowcast_checkpoint::container::gguf::has_extension;
use narrowcast_checkpoint::container::safetensors::BLOCKS_NOTE;
use narrowcast_checkpoint::files::index::Index;
use narrowcast_checkpoint::files::json::{self, Object};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::names::{
    CONFIG, MISTRAL_CONFIG, SINGLE_SHARD, is_mistrals, single_shard_name,
};
use narrowcast_checkpoint::files::tensor::{Spec, Tensor};
use narrowcast_checkpoint::layouts::config::{COMFY_NOTE, QUANTIZATION, plain_mistral_config};
use narrowcast_checkpoint::layouts::stated;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::shard::Shard;
use super::task::Assignment;
use super::{GgufOutput, Reason};

/// What becomes of a model's tensors and of its config.
pub struct Change<'a> {
    pub model: &'a Model,
    pub assignments: Vec<Assignment<'a>>,
    pub config: Option<Object>,
    /// Whether what the input says of its quantization no longer holds.
    pub is_requantized: bool,
}

impl<'a> Change<'a> {
    /// Leaves the model as it is.
    pub fn none(model: &'a Model, reason: impl Fn(&Tensor) -> Reason<'a>) -> Self {
        let assignments =
            model.tensors.values().map(|tensor| Assignment::keep(tensor, reason(tensor))).collect();
        Self { model, assignments, config: model.config.clone(), is_requantized: false }
    }
}

/// Where a model's files go within the output's folder.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// One file of this name, with no config beside it.
    OneFile(&'a Path),
    /// A model that was one file becomes the whole folder.
    SingleShard,
    /// Each file keeps its name. The model's own folder has this name within the input.
    Folder(&'a Path),
}

pub enum Text<'a> {
    Config(Object),
    Index(Index<WeightMap<'a>>),
}

/// Each tensor's name and shard, in the order of the names. A map would take twice the memory.
pub struct WeightMap<'a>(Vec<(Box<str>, &'a Path)>);

impl Serialize for WeightMap<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(tensor, shard)| (tensor, shard)))
    }
}

#[derive(Default)]
pub struct Plan<'a> {
    pub shards: Vec<Shard<'a>>,
    /// These make a folder look like a model, so they are written last, in this order.
    pub texts: Vec<(PathBuf, Text<'a>)>,
    /// Bytes in all the tensors.
    pub byte_len: u64,
}

impl<'a> Plan<'a> {
    pub fn add(&mut self, change: &'a Change<'a>, place: Place<'a>, is_companion: bool) -> Result<()> {
        let model = change.model;
        model.check_whole()?;
        let mut shards = Vec::new();
        for source in &model.shards {
            let mut metadata = source.metadata.clone();
            let outdated = [QUANTIZATION, COMFY_NOTE, stated::NOTE, BLOCKS_NOTE];
            metadata.retain(|key, _| !(change.is_requantized && outdated.contains(&&**key)));
            let name = match place {
                Place::OneFile(name) => {
                    // A file on its own has nowhere else to say how it is quantized.
                    let quantization = change.config.as_ref().and_then(|config| config.get(QUANTIZATION));
                    metadata
                        .extend(quantization.map(|value| (QUANTIZATION.into(), value.to_string().into())));
                    name
                }
                Place::SingleShard => single_shard_name(&source.name).as_ref(),
                Place::Folder(_) => &source.name,
            };
            shards.push(Shard {
                name,
                model,
                source: &source.file,
                is_companion,
                metadata,
                notes: None,
                tasks: Vec::new(),
            });
        }

        let within = if let Place::Folder(within) = place { within } else { "".as_ref() };
        let (mut weight_map, mut byte_len) = (Vec::<(Box<str>, _)>::new(), 0);
        for Assignment { task, .. } in &change.assignments {
            let shard = &mut shards[task.source().shard];
            shard.tasks.push(task.as_ref());
            for spec in task.outputs() {
                byte_len += spec.byte_len();
                weight_map.push((spec.name.as_str().into(), shard.name.strip_prefix(within)?));
            }
        }
        weight_map.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if let Some([(name, _), _]) = weight_map.array_windows().find(|[a, b]| a.0 == b.0) {
            bail!("the output would have two tensors named `{name}`");
        }
        self.byte_len += byte_len;
        // Nothing is left of a shard that held only scales.
        self.shards
            .extend(shards.into_iter().filter(|shard| model.index.is_none() || !shard.tasks.is_empty()));

        if let Some((name, rest)) = &model.index {
            let mut rest = rest.clone();
            if let Some(metadata) = rest.entry("metadata").or_insert(json!({})).as_object_mut() {
                metadata.insert("total_size".into(), byte_len.into());
            }
            self.texts
                .push((within.join(name), Text::Index(Index { rest, weight_map: WeightMap(weight_map) })));
        }
        if matches!(place, Place::OneFile(_)) {
            return Ok(());
        }
        if change.is_requantized
            && model.shards.iter().any(|shard| is_mistrals(&shard.name))
            && let Some(params) = plain_mistral_config(model)
        {
            self.texts.push((within.join(MISTRAL_CONFIG), Text::Config(params)));
        }
        let config = change.config.clone().filter(|config| !config.is_empty());
        self.texts.extend(config.map(|config| (within.join(CONFIG), Text::Config(config))));
        Ok(())
    }

    /// For a model from GGUF files. Its tensors keep the order of their assignments.
    pub fn add_gguf(&mut self, change: &'a Change<'a>, place: Place<'a>, output: &'a GgufOutput) {
        let (model, whole) =
            (change.model, if let Place::OneFile(name) = place { name } else { SINGLE_SHARD.as_ref() });
        let names =
            output.parts.as_ref().map_or(vec![whole], |parts| parts.iter().map(PathBuf::as_path).collect());
        for (index, (name, source)) in names.into_iter().zip(&model.shards).enumerate() {
            let notes = has_extension(name).then(|| output.notes_of(index, model.tensors.len()));
            let (source, metadata) = (&source.file, Metadata::new());
            self.shards.push(Shard {
                name,
                model,
                source,
                is_companion: false,
                metadata,
                notes,
                tasks: Vec::new(),
            });
        }
        for Assignment { task, .. } in &change.assignments {
            self.byte_len += task.outputs().iter().map(Spec::byte_len).sum::<u64>();
            self.shards[if output.parts.is_some() { task.source().shard } else { 0 }]
                .tasks
                .push(task.as_ref());
        }
    }
}

impl Text<'_> {
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        match self {
            Self::Config(config) => json::write(config, out),
            Self::Index(index) => json::write(index, out),
        }
    }
}
