//! Finds what may be the scale of a narrow tensor in a layout that is not known.
//!
//! Taking codes for values ruins a model without any error, so a doubt counts against the tensor.

use std::collections::HashMap;

use narrowcast::DType;

use crate::files::model::Model;
use crate::files::tensor::Spec;

const SCALE_WORDS: [&str; 3] = ["scale", "amax", "absmax"];
/// Ordinary parameters that have one of those words in their names.
const NOT_SCALES: [&str; 4] = ["logit_scale", "scale_shift", "layer_scale", "upscale"];
const WEIGHT_WORDS: [&str; 5] = ["weight", "code", "pack", "proj", "block"];

pub struct StrayScales<'a> {
    model: &'a Model,
    /// For each layer, the parameters that are named like scales and serve no known weight.
    by_layer: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> StrayScales<'a> {
    pub fn new(model: &'a Model, is_claimed: impl Fn(&str) -> bool) -> Self {
        let mut by_layer: HashMap<_, Vec<_>> = HashMap::new();
        for (name, tensor) in model.tensors.iter().filter(|(name, _)| !is_claimed(name)) {
            let (layer, leaf) = tensor.spec.layer_and_leaf();
            if sounds_like_scale(leaf) {
                by_layer.entry(layer).or_default().push(&**name);
            }
        }
        Self { model, by_layer }
    }

    /// The names of the tensors that may scale `codes`. Some may already serve a known weight.
    pub fn beside(&self, codes: &Spec) -> impl Iterator<Item = &'a str> {
        let ((layer, leaf), is_matrix) = (codes.layer_and_leaf(), codes.shape.len() >= 2);
        let is_narrow_float = codes.dtype.is_float() && codes.dtype.bits() <= 8;
        let may_be_packed = is_matrix && !codes.dtype.is_float() && (8..=32).contains(&codes.dtype.bits());
        let may_be_codes =
            (is_narrow_float || may_be_packed) && codes.dtype != DType::Bool && !sounds_like_scale(leaf);
        let is_weight = leaf == "weight" && is_matrix;
        // A model that was cast to float8 as a whole has that type in its ordinary parameters too.
        let (model, dtype) = (self.model, codes.dtype);
        let has_other_type = move |name: &&str| model.tensors[*name].spec.dtype != dtype;

        let mut found = Vec::new();
        if may_be_codes {
            // A layer's `weight` is looked at with all that lies in its layer, and any other tensor with those whose
            // names continue its own.
            let start = if is_weight { codes.sibling("") } else { codes.name.clone() };
            for (name, other) in
                model.tensors.range(start.clone()..).take_while(|(name, _)| name.starts_with(&start))
            {
                let (rest, other_dtype) = (&name[start.len()..], other.spec.dtype);
                let continuation = name.strip_prefix(&codes.name).filter(|rest| rest.starts_with(['_', '.']));
                let has_type_of_scale = is_narrow_float
                    && other_dtype != dtype
                    && (other_dtype.is_float() || other_dtype == DType::U8)
                    && !rest.contains("bias");
                let may_be_scale = match continuation {
                    Some(continuation) => has_type_of_scale || sounds_like_scale(continuation),
                    None if !is_weight => false,
                    None if rest.contains('.') => {
                        has_type_of_scale && sounds_like_scale(rest) && !is_of_activations(rest)
                    }
                    None => has_type_of_scale,
                };
                found.extend(may_be_scale.then_some(&**name));
            }
            let of_layer =
                is_weight.then(|| model.tensors.get_key_value(&format!("{layer}_scale"))).flatten();
            found.extend(of_layer.map(|(name, _)| &**name).filter(has_other_type));
        }
        // Integers are as often masks or indices.
        let is_named_like_weight = is_narrow_float || WEIGHT_WORDS.iter().any(|word| leaf.contains(word));
        let named = self.by_layer.get(layer).filter(|_| may_be_codes && is_matrix && is_named_like_weight);
        found.into_iter().chain(named.into_iter().flatten().copied().filter(has_other_type))
    }
}

fn is_of_activations(name: &str) -> bool {
    ["input", "output", "act"].iter().any(|word| name.contains(word))
}

fn sounds_like_scale(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SCALE_WORDS.iter().any(|word| name.contains(word)) && !NOT_SCALES.iter().any(|word| name.contains(word))
}
