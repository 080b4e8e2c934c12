//! A file or a folder, as one set of tensors.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::index::Index;
use super::input::Input;
use super::json::{self, Object};
use super::listing::{Listing, Share};
use super::names::CONFIG;
use super::tensor::Tensor;
use super::unfinished::check_finished;
use super::variant::variant_of;
use crate::Metadata;
use crate::container::gguf::{Notes, split};
use crate::container::{self, Entry, Header};

#[derive(Clone, Default)]
pub struct Model {
    /// There is none if it is a file on its own.
    pub folder: Option<PathBuf>,
    /// What such a file is to the model of its folder.
    pub share: Share,
    /// The name of its folder, if the model is part of a pipeline.
    pub component: Option<PathBuf>,
    pub shards: Vec<Shard>,
    pub tensors: BTreeMap<String, Tensor>,
    pub config: Option<Object>,
    /// The config of a larger model of which this is a part. It only tells codes from values.
    pub nearby_config: Option<Object>,
    /// The name of the index, and what it holds beside the map.
    pub index: Option<(PathBuf, Object)>,
    /// Tensors that the index lists and no shard has, each with the shard that should.
    pub lost: Vec<(String, PathBuf)>,
    /// The user's word that its weights are stored in the usual way, whatever marks it has.
    pub has_usual_layout: bool,
}

#[derive(Clone)]
pub struct Shard {
    pub file: Arc<Input>,
    /// Within the folder.
    pub name: PathBuf,
    pub metadata: Metadata,
    /// There are some if it is a GGUF file.
    pub notes: Option<Notes>,
}

impl Shard {
    /// An entry of its metadata, if that is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }
}

impl Model {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_variant(path, None)
    }

    /// Of a folder that has the `variant`, those weights are read.
    pub fn open_variant(path: &Path, variant: Option<&str>) -> Result<Self> {
        if fs::metadata(path).with_context(|| path.display().to_string())?.is_dir() {
            return Self::of_folder(path, variant);
        }
        let mut model = Self::of_file(path)?;
        if model.notes().is_some() {
            return Ok(model);
        }
        model.share = Share::of(model.home(), &model.shards[0].name);
        if model.share != Share::Apart {
            check_finished(model.home())?;
            let config = config_in(model.home())?;
            *(if model.share == Share::Whole { &mut model.config } else { &mut model.nearby_config }) =
                config;
        }
        Ok(model)
    }

    /// Heeds nothing that lies beside it, but the other parts of a split GGUF file.
    pub fn of_file(path: &Path) -> Result<Self> {
        let (mut model, name) = (Self::default(), Path::new(path.file_name().unwrap_or_default()));
        model.add_shard(path, name.into())?;
        let parts = model.notes().map_or(Ok(None), |notes| split::parts(name, notes));
        let Some(parts) = parts.with_context(|| path.display().to_string())? else { return Ok(model) };
        let model = Self::of_files(model.home(), &Vec::from_iter(parts.iter().map(PathBuf::as_path)))?;
        for (index, shard) in model.shards.iter().enumerate() {
            let notes = &shard.notes.clone().unwrap_or_default();
            let check = split::check(notes, [index, parts.len(), model.tensors.len()]);
            check.with_context(|| shard.file.path.display().to_string())?;
        }
        Ok(model)
    }

    /// Its metadata, if it is in GGUF files.
    pub fn notes(&self) -> Option<&Notes> {
        self.shards.first()?.notes.as_ref()
    }

    /// Files of one folder as one model, with no index and no config of its own.
    pub fn of_files(folder: &Path, names: &[&Path]) -> Result<Self> {
        let mut model = Self::default();
        names.iter().try_for_each(|name| model.add_shard(&folder.join(name), name.into()))?;
        Ok(model)
    }

    /// The folder in which its config is, or would be.
    pub fn home(&self) -> &Path {
        self.folder.as_deref().or_else(|| self.shards.first()?.file.path.parent()).unwrap_or("".as_ref())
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
        self.losses().next().map_or(Ok(()), |(_, cause)| bail!(cause))
    }

    /// Each such tensor, with a message.
    pub fn losses(&self) -> impl Iterator<Item = (&str, String)> {
        self.lost.iter().map(|(tensor, shard)| {
            let path = self.home().join(shard);
            (&**tensor, format!("{}: the index lists `{tensor}` here, but no shard has it", path.display()))
        })
    }

    /// Fails if any shard has changed since it was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        self.shards.iter().try_for_each(|shard| shard.file.check_unchanged())
    }

    fn of_folder(folder: &Path, variant: Option<&str>) -> Result<Self> {
        check_finished(folder)?;
        let Listing { shards, index } = Listing::of(folder, variant)?;
        let mut model = Self::of_files(folder, &Vec::from_iter(shards.iter().map(PathBuf::as_path)))?;
        if let Some((name, Index { rest, weight_map })) = index {
            let lost = weight_map.into_iter().filter(|(tensor, _)| !model.tensors.contains_key(tensor));
            (model.lost, model.index) = (lost.collect(), Some((name, rest)));
        }
        Ok(Self { config: config_in(folder)?, folder: Some(folder.into()), ..model })
    }

    fn add_shard(&mut self, path: &Path, name: PathBuf) -> Result<()> {
        let Header { input, metadata, notes, tensors } =
            container::read(path).with_context(|| path.display().to_string())?;
        let (file, shard) = (Arc::new(input), self.shards.len());
        for Entry { spec, blocks, offset } in tensors {
            let tensor = Tensor { spec, blocks, file: file.clone(), shard, offset, column_pitch: None };
            if let Some(twin) = self.tensors.insert(tensor.spec.name.clone(), tensor) {
                let [own, other] = [&name, self.shards.get(twin.shard).map_or(&name, |shard| &shard.name)]
                    .map(|name| variant_of(name));
                let hint = if own.zip(other).is_some() && own != other { "; choose one variant" } else { "" };
                bail!(
                    "{}: `{}` is also in {}{hint}",
                    path.display(),
                    twin.spec.name,
                    twin.file.path.display()
                );
            }
        }
        self.shards.push(Shard { file, name, metadata, notes });
        Ok(())
    }
}

fn config_in(folder: &Path) -> Result<Option<Object>> {
    let path = folder.join(CONFIG);
    path.symlink_metadata().is_ok().then(|| json::read(&path)).transpose()
}
