//! A checkpoint's tensors by name, with its weights still quantized. One that cannot be read does not hold back the rest.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use narrowcast::DType;

use crate::files::checkpoint::Checkpoint;
use crate::files::model::Model;
use crate::layouts::finder::plain_name;
use crate::layouts::recognise::{Recognised, recognise, recognise_stated};
use crate::layouts::stated::is_as_saved;
use crate::values::Values;

#[derive(Default)]
struct Entries<'a> {
    /// Each tensor, or why it cannot be read.
    by_name: BTreeMap<String, Result<Values<'a>, Arc<str>>>,
    /// Why the tensors that can be read are not the whole checkpoint.
    fault: Option<Arc<str>>,
}

self_cell::self_cell! {
    struct Opened {
        owner: Checkpoint,
        #[covariant]
        dependent: Entries,
    }
}

pub struct Loader(Opened);

impl Loader {
    /// If `is_raw`, every tensor counts as a plain one, codes and scales too.
    pub fn open(path: &Path, variant: Option<&str>, is_raw: bool) -> Result<Self> {
        // Nothing beside a saved file has a say in what it holds.
        let alone = (variant.is_none() && path.is_file()).then(|| Model::of_file(path)).transpose()?;
        let checkpoint = match alone.filter(|model| is_raw || is_as_saved(model)) {
            Some(model) => Checkpoint::of(model),
            None => Checkpoint::open(path, variant)?,
        };
        let opened = Opened::try_new(checkpoint, |checkpoint| {
            let mut entries = Entries::default();
            for model in &checkpoint.models {
                entries.add(model, path, is_raw)?;
            }
            anyhow::Ok(entries)
        });
        opened.map(Self)
    }

    /// In alphabetical order, with those that cannot be read.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.borrow_dependent().by_name.keys().map(String::as_str)
    }

    pub fn check_all_readable(&self) -> Result<()> {
        self.0.borrow_dependent().fault.as_ref().map_or(Ok(()), |cause| bail!("{cause}"))
    }

    pub fn get(&self, name: &str) -> Result<&Values<'_>> {
        match self.0.borrow_dependent().by_name.get(name) {
            Some(Ok(values)) => Ok(values),
            Some(Err(cause)) => bail!("{cause}"),
            None => bail!("there is no such tensor"),
        }
    }
}

impl<'a> Entries<'a> {
    fn add(&mut self, model: &'a Model, path: &Path, is_raw: bool) -> Result<()> {
        let is_saved = !is_raw && is_as_saved(model);
        let found = match () {
            () if is_raw => Recognised::default(),
            () if is_saved => recognise_stated(model)?,
            () => recognise(model)?,
        };
        let cause = |error: anyhow::Error| {
            Arc::from(format!("{error}; `raw=True` gives the tensors as they are stored"))
        };
        let of_model = found.check_declared(path).err().map(cause);
        self.fault = self.fault.take().or(of_model.clone());
        let causes = Vec::from_iter(found.weights.keys().map(|codes| {
            of_model
                .clone()
                .or_else(|| found.check_weight(model, codes).err().filter(|_| !is_saved).map(cause))
        }));

        let mut insert = |name: &str, entry: Result<Values<'a>, Arc<str>>| {
            self.fault = self.fault.take().or_else(|| entry.as_ref().err().cloned());
            self.by_name.insert(model.full_name(name).into(), entry);
        };
        let plain = model.tensors.keys().map(String::as_str).filter(|name| !found.parts.contains(name));
        for name in plain.chain(found.activation_scales.iter().copied()) {
            insert(name, Ok(Values::Plain(&model.tensors[name])));
        }
        model.losses().for_each(|(name, cause)| insert(name, Err(cause.into())));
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
