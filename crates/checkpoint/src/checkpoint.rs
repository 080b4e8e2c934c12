//! A checkpoint's tensors by name, with its weights still quantized. One that cannot be read does not hold back the rest.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use narrowcast::{Context, DType, Quantized, Tensor};

use crate::container::gguf::Notes;
use crate::files::model::Model;
use crate::files::models::Models;
use crate::layouts::finder::plain_name;
use crate::layouts::recognise::{Recognised, recognise, recognise_stated};
use crate::layouts::stated::is_as_saved;
use crate::values::Values;
use crate::{Error, ErrorKind, Metadata, metadata};

/// A model whose headers have been read: a folder, a diffusers pipeline, one safetensors file, or a GGUF file with any
/// other parts of it.
pub struct Checkpoint {
    opened: Opened,
    context: Context,
}

/// A tensor as a checkpoint holds it.
#[derive(Clone, Debug)]
pub enum Stored {
    /// Its elements are its values.
    Plain(Tensor),
    /// Codes and scales.
    Quantized(Quantized),
}

/// How to open a [`Checkpoint`].
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    variant: Option<String>,
    is_raw: bool,
    only_weights: bool,
    context: Option<Context>,
}

impl OpenOptions {
    /// Those of [`Checkpoint::open`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the weights of a variant, such as the `fp16` of `model.fp16.safetensors`.
    #[must_use]
    pub fn variant(self, variant: Option<&str>) -> Self {
        Self { variant: variant.map(String::from), ..self }
    }

    /// Whether every tensor counts as a plain one, codes and scales too.
    #[must_use]
    pub fn raw(self, is_raw: bool) -> Self {
        Self { is_raw, ..self }
    }

    /// Whether to leave out the scales of activations, as the plain model would.
    #[must_use]
    pub fn only_weights(self, only_weights: bool) -> Self {
        Self { only_weights, ..self }
    }

    /// The backend and the threads for what has to be converted. Otherwise it is the default context.
    #[must_use]
    pub fn context(self, context: Context) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Like [`Checkpoint::open`], with these options.
    ///
    /// # Errors
    ///
    /// As for that, or if the checkpoint lacks the variant.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Checkpoint, Error> {
        self.try_open(path.as_ref()).map_err(Error::other)
    }

    fn try_open(&self, path: &Path) -> anyhow::Result<Checkpoint> {
        // Nothing beside a saved file has a say in what it holds.
        let alone = (self.variant.is_none() && path.is_file()).then(|| Model::of_file(path)).transpose()?;
        let models = match alone.filter(|model| self.is_raw || model.notes().is_some() || is_as_saved(model))
        {
            Some(model) => Models::of(model),
            None => Models::open(path, self.variant.as_deref())?,
        };
        let opened = Opened::try_new(models, |models| {
            let mut entries = Entries::default();
            models.models.iter().try_for_each(|model| entries.add(model, path, self)).map(|()| entries)
        })?;
        Ok(Checkpoint { opened, context: self.context.clone().map_or_else(Context::new, Ok)? })
    }
}

