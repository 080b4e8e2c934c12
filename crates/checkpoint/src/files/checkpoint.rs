//! All that a path holds: one model, or the models of a diffusers pipeline.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::folder::{self, Role};
use super::model::{INDEX, Model, SINGLE_SHARD, check_finished, is_safetensors};
use super::variant::variant_of;

/// By either of these, diffusers knows a pipeline.
const PIPELINE_INDICES: [&str; 2] = ["model_index.json", "modular_model_index.json"];

pub struct Checkpoint {
    /// There is at least one. Their shards are named within the folder of the whole.
    pub models: Vec<Model>,
    /// A pipeline's own folder, as a model with no tensors.
    pipeline: Option<Model>,
}

impl Checkpoint {
    /// Where a model has no such `variant`, its usual weights are read. Some model must have it.
    pub fn open(path: &Path, variant: Option<&str>) -> Result<Self> {
        let checkpoint = Self::open_preferring(path, variant)?;
        if let Some(variant) = variant {
            ensure!(checkpoint.has_variant(variant), "{}: it has no variant `{variant}`", path.display());
        }
        Ok(checkpoint)
    }

    /// Like `open`, but no model need have the variant.
    pub fn open_preferring(path: &Path, variant: Option<&str>) -> Result<Self> {
        let has_any = |names: [&str; 2]| names.iter().any(|name| path.join(name).exists());
        let mut models = Vec::new();
        if has_any(PIPELINE_INDICES) && !has_any([SINGLE_SHARD, INDEX]) {
            for name in components(path).with_context(|| path.display().to_string())? {
                check_finished(path)?;
                let mut model = Model::open_variant(&path.join(&name), variant)?;
                model.shards.iter_mut().for_each(|shard| shard.name = name.join(&shard.name));
                models.push(Model { component: Some(name), ..model });
            }
        }
        if models.is_empty() {
            return Ok(Self { models: vec![Model::open_variant(path, variant)?], pipeline: None });
        }
        Ok(Self { models, pipeline: Some(Model { folder: Some(path.into()), ..Model::default() }) })
    }

    pub fn has_variant(&self, variant: &str) -> bool {
        let mut names =
            self.models.iter().flat_map(|model| &model.shards).flat_map(|shard| shard.name.file_name());
        names.any(|name| variant_of(name.as_ref()) == Some(variant))
    }

    /// Bytes in all the tensors.
    pub fn byte_len(&self) -> u64 {
        self.models.iter().map(Model::byte_len).sum()
    }

    /// What the folder holds besides the models' shards, indices and configs, each by its name within the folder.
    pub fn other_files(&self) -> Vec<(PathBuf, Role)> {
        let mut files = self.pipeline.as_ref().map(folder::other_files).unwrap_or_default();
        files.retain(|(name, _)| !self.models.iter().any(|model| name.starts_with(model.within())));
        for model in &self.models {
            files.extend(
                folder::other_files(model).into_iter().map(|(name, role)| (model.within().join(name), role)),
            );
        }
        files
    }

    /// Opens the companions among those `files`, each under the name of its first file.
    pub fn companions(&self, files: &[(PathBuf, Role)]) -> Vec<(PathBuf, Result<Model>)> {
        let whole = self.pipeline.as_ref().unwrap_or(&self.models[0]);
        whole.folder.as_ref().map(|folder| folder::companions(folder, files)).unwrap_or_default()
    }
}

/// The folders of a pipeline that hold weights, in the order of their names.
fn components(pipeline: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(pipeline)? {
        let name = PathBuf::from(entry?.file_name());
        let mut files = fs::read_dir(pipeline.join(&name)).into_iter().flatten().flatten();
        if folder::may_hold_a_model(&name) && files.any(|file| is_safetensors(&file.path())) {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}
