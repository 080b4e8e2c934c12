//! Any checkpoint as the plain tensors that it stands for, which are read whole and one at a time.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use narrowcast::{CastOptions, DType, ScopedContext};

use crate::files::checkpoint::Checkpoint;
use crate::files::model::Model;
use crate::values::Values;

pub type ByName<'a> = BTreeMap<String, Values<'a>>;

self_cell::self_cell! {
    struct Opened {
        owner: Checkpoint,
        #[covariant]
        dependent: ByName,
    }
}

pub struct PlainModel(Opened);

impl PlainModel {
    /// Fails if any weight is in a layout that cannot be read, since its codes would otherwise pass for values.
    pub fn open(path: &Path, variant: Option<&str>) -> Result<Self> {
        Opened::try_new(Checkpoint::open(path, variant)?, |checkpoint| by_name(&checkpoint.models, path))
            .map(Self)
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.borrow_dependent().keys().map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Option<&Values<'_>> {
        self.0.borrow_dependent().get(name)
    }

    /// The elements in row-major order, and their shape. There are none if no tensor has the name.
    pub fn read(
        &self,
        context: &ScopedContext<'_>,
        name: &str,
        to: DType,
    ) -> Result<Option<(narrowcast::Tensor, Vec<usize>)>> {
        let read = |values: &Values<'_>| {
            let elements = match values {
                Values::Plain(tensor) => {
                    let mut bytes = Vec::new();
                    let stored = tensor.read_as(tensor.spec.dtype, &tensor.spec.shape, &mut bytes)?;
                    context.cast(&stored, to, CastOptions::new())?
                }
                Values::Quantized(weight, _) => weight.read(context, to)?,
            };
            anyhow::Ok((elements, values.spec().shape.clone()))
        };
        self.get(name).map(read).transpose().with_context(|| format!("cannot load `{name}`"))
    }
}

/// The values of models that were opened from `path`, under their full names. Quantized weights are read as f32.
pub fn by_name<'a>(models: impl IntoIterator<Item = &'a Model>, path: &Path) -> Result<ByName<'a>> {
    let mut found = ByName::new();
    for model in models {
        model.check_whole()?;
        let all = Values::all(model, path, Some(DType::F32))?;
        found.extend(all.into_iter().map(|values| (model.full_name(&values.spec().name).into(), values)));
    }
    Ok(found)
}
