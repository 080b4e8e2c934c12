//! The rest of a model's folder: its tokenizer, code, licence and so on.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::checkpoint::model::{CONFIG, Model};

/// How the names of other copies of the weights start. A loader that found one would read it under the new config.
const OTHER_WEIGHTS: [&str; 5] =
    ["model.safetensors", "pytorch_model", "tf_model", "flax_model", "consolidated"];

/// Names within the folder.
#[derive(Default)]
pub struct OtherFiles {
    pub kept: Vec<PathBuf>,
    pub dropped: Vec<PathBuf>,
}

pub fn find(model: &Model, outdated: &[&str]) -> Result<OtherFiles> {
    let mut files = OtherFiles::default();
    let Some(folder) = &model.folder else { return Ok(files) };
    let rewritten = |name: &Path| {
        let mut names =
            model.shards.iter().map(|shard| &shard.name).chain(model.index.iter().map(|index| &index.0));
        name == Path::new(CONFIG) || names.any(|ours| ours == name)
    };
    // Hidden folders hold the state of Git and of download tools.
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| {
        !(entry.file_type().is_dir() && entry.file_name().to_string_lossy().starts_with('.'))
    }) {
        let entry = entry?;
        let name = entry.path().strip_prefix(folder)?;
        if !entry.file_type().is_file() || rewritten(name) {
            continue;
        }
        let text = name.to_string_lossy();
        let is_weights = OTHER_WEIGHTS.iter().any(|start| text.starts_with(start))
            || (text.starts_with("model") && text.ends_with(".safetensors"));
        let list = if (entry.depth() == 1 && is_weights) || outdated.contains(&&*text) {
            &mut files.dropped
        } else {
            &mut files.kept
        };
        list.push(name.into());
    }
    Ok(files)
}
