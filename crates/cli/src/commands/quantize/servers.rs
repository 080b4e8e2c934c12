//! Warns of a model that transformers loads but that vLLM or SGLang would refuse.

use std::collections::HashSet;

use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::linear::{fusion, is_expert};

use super::choice::Choice;
use super::format::USUAL_GROUPS;
use crate::arguments::SchemeName;
use crate::terminal::listed;

pub fn warnings(choice: &Choice<'_>) -> Vec<String> {
    let (format, mut warnings) = (choice.format, Vec::new());
    let quantized = || choice.quantized.iter().map(|tensor| &tensor.spec);
    let layer = |spec: &'_ Spec| spec.layer_and_leaf().0.to_owned();

    let families: HashSet<_> = quantized().map(|spec| fusion(spec.layer_and_leaf().0)).collect();
    let left = choice.left.values().flatten().map(|tensor| &tensor.spec);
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
    if let Some(group) = odd_group.filter(|_| !choice.quantized.is_empty()) {
        warnings.push(format!(
            "vLLM and SGLang will refuse groups of {group}; they have kernels for 32, 64 and 128"
        ));
    }
    if format.is_fp8() && format.is_weight_only {
        if quantized().any(is_expert) {
            warnings.push("vLLM and SGLang cannot run FP8 experts with --weight-only".into());
        }
        if is_blocks {
            warnings.push("SGLang, and vLLM 0.32, cannot run fp8-block with --weight-only".into());
        }
    }
    warnings
}
