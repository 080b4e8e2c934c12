//! All that a path holds: one model, or the models of a diffusers pipeline.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::folder::{self, Role};
use super::model::Model;
use super::pipeline::{Components, components};
use super::unfinished::check_finished;
use super::variant::variant_of;

pub struct Models {
    /// There is at least one. Their shards are named within the folder of the whole.
    pub models: Vec<Model>,
    /// A pipeline's own folder, as a model with no tensors.
    pipeline: Option<Model>,
    pub components: Components,
}

impl Models {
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
        check_finished(path)?;
        let (components, mut models) = (components(path)?, Vec::new());
        for name in &components.readable {
            let mut model = Model::open_variant(&path.join(name), variant)?;
            model.shards.iter_mut().for_each(|shard| shard.name = name.join(&shard.name));
            models.push(Model { component: Some(name.clone()), ..model });
        }
        if models.is_empty() {
            return Ok(Self::of(Model::open_variant(path, variant)?));
        }
        Ok(Self {
            models,
            pipeline: Some(Model { folder: Some(path.into()), ..Model::default() }),
            components,
        })
    }

    pub fn of(model: Model) -> Self {
        Self { models: vec![model], pipeline: None, components: Components::default() }
    }

    /// If `is_usual`, takes the user's word that the weights are stored in the usual way.
    pub fn with_usual_layout(mut self, is_usual: bool) -> Self {
        self.models.iter_mut().for_each(|model| model.has_usual_layout = is_usual);
        self
    }

    /// The folder within which its files are named.
    pub fn root(&self) -> &Path {
        self.pipeline.as_ref().unwrap_or(&self.models[0]).home()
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
        folder::companions(self.root(), files)
    }
}
