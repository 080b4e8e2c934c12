//! The patterns by which a config tells loaders the layers that are quantized.

use std::collections::BTreeSet;

use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::model_type;
use narrowcast_checkpoint::layouts::ignore;
use narrowcast_checkpoint::layouts::kinds::{Kind, kind};
use narrowcast_checkpoint::layouts::linear::{is_vit_attention, mixture, unlisted_layers, vit_names};

use super::choice::Choice;
use super::eligibility::is_known_linear;

/// A loader takes every Linear layer for quantized, and whatever else these name.
#[derive(Default)]
pub struct Targets {
    /// Included layers that may have another class.
    pub layers: BTreeSet<String>,
    /// Included embeddings. Their inputs are indices, which must not be quantized.
    pub embeddings: BTreeSet<String>,
    /// What stays plain.
    pub ignore: BTreeSet<String>,
}

impl Targets {
    pub fn new(choice: &Choice<'_>) -> Self {
        let model = choice.model;
        let mut left =
            Vec::from_iter(choice.left_matrices().filter_map(|(values, _)| layer_of(values.spec())));
        let mut quantized = Vec::from_iter(choice.quantized_specs().filter_map(layer_of));
        let mut targets = Self::default();
        for layer in quantized.iter().filter(|layer| !is_known_linear(model, layer)) {
            let is_embedding = kind(model, layer) == Some(Kind::Embedding);
            if is_embedding { &mut targets.embeddings } else { &mut targets.layers }
                .insert(ignore::target(layer));
        }

        // Granite's stacks have other names in its checkpoints than in the servers.
        if choice.left.iter().any(|(values, _)| values.spec().name.ends_with("_moe.input_linear.weight")) {
            left.push("experts");
        }
        let is_vit = left.iter().chain(&quantized).any(|layer| is_vit_attention(layer));
        let renamed = |layers: &[&str]| {
            Vec::from_iter(layers.iter().filter(|_| is_vit).flat_map(|layer| vit_names(layer)))
        };
        let renamed = [renamed(&left), renamed(&quantized)];
        left.extend(renamed[0].iter().map(String::as_str));
        quantized.extend(renamed[1].iter().map(String::as_str));
        let is_free = |end: &&str| {
            !quantized.iter().any(|layer| layer.strip_suffix(end).is_some_and(|rest| rest.ends_with('.')))
        };
        left.extend(model_type(model).into_iter().flat_map(unlisted_layers).filter(is_free));
        Self { ignore: ignore::patterns(&left, &quantized), ..targets }
    }
}

/// A stack of experts is a parameter with a name of its own.
fn layer_of(spec: &Spec) -> Option<&str> {
    let (layer, leaf) = spec.layer_and_leaf();
    ((leaf == "weight" && spec.shape.len() == 2) || mixture(layer).is_some()).then_some(layer)
}
