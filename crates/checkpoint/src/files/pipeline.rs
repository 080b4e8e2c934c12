//! The components of a diffusers pipeline.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::folder::may_hold_a_model;
use super::json::{self, Object};
use super::listing::{names_in, weights_in_another_format};
use super::names::{CONFIG, INDEX, SINGLE_SHARD, is_safetensors, is_weights};

/// By either of these, diffusers knows a pipeline. The components of the second may lie in other repositories.
const INDICES: [&str; 2] = ["model_index.json", "modular_model_index.json"];
/// Words in the names of the classes of components that have no weights.
const WEIGHTLESS: [&str; 5] = ["Tokenizer", "Processor", "Extractor", "Scheduler", "Guid"];

#[derive(Default)]
pub struct Components {
    /// The folders whose weights are safetensors, in the order of their names.
    pub readable: Vec<PathBuf>,
    /// For each folder whose weights are in another format, their file.
    pub foreign: Vec<PathBuf>,
    /// Those that the index lists, and that have no weights though they need some.
    pub missing: Vec<PathBuf>,
}

/// There are none unless the folder is a pipeline's.
pub fn components(pipeline: &Path) -> Result<Components> {
    let has = |name: &&str| pipeline.join(name).exists();
    let mut found = Components::default();
    let Some(index) = INDICES.into_iter().find(has).filter(|_| ![SINGLE_SHARD, INDEX].iter().any(has)) else {
        return Ok(found);
    };
    let listed: Object = json::read(&pipeline.join(index))?;
    for name in names_in(pipeline)?.into_iter().filter(|name| may_hold_a_model(name)) {
        let files = names_in(&pipeline.join(&name)).unwrap_or_default();
        match weights_in_another_format(&files) {
            Some(weights) => found.foreign.push(name.join(weights)),
            None if files.iter().any(|file| is_safetensors(file)) => found.readable.push(name),
            None => {}
        }
    }
    for (name, entry) in &listed {
        let Some(class) = entry[1].as_str() else { continue };
        let files = names_in(&pipeline.join(name)).ok();
        let is_local =
            index == INDICES[0] || files.as_ref().is_some_and(|files| files.contains(Path::new(CONFIG)));
        // A class of another library may need no weights, but one that does has a config.
        let needs_weights = !WEIGHTLESS.iter().any(|word| class.contains(word))
            && files.as_ref().is_none_or(|files| files.is_empty() || files.contains(Path::new(CONFIG)));
        let has_weights = files.iter().flatten().any(|file| is_weights(file) || file.ends_with("model.onnx"));
        if is_local && needs_weights && !has_weights {
            found.missing.push(name.into());
        }
    }
    Ok(found)
}
