//! Warns of a model that some program would refuse, or would load wrongly.

use std::collections::{BTreeMap, HashSet};

use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::{diffusers_class, may_tie_head};
use narrowcast_checkpoint::layouts::linear::{fusion, is_expert};

use super::choice::Choice;
use super::eligibility::objection;
use super::format::{Format, USUAL_GROUPS};
use crate::arguments::SchemeName;
use crate::convert::Reason;
use crate::terminal::listed;

pub fn warnings(choice: &Choice<'_>, format: Format, is_for_servers_only: bool) -> Vec<String> {
    let mut warnings = of_included_layers(choice);
    if let Some(class) = diffusers_class(choice.model).filter(|_| !is_for_servers_only) {
        warnings.push(format!(
            "diffusers does not load compressed-tensors, so it can run this {class} only after `narrowcast dequantize`; \
             pass --servers-only if it is for another program"
        ));
    }
    warnings.extend(of_servers(choice, format));
    warnings
}

fn of_included_layers(choice: &Choice<'_>) -> Vec<String> {
    let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (values, _) in choice.quantized.iter().filter(|(_, reason)| *reason == Reason::Included) {
        let layer = values.spec().layer_and_leaf().0;
        let cause = match objection(choice.model, layer) {
            Some(Reason::Embedding) if may_tie_head(choice.model) => {
                "a head that is tied to an embedding would get its codes"
            }
            Some(Reason::Router) => "loaders read a router's weight as it is stored",
            Some(Reason::Conv1D) => "loaders do not quantize Conv1D layers",
            Some(Reason::Reworked { .. }) => "transformers reworks the layers of this type of model",
            _ => continue,
        };
        by_cause.entry(cause).or_default().push(choice.model.full_name(layer));
    }
    by_cause
        .iter()
        .map(|(cause, layers)| format!("{} may not load rightly, as {cause}", listed(layers)))
        .collect()
}

fn of_servers(choice: &Choice<'_>, format: Format) -> Vec<String> {
    let (quantized, mut warnings) = (|| choice.quantized_specs(), Vec::new());
    let layer = |spec: &'_ Spec| choice.model.full_name(spec.layer_and_leaf().0).into_owned();

    let families: HashSet<_> = quantized().map(|spec| fusion(spec.layer_and_leaf().0)).collect();
    let left = choice.left_matrices().map(|(values, _)| values.spec());
    let is_split = |spec: &&Spec| {
        spec.layer_and_leaf().1 == "weight" && families.contains(&fusion(spec.layer_and_leaf().0))
    };
    let split: Vec<_> = left.filter(is_split).map(layer).collect();
    if !split.is_empty() {
        warnings.push(format!(
            "vLLM and SGLang will refuse this model, as they fuse layers that stay plain with quantized ones: {}; \
             --ignore all of a fused group or none of it",
            listed(&split)
        ));
    }
    let is_blocks = format.name == SchemeName::Fp8Block;
    let is_ragged =
        |spec: &&Spec| spec.shape.iter().zip(format.block()).any(|(len, block)| !len.is_multiple_of(block));
    let ragged: Vec<_> = quantized().filter(|_| is_blocks).filter(is_ragged).map(layer).collect();
    if !ragged.is_empty() {
        warnings.push(format!(
            "vLLM and SGLang may refuse this model, as 128 does not divide the rows or the columns of {}; use fp8-row",
            listed(&ragged)
        ));
    }
    let odd_group =
        format.group().filter(|group| format.name == SchemeName::Int4Group && !USUAL_GROUPS.contains(group));
    if let Some(group) = odd_group {
        warnings.push(format!(
            "vLLM and SGLang will refuse groups of {group}; they have kernels for 32, 64 and 128"
        ));
    }
    if matches!(format.name, SchemeName::Int8Row | SchemeName::Mxfp8) && quantized().any(is_expert) {
        warnings.push(format!("SGLang cannot run experts in {format} on a GPU; use fp8-row"));
    }
    if !format.is_packed() && format.is_weight_only {
        if format.name != SchemeName::Mxfp8 && quantized().any(is_expert) {
            warnings.push("vLLM and SGLang cannot run 8-bit experts with --weight-only".into());
        }
        warnings.extend(match format.name {
            SchemeName::Fp8Block => {
                Some("SGLang, and vLLM 0.32, cannot run fp8-block with --weight-only".into())
            }
            SchemeName::Int8Row => Some("vLLM and SGLang cannot run int8-row with --weight-only".into()),
            SchemeName::Mxfp8 => Some("SGLang cannot run mxfp8 with --weight-only".into()),
            _ => None,
        });
    }
    warnings
}
