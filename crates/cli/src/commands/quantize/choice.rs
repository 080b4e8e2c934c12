//! Which matrices are quantized, and why the others are not.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use narrowcast::DType;

use super::Format;
use crate::arguments::{self, SchemeName};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{Spec, Tensor};
use crate::layouts::config::model_type;
use crate::layouts::linear::{cannot_load_packed, is_expert, is_in_tower, is_reworked, telling_suffix};
use crate::terminal::warn;

pub struct Choice<'a> {
    pub format: Format,
    /// In the order of their names.
    pub quantized: Vec<&'a Tensor>,
    /// By the reason.
    pub left: BTreeMap<String, Vec<&'a Tensor>>,
}

impl<'a> Choice<'a> {
    pub fn new(model: &'a Model, arguments: &arguments::Quantize) -> Result<Self> {
        let matrices = || {
            model
                .tensors
                .values()
                .filter(|tensor| tensor.spec.shape.len() >= 2 && tensor.spec.dtype.is_float())
        };
        for pattern in &arguments.ignore {
            // A tied head is not in the checkpoint, and is never quantized.
            if !matrices().any(|tensor| pattern.matches(&tensor.spec))
                && !pattern.to_string().contains("lm_head")
            {
                warn(format_args!("warning: --ignore {pattern} matches no layer"));
            }
        }
        let objection = |spec: &Spec| {
            let (layer, leaf) = spec.layer_and_leaf();
            Some(match model_type(model).filter(|name| is_reworked(name)) {
                _ if arguments.ignore.iter().any(|pattern| pattern.matches(spec)) => "as asked".into(),
                _ if leaf != "weight" || spec.shape.len() != 2 || telling_suffix(layer).is_none() => {
                    "as embeddings, heads or not known to be Linear".into()
                }
                _ if is_in_tower(layer) => "as parts of a vision or audio tower".into(),
                Some(name) => {
                    format!("as transformers reworks the layers of {name} models while it loads them")
                }
                None if !matches!(spec.dtype, DType::F32 | DType::F16 | DType::BF16) => {
                    format!("as {}", spec.dtype)
                }
                None if spec.len() == 0 => "as empty".into(),
                None => return None,
            })
        };
        let linear = matrices().filter(|tensor| objection(&tensor.spec).is_none());
        let format = Format::new(arguments, &linear.map(|tensor| &tensor.spec).collect::<Vec<_>>())?;

        let mut choice = Self { format, quantized: Vec::new(), left: BTreeMap::new() };
        for tensor in matrices() {
            let misfit = || format.group().filter(|&group| !tensor.spec.shape[1].is_multiple_of(group));
            match objection(&tensor.spec)
                .or_else(|| Some(format!("as groups of {} do not divide their rows", misfit()?)))
            {
                Some(reason) => choice.left.entry(reason).or_default().push(tensor),
                None => choice.quantized.push(tensor),
            }
        }
        if let Some(name) = model_type(model) {
            choice.fit_to_transformers(name)?;
        }
        Ok(choice)
    }

    /// Keeps to what transformers loads rightly. It stacks a layer's experts into one tensor as it reads them,
    /// and without a word it loses the plain ones of a packed model, and NVFP4's second scale.
    fn fit_to_transformers(&mut self, model_type: &str) -> Result<()> {
        let (format, is_expert) = (self.format, |tensor: &&Tensor| is_expert(&tensor.spec));
        let plain_expert = self.left.values().flatten().copied().find(is_expert);
        if format.group().is_none() {
            let reason = match plain_expert {
                _ if format.name == SchemeName::Fp8Block => {
                    "as experts, which transformers cannot load in blocks"
                }
                Some(_) => "as experts, which must all be quantized or none",
                None => return Ok(()),
            };
            for expert in self.quantized.extract_if(.., |tensor| is_expert(&&**tensor)) {
                self.left.entry(reason.into()).or_default().push(expert);
            }
        } else if !self.quantized.is_empty() {
            ensure!(
                !cannot_load_packed(model_type),
                "transformers cannot load {model_type} models in {format}; use an FP8 scheme"
            );
            let has_experts = plain_expert.is_some() || self.quantized.iter().any(is_expert);
            if has_experts && format.name == SchemeName::Nvfp4 {
                bail!(
                    "transformers loads the experts of an nvfp4 model wrongly; use mxfp4, int4-group or an FP8 scheme"
                );
            }
            if let Some(Tensor { spec: Spec { name, .. }, .. }) = plain_expert {
                bail!(
                    "the expert `{name}` would stay plain, and in {format} transformers loses such; quantize it, or use an FP8 scheme"
                );
            }
        }
        Ok(())
    }

    pub fn is_quantized(&self, tensor: &Tensor) -> bool {
        self.quantized.binary_search_by_key(&&tensor.spec.name, |weight| &weight.spec.name).is_ok()
    }

    /// The layers that are quantized, and those with a matrix that are not.
    pub fn layers(&self) -> [Vec<&'a str>; 2] {
        let layer = |tensor: &&'a Tensor| {
            Some(tensor.spec.layer_and_leaf()).filter(|names| names.1 == "weight").map(|names| names.0)
        };
        [
            self.quantized.iter().filter_map(layer).collect(),
            self.left.values().flatten().filter_map(layer).collect(),
        ]
    }
}
