//! A file or a folder, as one set of tensors.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::header::{self, Header, Notes};
use super::input::Input;
use super::json;
use super::tensor::Tensor;
use super::unfinished::is_unfinished;
use super::variant::{self, is_index, variant_of};

pub const CONFIG: &str = "config.json";
/// What loaders look for: this file, or else this index.
pub const SINGLE_SHARD: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";

pub type Object = Map<String, Value>;

#[derive(Clone, Default)]
pub struct Model {
    /// There is none if it is a file on its own.
    pub folder: Option<PathBuf>,
    /// The name of that folder, if the model is part of a pipeline.
    pub component: Option<PathBuf>,
    pub shards: Vec<Shard>,
    pub tensors: BTreeMap<String, Tensor>,
    pub config: Option<Object>,
    /// The config beside a single file that is named as part of a model. It only tells codes from values.
    pub nearby_config: Option<Object>,
    /// The name of the index, and what it holds beside the map.
    pub index: Option<(PathBuf, Object)>,
    /// Tensors that the index lists and no shard has, each with the shard that should.
    pub lost: Vec<(String, PathBuf)>,
}

#[derive(Clone)]
pub struct Shard {
    pub file: Arc<Input>,
    /// Within the folder.
    pub name: PathBuf,
    pub notes: Notes,
}

#[derive(Deserialize, Serialize)]
pub struct Index<Map> {
    #[serde(flatten)]
    pub rest: Object,
    /// From the name of each tensor to that of its shard.
    pub weight_map: Map,
}

/// Names that start with a dot are left by macOS beside the real files.
pub fn is_safetensors(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.ends_with(".safetensors") && !name.starts_with('.')
}

/// Such as `model-00001-of-00004.safetensors`.
pub fn is_numbered_shard(name: &Path) -> bool {
    is_safetensors(name) && name.to_string_lossy().contains("-of-")
}

pub(super) fn check_finished(folder: &Path) -> Result<()> {
    ensure!(
        !is_unfinished(folder),
        "{}: a conversion into it is unfinished; run that again to finish it",
        folder.display()
    );
    Ok(())
}

