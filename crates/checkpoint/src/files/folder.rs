//! What a model's folder holds besides its shards, index and config.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::input::is_lfs_pointer;
use super::json;
use super::listing::{Share, names_in};
use super::model::Model;
use super::names::{
    self, CONFIG, INDEX, MISTRAL_CONFIG, SINGLE_SHARD, is_hidden, is_main, is_mistrals, lowered,
};
use super::training::{is_state_file, is_state_tensor};
use crate::container;

/// Publishers put the same weights, in the format of some other runtime, in these folders and these kinds of file.
const COPY_FOLDERS: [&str; 6] = ["original", "onnx", "openvino", "coreml", "metal", "gguf"];
const COPY_EXTENSIONS: [&str; 3] = ["gguf", "llamafile", "nemo"];
/// Such a file is a copy if it has `model` in its name, and otherwise a part of its own, such as a speech tokenizer.
const RUNTIME_EXTENSIONS: [&str; 5] = ["onnx", "onnx_data", "ot", "tflite", "mlmodel"];
/// What loaders read beside a model's weights: names that hold one of these.
const LOADER_FILES: [&str; 10] = [
    "tokenizer",
    "vocab",
    "merges.txt",
    "_config.json",
    "_tokens",
    "chat_template",
    "normalizer.json",
    "piece",
    "tekken",
    "hf_quant",
];

#[derive(Clone, PartialEq)]
pub enum Role {
    /// A safetensors file with further weights, such as a projection of sentence-transformers.
    Companion,
    /// A safetensors file with the state of an optimizer, or the like.
    TrainingState,
    /// Further weights in another format.
    OtherWeights,
    /// A file or a whole folder with the model's weights once more. A loader might read it under the new config.
    Copy,
    LfsPointer,
    /// With the cause.
    Unreadable(String),
    /// A tokenizer, code, a licence and so on.
    Plain,
}

/// Each file by its name within the folder.
pub(super) fn other_files(model: &Model) -> Vec<(PathBuf, Role)> {
    let Some(folder) = &model.folder else { return loader_files(model) };
    let name_of = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_path_buf();
    let mut own: HashSet<_> = model.shards.iter().map(|shard| name_of(&shard.file.path)).collect();
    own.extend(
        model.index.iter().map(|index| index.0.clone()).chain(model.config.as_ref().map(|_| CONFIG.into())),
    );

    let mut files = Vec::new();
    let mut walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            // Hidden folders hold the state of Git and of download tools.
            Ok(entry) if entry.file_type().is_dir() && is_hidden(entry.path()) => walk.skip_current_dir(),
            Ok(entry) => {
                let name = name_of(entry.path());
                if entry.file_type().is_dir() && !may_hold_a_model(&name) {
                    walk.skip_current_dir();
                    files.push((name.join(""), Role::Copy));
                } else if entry.file_type().is_file() && !own.contains(&name) {
                    files.push((name, role(model, entry.path(), entry.depth() == 1)));
                }
            }
            Err(error) => {
                let path = error.path().unwrap_or(folder);
                if !path.is_symlink() || path.exists() {
                    files.push((name_of(path), Role::Unreadable(error.to_string())));
                } else if !is_hidden(path) {
                    files.push((name_of(path), Role::Unreadable("a link to a file that is missing".into())));
                }
            }
        }
    }
    files
}

/// Of a model that is given as its one file. The rest of its folder may have nothing to do with it.
fn loader_files(model: &Model) -> Vec<(PathBuf, Role)> {
    let names = (model.share == Share::Whole).then(|| names_in(model.home()).ok()).flatten();
    let is_read = |name: &PathBuf| {
        let is_listed =
            LOADER_FILES.iter().any(|part| lowered(name).contains(part)) || name == MISTRAL_CONFIG;
        is_listed && !is_hidden(name) && model.home().join(name).is_file()
    };
    let with_role = |name: PathBuf| (name.clone(), role(model, &model.home().join(name), true));
    names
        .into_iter()
        .flatten()
        .filter(is_read)
        .map(with_role)
        .filter(|(_, role)| *role == Role::Plain)
        .collect()
}

