//! Any model as the plain tensors that it stands for, which are read whole and one at a time.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use narrowcast::{CastOptions, DType, ScopedContext};

use crate::files::model::Model;
use crate::files::tensor::Tensor;
use crate::layouts::recognise::recognise;
use crate::layouts::weight::Weight;

enum Source<'a> {
    Plain(&'a Tensor),
    Quantized(Weight<'a>),
}

type Sources<'a> = BTreeMap<String, Source<'a>>;

self_cell::self_cell! {
    struct Opened {
        owner: Model,
        #[covariant]
        dependent: Sources,
    }
}

pub struct PlainModel(Opened);

impl PlainModel {
    /// Fails if any weight is in a layout that cannot be read, since its codes would otherwise pass for values.
    pub fn open(path: &Path) -> Result<Self> {
        Opened::try_new(Model::open(path)?, |model| sources(model, path)).map(Self)
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.borrow_dependent().keys().map(String::as_str)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.borrow_dependent().contains_key(name)
    }

    /// The elements in row-major order, and their shape. There are none if no tensor has the name.
    pub fn read(
        &self,
        context: &ScopedContext<'_>,
        name: &str,
        to: DType,
    ) -> Result<Option<(narrowcast::Tensor, Vec<usize>)>> {
        let read = |source: &Source<'_>| match source {
            Source::Plain(tensor) => {
                let mut bytes = Vec::new();
                let elements = tensor.read_as(tensor.spec.dtype, &tensor.spec.shape, &mut bytes)?;
                Ok((context.cast(&elements, to, CastOptions::new())?, tensor.spec.shape.clone()))
            }
            Source::Quantized(weight) => anyhow::Ok((weight.read(context, to)?, weight.plain_shape())),
        };
        self.0
            .borrow_dependent()
            .get(name)
            .map(read)
            .transpose()
            .with_context(|| format!("cannot load `{name}`"))
    }
}

fn sources<'a>(model: &'a Model, path: &Path) -> Result<Sources<'a>> {
    let found = recognise(model)?;
    found.check_readable(model, path)?;
    let plain = model.tensors.iter().filter(|(name, _)| !found.parts.contains(name.as_str()));
    let mut sources: Sources<'_> =
        plain.map(|(name, tensor)| (name.clone(), Source::Plain(tensor))).collect();
    sources.extend(
        found.weights.into_values().flatten().map(|weight| (weight.name.clone(), Source::Quantized(weight))),
    );
    Ok(sources)
}
