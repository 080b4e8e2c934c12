//! What becomes of the rest of a model's folder: its tokenizer, code, licence and so on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use narrowcast_checkpoint::files::folder::Role;
use narrowcast_checkpoint::files::json;
use narrowcast_checkpoint::files::model::{Index, is_numbered_shard, is_safetensors};

pub struct OtherFiles {
    /// The names, within the folder, of those that are copied.
    pub copied: Vec<PathBuf>,
    /// Sentences that name each file which is left out, or which holds weights that stay as they are.
    pub remarks: Vec<String>,
}

/// Sorts the `files` of the input's `folder`. `written` are those that the conversion writes itself, and `outdated`
/// those that it makes untrue.
pub fn sort(
    folder: &Path,
    files: &[(PathBuf, Role)],
    written: &HashSet<&Path>,
    outdated: &[&str],
) -> Result<OtherFiles> {
    let (mut copied, [mut copies, mut pointers, mut unconverted]) = (Vec::new(), [const { Vec::new() }; 3]);
    for (name, role) in files.iter().filter(|(name, _)| !written.contains(&**name)) {
        let text = name.display().to_string();
        match role {
            Role::Unreadable(cause) => bail!("{}: {cause}", folder.join(name).display()),
            _ if outdated.contains(&&*text) => copies.push(text),
            Role::Copy => copies.push(text),
            Role::LfsPointer => pointers.push(text),
            Role::Companion | Role::OtherWeights => {
                unconverted.push(text);
                copied.push(name.clone());
            }
            Role::Plain => copied.push(name.clone()),
        }
    }
    let lists = [
        ("Not copied, as they belong to the old weights", copies),
        ("Not copied, as they are Git LFS pointers, for which `git lfs pull` fetches the files", pointers),
        ("Copied as they are, though they hold weights", unconverted),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    Ok(OtherFiles {
        copied,
        remarks: lists.map(|(fate, names)| format!("{fate}: {}.", names.join(", "))).collect(),
    })
}

/// The files of an older model in `folder` that a loader might read in place of the `new` ones, or beside them.
pub fn old_weights(folder: &Path, new: &[&Path]) -> Vec<PathBuf> {
    // A model is one file, or else shards and an index that is named after that file.
    let stem = |name: &Path| name.to_string_lossy().trim_end_matches(".index.json").to_owned();
    let stems: HashSet<_> =
        new.iter().map(|name| stem(name)).filter(|stem| is_safetensors(stem.as_ref())).collect();
    let present =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()));
    let present: BTreeSet<_> = present.collect();
    let mut old = BTreeSet::new();
    for name in &present {
        if stems.contains(&stem(name))
            || (name.to_string_lossy().starts_with("model-") && is_numbered_shard(name))
        {
            old.insert(name.clone());
            let index = (!is_safetensors(name))
                .then(|| json::read::<Index<BTreeMap<String, PathBuf>>>(&folder.join(name)));
            let listed = index.into_iter().flatten().flat_map(|index| index.weight_map.into_values());
            old.extend(listed.filter(|shard| is_safetensors(shard) && present.contains(shard)));
        }
    }
    old.into_iter().collect()
}
