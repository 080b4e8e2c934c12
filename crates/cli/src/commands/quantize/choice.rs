//! Which matrices are quantized, and why the others are not.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};
use narrowcast::DType;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::{Spec, Tensor};
use narrowcast_checkpoint::layouts::config::model_type;
use narrowcast_checkpoint::layouts::linear::{
    cannot_load_packed, is_expert, is_in_tower, is_linear, is_reworked, mixture, unlisted_layers,
};
use narrowcast_checkpoint::layouts::pattern::Pattern;
use narrowcast_checkpoint::layouts::{ignore, llama4};

use super::Format;
use crate::arguments::{self, SchemeName};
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
        // The checkpoint shows Llama 4's experts under the name of their stack.
        let matches = |pattern: &Pattern, spec: &Spec| {
            let slot = llama4::is_llama4(model).then(|| llama4::slot(&spec.name)).flatten();
            pattern.matches(spec)
                || slot.is_some_and(|slot| pattern.matches(&Spec { name: slot.stack, ..spec.clone() }))
        };
        for pattern in &arguments.ignore {
            // A tied head is not in the checkpoint, and is never quantized.
            if !matrices().any(|tensor| matches(pattern, &tensor.spec))
                && !pattern.to_string().contains("lm_head")
            {
                warn(format_args!("warning: --ignore {pattern} matches no layer"));
            }
        }
        let objection = |spec: &Spec| {
            let (layer, leaf) = spec.layer_and_leaf();
            Some(match model_type(model).filter(|name| is_reworked(name)) {
                _ if arguments.ignore.iter().any(|pattern| matches(pattern, spec)) => "as asked".into(),
                _ if leaf != "weight" || spec.shape.len() != 2 || !is_linear(layer) => {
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
        match model_type(model) {
            // transformers keeps Llama 4's experts apart, as Linear layers like any other.
            _ if arguments.servers_only || llama4::is_llama4(model) => choice.keep_mixtures_whole(),
            Some(name) => choice.fit_to_transformers(name)?,
            None => {}
        }
        Ok(choice)
    }

    /// Servers run all the experts of a layer in one kernel, so if one stays plain then all of them must.
    fn keep_mixtures_whole(&mut self) {
        let mixture_of = |tensor: &&'a Tensor| mixture(&tensor.spec.name).filter(|_| is_expert(&tensor.spec));
        let plain: HashSet<_> = self.left.values().flatten().filter_map(mixture_of).collect();
        for expert in self
            .quantized
            .extract_if(.., |tensor| mixture_of(tensor).is_some_and(|name| plain.contains(name)))
        {
            self.left.entry("as experts beside one that stays plain".into()).or_default().push(expert);
        }
    }

    /// Keeps to what transformers loads rightly. It stacks a layer's experts into one tensor as it reads them,
    /// and without a word it loses the plain ones of a packed model, and NVFP4's second scale.
    fn fit_to_transformers(&mut self, model_type: &str) -> Result<()> {
        let (format, is_expert) = (self.format, |tensor: &&Tensor| is_expert(&tensor.spec));
        let plain_expert = self.left.values().flatten().copied().find(is_expert);
        if format.group().is_none() {
            let reason = match plain_expert {
                _ if format.name == SchemeName::Fp8Block => {
                    "as experts, which transformers cannot load in blocks (see --servers-only)"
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
                "transformers cannot load {model_type} models in {format}; use an FP8 scheme, or pass --servers-only"
            );
            let has_experts = plain_expert.is_some() || self.quantized.iter().any(is_expert);
            if has_experts && format.name == SchemeName::Nvfp4 {
                bail!(
                    "transformers loads the experts of an nvfp4 model wrongly; use mxfp4, int4-group or an FP8 scheme, \
                     or pass --servers-only"
                );
            }
            if let Some(Tensor { spec: Spec { name, .. }, .. }) = plain_expert {
                bail!(
                    "the expert `{name}` would stay plain, and in {format} transformers loses such; quantize it, \
                     use an FP8 scheme, or pass --servers-only"
                );
            }
        }
        Ok(())
    }

    pub fn is_quantized(&self, tensor: &Tensor) -> bool {
        self.quantized.binary_search_by_key(&&tensor.spec.name, |weight| &weight.spec.name).is_ok()
    }

    /// The config's patterns for what stays plain.
    pub fn ignore(&self, model: &Model) -> BTreeSet<String> {
        // A stack of experts is a parameter with a name of its own.
        let layer = |tensor: &&'a Tensor| match tensor.spec.layer_and_leaf() {
            (layer, leaf)
                if (leaf == "weight" && tensor.spec.shape.len() == 2) || mixture(layer).is_some() =>
            {
                Some(layer)
            }
            _ => None,
        };
        let mut left: Vec<&str> = self.left.values().flatten().filter_map(layer).collect();
        let quantized = Vec::from_iter(self.quantized.iter().filter_map(layer));
        let is_free = |end: &&str| {
            !quantized.iter().any(|layer| layer.strip_suffix(end).is_some_and(|rest| rest.ends_with('.')))
        };
        left.extend(model_type(model).into_iter().flat_map(unlisted_layers).filter(is_free));
        ignore::patterns(&left, &quantized)
    }
}
