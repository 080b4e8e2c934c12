//! The rest of a model's folder: its tokenizer, code, licence and so on.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::checkpoint::model::{CONFIG, Model, is_numbered_shard};

/// How the names of other copies of the weights start and end. A loader would read one under the new config.
const OTHER_WEIGHTS: [&str; 2] =
    ["model pytorch_model tf_model flax_model consolidated", ".safetensors .bin .pt .pth .h5 .msgpack"];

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
    for entry in walk.filter_entry(|entry| !(entry.file_type().is_dir() && is_hidden(entry.path()))) {
        let entry = match entry {
            Err(error) if error.path().is_some_and(|path| path.is_symlink() && !path.exists()) => {
                let link = error.path().unwrap_or(folder);
                ensure!(is_hidden(link), "{}: a link to a file that is missing", link.display());
                continue;
            }
            entry => entry?,
        };
        let name = entry.path().strip_prefix(folder)?;
        if !entry.file_type().is_file() || rewritten(name) {
            continue;
        }
        let text = name.to_string_lossy();
        let is_weights = OTHER_WEIGHTS[0].split(' ').any(|start| text.starts_with(start))
            && OTHER_WEIGHTS[1].split(' ').any(|end| text.trim_end_matches(".index.json").ends_with(end));
        let list = if (entry.depth() == 1 && is_weights) || outdated.contains(&&*text) {
            &mut files.dropped
        } else {
            &mut files.kept
        };
        list.push(name.into());
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'))
}

/// The numbered shards that are already in `folder`.
pub fn old_shards(folder: &Path) -> Vec<PathBuf> {
    let names =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()));
    names.filter(|name| name.to_string_lossy().starts_with("model-") && is_numbered_shard(name)).collect()
}
