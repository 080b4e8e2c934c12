//! Which of a model's tensors are quantized, and why the others are not.

use anyhow::{Result, ensure};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::linear::is_expert;
use narrowcast_checkpoint::layouts::llama4;
use narrowcast_checkpoint::values::Values;

use super::eligibility::eligibility;
use super::{Format, included, servers, transformers};
use crate::arguments;
use crate::convert::{Guard, Reason};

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
    pub fn fit(
        &mut self,
        format: Format,
        arguments: &arguments::Quantize,
        guard: &mut Guard<'_>,
    ) -> Result<()> {
        // No server loads weights that come without a config.
        let is_for_servers = !arguments.transformers_only && self.model.config.is_some();
        let is_for_transformers = !arguments.servers_only;
        if let Some(group) = format.group() {
            self.take_back(Reason::RowLength { group }, |spec| !spec.shape[1].is_multiple_of(group));
        }
        let warnings = if is_for_servers { servers::fit(self, format) } else { Vec::new() };
        if is_for_transformers {
            transformers::fit(self, format);
        }
        if is_for_servers {
            servers::keep_mixtures_whole(self);
        }
        warnings.iter().for_each(|warning| guard.warn(warning));
        if self.quantized.is_empty() {
            return Ok(());
        }
        let is_quantized_stack =
            |(values, reason): &Decision<'_>| values.is_quantized() && *reason == Reason::StackedExperts;
        if llama4::is_llama4(self.model) {
            ensure!(
                !self.left.iter().any(is_quantized_stack),
                "the experts of this Llama 4 are quantized in stacks; `narrowcast dequantize` it first"
            );
        }
        if is_for_transformers {
            transformers::check(self, format, guard)?;
        }
        if is_for_servers {
            servers::check(self, format, guard)?;
        }
        included::check_layers(self, format.name, is_for_servers, guard)
    }

    /// Returns the names of those layers.
    pub fn take_back(&mut self, reason: Reason<'a>, is_unfit: impl Fn(&'a Spec) -> bool) -> Vec<String> {
        let (start, unfit) =
            (self.left.len(), self.quantized.extract_if(.., |(values, _)| is_unfit(values.spec())));
        self.left.extend(unfit.map(|(values, _)| (values, reason)));
        let layers = self.left[start..].iter().map(|(values, _)| values.spec().layer_and_leaf().0);
        layers.map(|layer| self.model.full_name(layer).into_owned()).collect()
    }

    pub fn plain_experts(&self) -> impl Iterator<Item = &'a Spec> {
        self.left_matrices().map(|(values, _)| values.spec()).filter(|spec| is_expert(spec))
    }
}
