//! Which of a model's tensors are quantized, and why the others are not.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::model_type;
use narrowcast_checkpoint::layouts::linear::{cannot_load_packed, is_expert, mixture};
use narrowcast_checkpoint::layouts::llama4;
use narrowcast_checkpoint::values::Values;

use super::Format;
use super::eligibility::eligibility;
use crate::arguments::{self, SchemeName};
use crate::convert::Reason;

pub type Decision<'a> = (&'a Values<'a>, Reason<'a>);

pub struct Choice<'a> {
    pub model: &'a Model,
    pub quantized: Vec<Decision<'a>>,
    pub left: Vec<Decision<'a>>,
}

impl<'a> Choice<'a> {
    /// Before the format is known, and with each tensor taken on its own.
    pub fn new(model: &'a Model, all: &'a [Values<'a>], arguments: &arguments::Quantize) -> Self {
        let mut choice = Self { model, quantized: Vec::new(), left: Vec::new() };
        for values in all {
            match eligibility(model, values.spec(), arguments) {
                Ok(reason) => choice.quantized.push((values, reason)),
                Err(reason) => choice.left.push((values, reason)),
            }
        }
        choice
    }

    pub fn quantized_specs(&self) -> impl Iterator<Item = &'a Spec> + Clone {
        self.quantized.iter().map(|(values, _)| values.spec())
    }

    /// The tensors of floats that stay plain and have two axes or more.
    pub fn left_matrices(&self) -> impl Iterator<Item = Decision<'a>> {
        self.left
            .iter()
            .copied()
            .filter(|(_, reason)| !matches!(reason, Reason::NotFloat | Reason::NotMatrix))
    }

    /// Takes back what the format, or the programs that load it, cannot hold.
    pub fn fit(&mut self, format: Format, is_for_servers_only: bool) -> Result<()> {
        if let Some(group) = format.group() {
            self.take_back(Reason::RowLength { group }, |spec| !spec.shape[1].is_multiple_of(group));
        }
        match model_type(self.model) {
            // transformers keeps Llama 4's experts apart, as Linear layers like any other.
            _ if is_for_servers_only || llama4::is_llama4(self.model) => self.keep_mixtures_whole(),
            Some(name) => self.fit_to_transformers(format, name)?,
            None => {}
        }
        let is_quantized_stack =
            |(values, reason): &Decision<'_>| values.is_quantized() && *reason == Reason::StackedExperts;
        if llama4::is_llama4(self.model) && !self.quantized.is_empty() {
            ensure!(
                !self.left.iter().any(is_quantized_stack),
                "the experts of this Llama 4 are quantized in stacks; `narrowcast dequantize` it first"
            );
        }
        Ok(())
    }

    fn take_back(&mut self, reason: Reason<'a>, is_unfit: impl Fn(&'a Spec) -> bool) {
        let unfit = self.quantized.extract_if(.., |(values, _)| is_unfit(values.spec()));
        self.left.extend(unfit.map(|(values, _)| (values, reason)));
    }

    fn plain_experts(&self) -> impl Iterator<Item = &'a Spec> {
        self.left_matrices().map(|(values, _)| values.spec()).filter(|spec| is_expert(spec))
    }

    /// Servers run all the experts of a layer in one kernel, so if one stays plain then all of them must.
    fn keep_mixtures_whole(&mut self) {
        let plain: HashSet<_> = self.plain_experts().map(|spec| mixture(&spec.name)).collect();
        self.take_back(Reason::ExpertBesidePlain, |spec| {
            is_expert(spec) && plain.contains(&mixture(&spec.name))
        });
    }

    /// Keeps to what transformers loads rightly. It stacks a layer's experts into one tensor as it reads them,
    /// and without a word it loses the plain ones of a packed model, and NVFP4's second scale. In a model of int8 it
    /// fails on any expert.
    fn fit_to_transformers(&mut self, format: Format, model_type: &str) -> Result<()> {
        let plain_expert = self.plain_experts().next();
        let has_experts = plain_expert.is_some() || self.quantized_specs().any(is_expert);
        if matches!(format.name, SchemeName::Fp8Block | SchemeName::Mxfp8) {
            self.take_back(Reason::ExpertInBlocks, is_expert);
        } else if format.name == SchemeName::Int8Row {
            ensure!(
                !has_experts || self.quantized.is_empty(),
                "transformers cannot load a mixture of experts in int8-row; use an FP8 scheme, or pass --servers-only"
            );
        } else if !format.is_packed() {
            self.take_back(Reason::ExpertBesidePlain, |spec| plain_expert.is_some() && is_expert(spec));
        } else if !self.quantized.is_empty() {
            ensure!(
                !cannot_load_packed(model_type),
                "transformers cannot load {model_type} models in {format}; use an FP8 scheme, or pass --servers-only"
            );
            if has_experts && format.name == SchemeName::Nvfp4 {
                bail!(
                    "transformers loads the experts of an nvfp4 model wrongly; use mxfp4, int4-group or an FP8 scheme, \
                     or pass --servers-only"
                );
            }
            if let Some(Spec { name, .. }) = plain_expert {
                bail!(
                    "the expert `{name}` would stay plain, and in {format} transformers loses such; quantize it, \
                     use an FP8 scheme, or pass --servers-only"
                );
            }
        }
        Ok(())
    }
}
