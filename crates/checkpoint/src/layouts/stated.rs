//! The note in which a saved file states the scheme of each quantized weight. With it, no weight needs a usual name,
//! and no scheme has to be told from shapes.

use std::collections::BTreeMap;
use std::hash::Hasher;

use anyhow::{Context, Result, bail, ensure};
use fnv::FnvHasher;
use narrowcast::{BlockShape, DType, MAX_RANK, Scheme};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::weight::{TensorScale, Weight};
use super::written::{block, parts};
use crate::files::format::Format;
use crate::files::model::Model;
use crate::files::tensor::{Spec, Tensor};

/// Its value is a JSON object, with a `Statement` under the name of each weight.
pub const NOTE: &str = "narrowcast_schemes";

/// Its value is the `fingerprint` of the file's tensors. While that holds, each tensor that is no part of a stated weight
/// was saved as a plain one, whatever its name suggests.
pub const COMPLETE_NOTE: &str = "narrowcast_tensors";

#[derive(Deserialize, Serialize)]
pub struct Statement {
    shape: Vec<usize>,
    element: String,
    block: Block,
    /// -1 or -2.
    axis: i64,
    scale_dtype: String,
    scale_rule: String,
    /// The layout holds its reciprocal, from which it cannot be had back exactly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tensor_scale: Option<f32>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Block {
    Tensor,
    Row,
    Group(usize),
    Tile(usize, usize),
}

impl Statement {
    /// Fails for what the layout cannot hold.
    pub fn new(shape: &[usize], scheme: Scheme, tensor_scale: Option<f32>) -> Result<Self> {
        let statement = Self {
            shape: shape.into(),
            element: scheme.element.name().into(),
            block: match scheme.block {
                BlockShape::Tensor => Block::Tensor,
                BlockShape::Row => Block::Row,
                BlockShape::Group(len) => Block::Group(len),
                BlockShape::Tile(rows, cols) => Block::Tile(rows, cols),
                other => bail!("blocks of {other:?} cannot be stored"),
            },
            axis: if scheme.axis < 0 { scheme.axis } else { scheme.axis - shape.len() as i64 },
            scale_dtype: scheme.scale_dtype.name().into(),
            scale_rule: scheme.scale_rule.name().into(),
            tensor_scale,
        };
        statement.scheme().map(|_| statement)
    }

    pub fn scheme(&self) -> Result<Scheme> {
        let Self { ref shape, axis, .. } = *self;
        let block = match self.block {
            Block::Tensor => BlockShape::Tensor,
            Block::Row => BlockShape::Row,
            Block::Group(len) => BlockShape::Group(len),
            Block::Tile(rows, cols) => BlockShape::Tile(rows, cols),
        };
        let scheme = Scheme::new(self.element.parse()?, block, self.scale_rule.parse()?);
        let scheme = scheme.scale_dtype(self.scale_dtype.parse()?).axis(axis);
        ensure!(matches!(axis, -2 | -1), "its rows or groups must run along one of the last two axes");
        ensure!(
            shape.len() <= MAX_RANK && shape.iter().all(|&len| (len as u64) < 1 << 56),
            "its shape is impossible"
        );
        narrowcast::infer::quantize(DType::F32, shape, scheme)?;
        let (element, cols) = (scheme.element, shape.last().copied().unwrap_or(1));
        ensure!(
            (cols as u64 * element.bits() as u64).is_multiple_of(8),
            "a row of {cols} codes of {element} does not fill whole bytes"
        );
        Ok(scheme)
    }
}

/// The weights that the model's files state, each with its parts. A statement counts only if all those are as it says,
/// since other tools keep a file's notes when they change its tensors.
pub fn weights(model: &Model) -> Result<Vec<(Weight<'_>, Vec<&Tensor>)>> {
    let mut found = Vec::new();
    for shard in &model.shards {
        let Some(text) = shard.text(NOTE) else { continue };
        let invalid = || format!("{}: invalid {NOTE}", shard.file.path.display());
        for (name, statement) in
            serde_json::from_str::<BTreeMap<String, Statement>>(text).with_context(invalid)?
        {
            let scheme = statement.scheme().with_context(|| format!("`{name}`")).with_context(invalid)?;
            let stored = parts(&name, &statement.shape, scheme).into_iter();
            let stored =
                stored.map(|spec| model.tensors.get(&spec.name).filter(|tensor| tensor.spec == spec));
            let Some(stored) = stored.collect::<Option<Vec<_>>>() else { continue };
            let tensor_scale = match stored.last().filter(|_| scheme.has_tensor_scale()) {
                Some(part) => match (part.read_all::<f32>()?[0], statement.tensor_scale) {
                    (divisor, Some(factor)) if factor.recip() == divisor => TensorScale::Times(factor, part),
                    (divisor, _) => TensorScale::Over(divisor, part),
                },
                None => TensorScale::None,
            };
            let weight = Weight {
                name,
                shape: statement.shape,
                is_transposed: false,
                codes: (stored[0], Format::Plain(scheme.element)),
                scales: Some((stored[1], scheme.scale_dtype)),
                block: block(scheme),
                tensor_scale,
                stated_scheme: Some(scheme),
            };
            found.push((weight, stored));
        }
    }
    Ok(found)
}

/// The 64-bit FNV-1a hash, in hexadecimal, of a line such as `up.bias float32 [4, 2]` for each tensor, in the order of
/// the names.
pub fn fingerprint<'a>(specs: impl Iterator<Item = &'a Spec>) -> String {
    let (mut specs, mut hasher) = (Vec::from_iter(specs), FnvHasher::default());
    specs.sort_by_key(|spec| &spec.name);
    for Spec { name, dtype, shape } in specs {
        hasher.write(format!("{name} {dtype} {shape:?}\n").as_bytes());
    }
    format!("{:016x}", hasher.finish())
}

/// Whether the model is one file that has the very tensors with which it was saved.
pub fn is_as_saved(model: &Model) -> bool {
    let [shard] = &model.shards[..] else { return false };
    match shard.text(COMPLETE_NOTE) {
        Some(saved) => saved == fingerprint(model.tensors.values().map(|tensor| &tensor.spec)),
        // Format 2 has no fingerprint, so there its statements must do.
        None => shard.text(NOTE).is_some_and(|text| {
            let stated = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text);
            stated.is_ok_and(|stated| weights(model).is_ok_and(|found| found.len() == stated.len()))
        }),
    }
}