impl Checkpoint {
    /// Reads the headers and the config.
    ///
    /// # Errors
    ///
    /// If a file is missing or damaged, or the folder holds no model.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        OpenOptions::new().open(path)
    }

    /// The names of its tensors in alphabetical order, with those that cannot be read. The parts of a quantized weight
    /// have one name between them. In a pipeline, each starts with that of its component, as in `unet.conv_in.weight`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.opened.borrow_dependent().by_name.keys().map(String::as_str)
    }

    /// Whether it is among the [`names`](Self::names).
    pub fn contains(&self, name: &str) -> bool {
        self.opened.borrow_dependent().by_name.contains_key(name)
    }

    /// What the headers of its files hold beside their tensors. Of files that differ, the last counts.
    /// That of a GGUF file is decoded on each call, and includes its tokenizer.
    pub fn metadata(&self) -> Metadata {
        let shards = self.opened.borrow_owner().models.iter().flat_map(|model| &model.shards);
        shards
            .flat_map(|shard| shard.notes.as_ref().map_or_else(|| shard.metadata.clone(), Notes::to_metadata))
            .collect()
    }

    /// Its `config.json`. That is empty if it has none, or is a pipeline.
    pub fn config(&self) -> Metadata {
        let models = self.opened.borrow_owner().models.iter().filter(|model| model.component.is_none());
        models.flat_map(|model| &model.config).flat_map(metadata::from_json).collect()
    }

    /// Checks that every tensor could be read, without reading any.
    ///
    /// # Errors
    ///
    /// With the first that could not.
    pub fn check(&self) -> Result<(), Error> {
        self.opened
            .borrow_dependent()
            .flaw
            .as_ref()
            .map_or(Ok(()), |(kind, cause)| Err(Error::new(*kind, anyhow!(cause.clone()))))
    }

    /// Reads a tensor. A quantized weight stays so.
    ///
    /// # Errors
    ///
    /// If there is no such tensor, it is in a layout that cannot be read, or its file has changed.
    pub fn get(&self, name: &str) -> Result<Stored, Error> {
        self.read(name, |values| match values {
            Values::Plain(tensor) => {
                tensor.read_whole(tensor.spec.dtype, &tensor.spec.shape).map(Stored::Plain)
            }
            Values::Quantized(weight, _) => weight.read_quantized(&self.context).map(Stored::Quantized),
        })
    }

    /// Reads the values of a tensor, and casts them to the type `to`.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get), or if there is no such cast.
    pub fn get_as(&self, name: &str, to: DType) -> Result<Tensor, Error> {
        self.read(name, |values| values.read_whole(&self.context, to))
    }

    fn read<T>(&self, name: &str, read: impl FnOnce(&Values<'_>) -> anyhow::Result<T>) -> Result<T, Error> {
        let (kind, found) = match self.opened.borrow_dependent().by_name.get(name) {
            Some(Ok(values)) => (ErrorKind::Other, read(values)),
            Some(Err((kind, cause))) => (*kind, Err(anyhow!(cause.clone()))),
            None => (ErrorKind::NoSuchTensor, Err(anyhow!("there is no such tensor"))),
        };
        found.with_context(|| format!("cannot load `{name}`")).map_err(|causes| Error::new(kind, causes))
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").field("tensors", &self.names().count()).finish_non_exhaustive()
    }
}

/// Why something cannot be read.
type Flaw = (ErrorKind, Arc<str>);

#[derive(Default)]
struct Entries<'a> {
    by_name: BTreeMap<String, Result<Values<'a>, Flaw>>,
    /// Why the tensors that can be read are not the whole checkpoint.
    flaw: Option<Flaw>,
}

self_cell::self_cell! {
    struct Opened {
        owner: Models,
        #[covariant]
        dependent: Entries,
    }
}

impl<'a> Entries<'a> {
    fn add(&mut self, model: &'a Model, path: &Path, options: &OpenOptions) -> anyhow::Result<()> {
        let is_raw = options.is_raw;
        let is_saved = !is_raw && is_as_saved(model);
        let found = match () {
            () if is_raw => Recognised::default(),
            () if is_saved => recognise_stated(model)?,
            () => recognise(model)?,
        };
        let cause = |error: anyhow::Error| (ErrorKind::Layout, Arc::from(error.to_string()));
        let of_model = found.check_declared(path).err().map(cause);
        self.flaw = self.flaw.take().or(of_model.clone());
        let causes = Vec::from_iter(found.weights.keys().map(|codes| {
            of_model
                .clone()
                .or_else(|| found.check_weight(model, codes).err().filter(|_| !is_saved).map(cause))
        }));

        let mut insert = |name: &str, entry: Result<Values<'a>, Flaw>| {
            self.flaw = self.flaw.take().or_else(|| entry.as_ref().err().cloned());
            self.by_name.insert(model.full_name(name).into(), entry);
        };
        let plain = model.tensors.keys().map(String::as_str).filter(|name| !found.parts.contains(name));
        for name in plain.chain(found.activation_scales.iter().copied().filter(|_| !options.only_weights)) {
            insert(name, Ok(Values::Plain(&model.tensors[name])));
        }
        model.losses().for_each(|(name, cause)| insert(name, Err((ErrorKind::Other, cause.into()))));
        for ((codes, weight), cause) in found.weights.into_iter().zip(causes) {
            match (weight, cause) {
                (_, Some(cause)) => insert(plain_name(&model.tensors[codes].spec), Err(cause)),
                (Ok(weight), None) => insert(&weight.name.clone(), Ok(Values::quantized(weight, DType::F32))),
                (Err(_), None) => {
                    unreachable!("a flaw fails its check, and a saved file states no flawed weight")
                }
            }
        }
        Ok(())
    }
}