fn role(model: &Model, path: &Path, is_at_top: bool) -> Role {
    let (name, extension) = (lowered(path), &*names::extension(path));
    let has_tensor = |is_wanted: &dyn Fn(&str) -> bool| {
        container::read(path)
            .is_ok_and(|header| header.tensors.iter().any(|entry| is_wanted(&entry.spec.name)))
    };
    let repeats_tensors =
        || names::after_main_stem(path).is_some() && has_tensor(&|name| model.tensors.contains_key(name));
    // vLLM may prefer it to config.json, and would then look for the weights that it describes.
    let describes_a_copy = || {
        let is_own = model.shards.iter().any(|shard| is_mistrals(&shard.name));
        !is_own && names_in(model.home()).is_ok_and(|names| names.iter().any(|name| is_mistrals(name)))
    };
    let is_superseded = || {
        let beside = [SINGLE_SHARD, INDEX, "diffusion_pytorch_model.safetensors"]
            .map(|name| path.with_file_name(name));
        extension != "safetensors" && beside.iter().any(|other| other.is_file() && !is_lfs_pointer(other))
    };
    let is_for_runtime = RUNTIME_EXTENSIONS.contains(&extension);
    match extension {
        _ if is_hidden(path) => Role::Plain,
        _ if COPY_EXTENSIONS.contains(&extension) || (is_for_runtime && name.contains("model")) => Role::Copy,
        _ if is_main(path) && (is_at_top || is_superseded()) => Role::Copy,
        "safetensors" if is_at_top && repeats_tensors() => Role::Copy,
        _ if is_at_top && name == MISTRAL_CONFIG && describes_a_copy() => Role::Copy,
        _ if is_lfs_pointer(path) => Role::LfsPointer,
        _ if is_for_runtime => Role::OtherWeights,
        _ if !names::is_weights(path) || names::indexed(&name).is_some() => Role::Plain,
        "safetensors" if is_state_file(path) || (!is_main(path) && has_tensor(&is_state_tensor)) => {
            Role::TrainingState
        }
        "safetensors" => Role::Companion,
        _ => Role::OtherWeights,
    }
}

/// For a folder at the top.
pub(super) fn may_hold_a_model(name: &Path) -> bool {
    !is_hidden(name) && !COPY_FOLDERS.iter().any(|copy| name == Path::new(copy))
}

/// Opens the companions among `files`, each under the name of its first file. Their shards are named within
/// `folder`. Those of one subfolder form one model if they can, since a scale may be in another file.
pub(super) fn companions(folder: &Path, files: &[(PathBuf, Role)]) -> Vec<(PathBuf, Result<Model>)> {
    let mut by_folder: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
    for (name, _) in files.iter().filter(|(_, role)| *role == Role::Companion) {
        by_folder.entry(name.parent().unwrap_or(name)).or_default().push(name);
    }
    let mut free: HashSet<&Path> = by_folder.values().flatten().copied().collect();
    let mut found = Vec::new();
    for (within, mut names) in by_folder {
        // A subfolder may hold a model with an index and a config of its own.
        if let Some(mut whole) = (within != "").then(|| Model::open(&folder.join(within)).ok()).flatten() {
            whole.shards.iter_mut().for_each(|shard| shard.name = within.join(&shard.name));
            if whole.shards.iter().all(|shard| free.contains(&*shard.name)) {
                whole.shards.iter().for_each(|shard| _ = free.remove(&*shard.name));
                found.push((whole.shards[0].name.clone(), Ok(whole)));
            }
        }
        names.retain(|name| free.remove(name));
        let nearby_config = json::read(&folder.join(within).join(CONFIG)).ok();
        let open = |names: &[&Path]| {
            let opened = Model::of_files(folder, names);
            (names[0].into(), opened.map(|model| Model { nearby_config: nearby_config.clone(), ..model }))
        };
        match (!names.is_empty()).then(|| open(&names)) {
            Some(together @ (_, Ok(_))) => found.push(together),
            _ => found.extend(names.chunks(1).map(open)),
        }
    }
    found
}
