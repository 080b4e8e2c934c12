//! Keeps a model to what vLLM and SGLang load rightly.

use std::collections::HashSet;

use anyhow::Result;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::model_type;
use narrowcast_checkpoint::layouts::linear::{fusion, is_expert, joins_shared_experts, mixture};
use narrowcast_checkpoint::layouts::misread::{Misread, cannot_stay_plain, loads_mxfp4_experts};

use super::choice::Choice;
use super::format::{Format, USUAL_GROUPS};
use crate::arguments::{Fault, SchemeName};
use crate::convert::{Guard, Reason};
use crate::terminal::listed;

/// Takes back the layers that they would refuse or misread. The result is a warning for each step that a user would
/// not expect.
pub fn fit(choice: &mut Choice<'_>, format: Format) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut warn = |layers: Vec<String>, cause| {
        if !layers.is_empty() {
            warnings.push(format!("left plain, as {cause}: {}; see --transformers-only", listed(&layers)));
        }
    };
    warn(keep_fusions_whole(choice), "vLLM and SGLang fuse them with a layer that stays plain");
    if format.name == SchemeName::Fp8Block {
        let is_ragged = |spec: &Spec| {
            spec.shape.iter().zip(format.block()).any(|(len, block)| !len.is_multiple_of(block))
        };
        let ragged = choice.take_back(Reason::PartialBlocks, is_ragged);
        let layers = [ragged, keep_fusions_whole(choice)].concat();
        warn(layers, "vLLM and SGLang need whole blocks of 128 x 128, which fp8-row does not");
    }
    for misread in Misread::all(choice.model, &format.name.to_string()) {
        let reason = Reason::Misread { server: misread.server };
        choice.take_back(reason, |spec| misread.covers(spec.layer_and_leaf().0));
    }
    keep_fusions_whole(choice);
    warnings
}

/// Experts have a rule of their own, which covers all those of a layer.
fn keep_fusions_whole(choice: &mut Choice<'_>) -> Vec<String> {
    let plain = choice.left_matrices().map(|(values, _)| values.spec());
    let weights = plain.filter(|spec| spec.layer_and_leaf().1 == "weight" && !is_expert(spec));
    let fusions: HashSet<_> = weights.map(|spec| fusion(spec.layer_and_leaf().0)).collect();
    choice.take_back(Reason::FusedWithPlain, |spec| fusions.contains(&fusion(spec.layer_and_leaf().0)))
}

/// They run all the experts of a layer in one kernel, so if one stays plain then all of them must.
pub fn keep_mixtures_whole<'a>(choice: &mut Choice<'a>) {
    let joins_shared = model_type(choice.model).is_some_and(joins_shared_experts);
    let kernel = |spec: &'a Spec| match spec.name.split_once(".shared_experts.") {
        Some((parent, _)) if joins_shared => Some(parent),
        _ => mixture(&spec.name).filter(|_| is_expert(spec)).map(|name| name.trim_end_matches(".experts")),
    };
    let plain: HashSet<_> = choice.left_matrices().filter_map(|(values, _)| kernel(values.spec())).collect();
    choice.take_back(Reason::ExpertBesidePlain, |spec| kernel(spec).is_some_and(|name| plain.contains(name)));
}

/// Refuses what only another scheme or other options can mend.
pub fn check(choice: &Choice<'_>, format: Format, guard: &mut Guard<'_>) -> Result<()> {
    use SchemeName::{Fp8Block, Int4Group, Int8Row, Mxfp4, Mxfp8};
    let has_experts = choice.quantized_specs().any(is_expert);
    let is_odd = format.group().is_some_and(|group| !USUAL_GROUPS.contains(&group));
    let mut plain = choice.left_matrices().map(|(values, _)| values.spec().layer_and_leaf().0);
    let cause = match (format.name, format.is_weight_only && !format.is_packed()) {
        (Int4Group, _) if is_odd => {
            format!("vLLM and SGLang cannot run {format}; use groups of 32, 64 or 128")
        }
        (Int8Row | Mxfp8, _) if has_experts => format!("SGLang cannot run experts in {format}; use fp8-row"),
        (Mxfp4, _) if has_experts && !loads_mxfp4_experts(choice.model) => {
            "SGLang does not load experts in mxfp4; use int4-group".into()
        }
        (_, true) if has_experts => {
            "vLLM and SGLang cannot run 8-bit experts with --weight-only; leave that out".into()
        }
        (Fp8Block, true) => {
            "SGLang and vLLM 0.32 cannot run fp8-block with --weight-only; use fp8-row".into()
        }
        (Int8Row, true) => "vLLM and SGLang cannot run int8-row with --weight-only; use fp8-row".into(),
        (Mxfp8, true) => "SGLang cannot run mxfp8 with --weight-only; use fp8-row".into(),
        _ => match plain.find(|layer| cannot_stay_plain(choice.model, layer)) {
            Some(layer) => format!("vLLM cannot load `{layer}` plain, as it would stay; use fp8-row"),
            None => return Ok(()),
        },
    };
    guard.refuse(Fault::Unloadable, format_args!("{cause}, or see --transformers-only"))
}