impl Model {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_variant(path, None)
    }

    /// Of a folder that has the `variant`, those weights are read.
    pub fn open_variant(path: &Path, variant: Option<&str>) -> Result<Self> {
        let mut model = Self::default();
        if fs::metadata(path).with_context(|| path.display().to_string())?.is_dir() {
            model.add_folder(path, variant)?;
        } else {
            let (name, config) =
                (Path::new(path.file_name().unwrap_or_default()), path.with_file_name(CONFIG));
            model.add_shard(path, name.into())?;
            if (name == SINGLE_SHARD || is_numbered_shard(name)) && config.exists() {
                model.nearby_config = Some(json::read(&config)?);
            }
        }
        Ok(model)
    }

    /// Files of one folder as one model, with no index and no config of its own.
    pub fn of_files(folder: &Path, names: &[&Path]) -> Result<Self> {
        let mut model = Self::default();
        names.iter().try_for_each(|name| model.add_shard(&folder.join(name), name.into()))?;
        Ok(model)
    }

    /// Its folder within that of the whole checkpoint.
    pub fn within(&self) -> &Path {
        self.component.as_deref().unwrap_or("".as_ref())
    }

    /// What one of its tensors is called within the whole checkpoint, such as `unet.conv_in.weight`.
    pub fn full_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        self.component
            .as_ref()
            .map_or(name.into(), |component| format!("{}.{name}", component.display()).into())
    }

    /// Bytes in all the tensors.
    pub fn byte_len(&self) -> u64 {
        self.tensors.values().map(|tensor| tensor.spec.byte_len()).sum()
    }

    /// Fails if the index lists a tensor that no shard has.
    pub fn check_whole(&self) -> Result<()> {
        let Some((tensor, shard)) = self.lost.first() else { return Ok(()) };
        let path = self.folder.clone().unwrap_or_default().join(shard);
        bail!("{}: the index lists `{tensor}` here, but no shard has it", path.display())
    }

    /// Fails if any shard has changed since it was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        self.shards.iter().try_for_each(|shard| shard.file.check_unchanged())
    }

    fn add_folder(&mut self, folder: &Path, variant: Option<&str>) -> Result<()> {
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
            names.insert(PathBuf::from(entry?.file_name()));
        }
        check_finished(folder)?;
        variant::keep_one(&mut names, variant);
        let has = |name: &str| names.contains(Path::new(name));
        let index = match names.iter().filter(|name| is_index(name)).collect::<Vec<_>>()[..] {
            _ if has(INDEX) => Some(INDEX.into()),
            [only] if !has(SINGLE_SHARD) => Some(only.clone()),
            _ => None,
        };
        match index {
            Some(index) => self.add_indexed(folder, index, has(SINGLE_SHARD))?,
            None if has(SINGLE_SHARD) => self.add_shard(&folder.join(SINGLE_SHARD), SINGLE_SHARD.into())?,
            None => names
                .iter()
                .filter(|name| is_safetensors(name))
                .try_for_each(|name| self.add_shard(&folder.join(name), name.clone()))?,
        }
        let hint = if has("snapshots") { "; give one of the folders in its `snapshots`" } else { "" };
        ensure!(!self.shards.is_empty(), "{}: it has no .safetensors file{hint}", folder.display());
        // With no index, only their names show that shards are missing.
        let part_of_many = self.shards.iter().find(|shard| is_numbered_shard(&shard.name));
        if let (None, Some(shard)) = (&self.index, part_of_many) {
            let stem = shard.name.file_stem().unwrap_or_default().to_string_lossy();
            let total = stem.rsplit('-').next().and_then(|total| total.parse().ok()).unwrap_or(0);
            let found = self.shards.len();
            ensure!(
                found >= total,
                "{}: it has no index, and only {found} of {total} shards",
                folder.display()
            );
        }
        self.config = has(CONFIG).then(|| json::read(&folder.join(CONFIG))).transpose()?;
        self.folder = Some(folder.into());
        Ok(())
    }

    fn add_indexed(&mut self, folder: &Path, name: PathBuf, has_single_shard: bool) -> Result<()> {
        let path = folder.join(&name);
        let Index::<BTreeMap<String, PathBuf>> { rest, weight_map } = json::read(&path)?;
        let mut shards = BTreeSet::new();
        for shard in weight_map.values() {
            let parts = shard.components().filter(|part| *part != Component::CurDir);
            let is_inside = parts.clone().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, "{}: it points outside the folder, to {}", path.display(), shard.display());
            shards.insert(parts.collect::<PathBuf>());
        }
        if has_single_shard && !shards.contains(Path::new(SINGLE_SHARD)) {
            // transformers ignores such an index too.
            return self.add_shard(&folder.join(SINGLE_SHARD), SINGLE_SHARD.into());
        }
        shards.into_iter().try_for_each(|name| self.add_shard(&folder.join(&name), name))?;
        self.lost = weight_map.into_iter().filter(|(tensor, _)| !self.tensors.contains_key(tensor)).collect();
        self.index = Some((name, rest));
        Ok(())
    }

    fn add_shard(&mut self, path: &Path, name: PathBuf) -> Result<()> {
        let Header { input, notes, tensors } =
            header::read(path).with_context(|| path.display().to_string())?;
        let (file, shard) = (Arc::new(input), self.shards.len());
        for (spec, offset) in tensors {
            let tensor = Tensor { spec, file: file.clone(), shard, offset, column_pitch: None };
            if let Some(twin) = self.tensors.insert(tensor.spec.name.clone(), tensor) {
                let [own, other] = [&name, &self.shards[twin.shard].name].map(|name| variant_of(name));
                let hint = if own.zip(other).is_some() && own != other { "; choose one variant" } else { "" };
                bail!(
                    "{}: `{}` is also in {}{hint}",
                    path.display(),
                    twin.spec.name,
                    twin.file.path.display()
                );
            }
        }
        self.shards.push(Shard { file, name, notes });
        Ok(())
    }
}
