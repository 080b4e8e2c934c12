//! Finds the quantized weights of a model by the names and types of their parts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use narrowcast::DType;

use super::config::Declared;
use super::finder::{Finder, Flaw, PARTS, is_float8};
use super::weight::Weight;
use crate::checkpoint::model::Model;

/// Parameters that give away a layout which is not known, most telling first.
const UNKNOWN: [(&str, &str); 12] = [
    ("g_idx", "GPTQ"),
    ("qweight", "GPTQ or AWQ"),
    ("weight_g_idx", "GPTQ's activation order"),
    ("weight_zero_point", "zero points"),
    ("pre_quant_scale", "AWQ"),
    ("weight.absmax", "bitsandbytes"),
    ("SCB", "bitsandbytes"),
    ("W_q", "HQQ"),
    ("biases", "MLX"),
    ("scale_weight", "ComfyUI's scaled FP8"),
    ("weight._scale", "quanto"),
    ("bitmask", "sparse storage"),
];
/// The scales of activations, for which a plain model has no use.
const ACTIVATIONS: [&str; 9] = [
    "input_scale",
    "input_global_scale",
    "input_zero_point",
    "activation_scale",
    "output_scale",
    "output_zero_point",
    "q_scale",
    "k_scale",
    "v_scale",
];

#[derive(Default)]
pub struct Recognised<'a> {
    /// By the name of the tensor that holds the codes.
    pub weights: BTreeMap<&'a str, Result<Weight<'a>, Flaw>>,
    /// Every tensor that holds codes or serves them.
    pub parts: BTreeSet<&'a str>,
    pub declared: Declared,
}

pub fn recognise(model: &Model) -> Result<Recognised<'_>> {
    let mut found = Recognised { declared: Declared::of(model)?, ..Recognised::default() };
    for (marker, layout) in UNKNOWN {
        for (name, tensor) in &model.tensors {
            let Some(layer) = name.strip_suffix(marker).filter(|rest| rest.is_empty() || rest.ends_with('.'))
            else {
                continue;
            };
            if !found.parts.contains(&**name)
                && (marker != "biases" || model.tensors.contains_key(&tensor.spec.sibling("scales")))
            {
                found.weights.insert(name, Err(Flaw::Unknown(layout.into())));
                let parts = model.tensors.range(layer.to_owned()..).map(|(name, _)| &**name);
                found.parts.extend(
                    parts
                        .take_while(|name| name.starts_with(layer))
                        .filter(|name| name[layer.len()..] != *"bias"),
                );
            }
        }
    }
    // Float8 weights can be plain values, but not in a model that has scales.
    let has_scales = found.declared.method.is_some()
        || model
            .tensors
            .values()
            .any(|tensor| ["weight_scale", "weight_scale_inv"].contains(&tensor.spec.layer_and_leaf().1))
        || model.tensors.values().any(|tensor| {
            is_float8(tensor.spec.dtype) && model.tensors.contains_key(&tensor.spec.sibling("scale"))
        });
    for (name, codes) in &model.tensors {
        let finder = Finder { model, declared: &found.declared, codes };
        if !found.parts.contains(&**name)
            && let Some(weight) = finder.find(has_scales)?
        {
            found.weights.insert(name, weight);
            found.parts.extend(
                PARTS
                    .iter()
                    .filter_map(|suffix| finder.part(suffix))
                    .chain([codes])
                    .map(|part| &*part.spec.name),
            );
        }
    }
    for (name, tensor) in &model.tensors {
        let leaf = tensor.spec.layer_and_leaf().1;
        let is_scale = leaf.strip_prefix("weight").is_some_and(|suffix| PARTS[..4].contains(&suffix))
            || (leaf.ends_with("_scales") && tensor.spec.dtype == DType::U8 && tensor.spec.shape.len() >= 2);
        if ACTIVATIONS.contains(&leaf) && tensor.spec.len() == 1 && !found.weights.is_empty() {
            found.parts.insert(name);
        } else if is_scale && found.parts.insert(name) {
            found
                .weights
                .insert(name, Err(Flaw::Misshapen("it is a scale, but there are no codes for it".into())));
        }
    }
    Ok(found)
}
