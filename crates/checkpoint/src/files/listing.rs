//! Which files of a folder are the weights of its model.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::index::Index;
use super::names::{
    CONFIG, INDEX, MISTRAL_CONFIG, SINGLE_SHARD, extension, is_index, is_main, is_mistrals, is_safetensors,
    shard_total,
};
use super::training::is_state_file;
use super::{json, variant};
use crate::container::gguf;

pub type Names = BTreeSet<PathBuf>;

/// Of all that the folder holds.
pub fn names_in(folder: &Path) -> Result<Names> {
    // The folder of a bare file name is the empty path.
    let entries = fs::read_dir(Path::new(".").join(folder));
    let names = entries.and_then(|entries| entries.map(|entry| Ok(entry?.file_name().into())).collect());
    names.with_context(|| folder.display().to_string())
}

pub struct Listing {
    pub shards: Names,
    /// With its name.
    pub index: Option<(PathBuf, Index)>,
}

impl Listing {
    /// Of the `variant` if the folder has it, and otherwise of the usual weights.
    pub fn of(folder: &Path, variant: Option<&str>) -> Result<Self> {
        let mut names = names_in(folder)?;
        if let Some(weights) = weights_in_another_format(&names) {
            let others = names.iter().find(|name| is_safetensors(name));
            let cause = others.map_or("it has no .safetensors file".into(), |other| {
                format!("{} is not its model, and can only be given on its own", other.display())
            });
            bail!(
                "{}: {cause}. The weights are in {}; save them as safetensors first, as `save_pretrained` does",
                folder.display(),
                weights.display()
            );
        }
        variant::keep_one(&mut names, variant);
        let has = |name: &str| names.contains(Path::new(name));
        // Where the model has a usual name, a head or an adapter beside it is no part of it.
        let is_usual = |name: &Path| is_main(name) && extension(name) == "safetensors";
        let is_own: fn(&Path) -> bool = match () {
            () if names.iter().any(|name| is_usual(name)) => is_main,
            () if names.iter().any(|name| is_safetensors(name) && !is_state_file(name)) => {
                |name| !is_state_file(name)
            }
            () => |_| true,
        };
        let own = names.iter().filter(|name| is_own(name));
        let index = match Vec::from_iter(own.clone().filter(|name| is_index(name)))[..] {
            _ if has(INDEX) => Some(PathBuf::from(INDEX)),
            [only] if !has(SINGLE_SHARD) => Some(only.clone()),
            _ => None,
        };
        if let Some(name) = index {
            let (index, shards) = Index::read(&folder.join(&name))?;
            // transformers too ignores an index that does not list this file.
            if !has(SINGLE_SHARD) || shards.contains(Path::new(SINGLE_SHARD)) {
                ensure!(!shards.is_empty(), "{}: it lists no tensor", folder.join(name).display());
                return Ok(Self { shards, index: Some((name, index)) });
            }
        }
        let shards = match has(SINGLE_SHARD) {
            true => Names::from([SINGLE_SHARD.into()]),
            false => own.filter(|name| is_safetensors(name)).cloned().collect(),
        };
        let hint = match names.iter().find(|name| gguf::has_extension(name)) {
            Some(name) => {
                format!("; give a GGUF file by its own name, such as {}", folder.join(name).display())
            }
            None if has("snapshots") => "; give one of the folders in its `snapshots`".into(),
            None => String::new(),
        };
        ensure!(!shards.is_empty(), "{}: it has no .safetensors file{hint}", folder.display());
        // With no index, only their names show that shards are missing.
        let (found, total) = (shards.len(), shards.iter().find_map(|name| shard_total(name)).unwrap_or(0));
        ensure!(found >= total, "{}: it has no index, and only {found} of {total} shards", folder.display());
        Ok(Self { shards, index: None })
    }
}

/// The file from which a loader would read the model, if no safetensors file among `names` is the model.
pub fn weights_in_another_format(names: &Names) -> Option<&Path> {
    let mut mains = names.iter().filter(|name| is_main(name));
    let has_safetensors = mains.clone().any(|name| extension(name) == "safetensors");
    mains.next().filter(|_| !has_safetensors).map(PathBuf::as_path)
}

/// What a file that is given on its own is to the model of its folder.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Share {
    /// Nothing, or the folder has no model.
    #[default]
    Apart,
    /// It holds all the weights.
    Whole,
    OneShard,
}

impl Share {
    pub fn of(folder: &Path, name: &Path) -> Self {
        let has_config =
            folder.join(CONFIG).exists() || (is_mistrals(name) && folder.join(MISTRAL_CONFIG).exists());
        if shard_total(name).is_some_and(|total| total > 1) {
            return Self::OneShard;
        }
        let listing = Listing::of(folder, variant::variant_of(name));
        match listing.ok().filter(|listing| listing.shards.contains(name)) {
            Some(Listing { shards, index: Some(_) }) if shards.len() > 1 => Self::OneShard,
            _ if has_config && is_main(name) => Self::Whole,
            Some(Listing { shards, .. }) if shards.len() == 1 && describes_a_model(folder) => Self::Whole,
            _ => Self::Apart,
        }
    }
}

/// Many programs have a config.json.
fn describes_a_model(folder: &Path) -> bool {
    let config = json::read::<json::Object>(&folder.join(CONFIG));
    config.is_ok_and(|config| ["model_type", "_class_name"].iter().any(|key| config.contains_key(*key)))
}
