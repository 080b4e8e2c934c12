//! Tells from its name that a layer is a Linear one. A checkpoint says nothing else about it.
//!
//! `tests/architectures.py` checks these tables against the models of transformers.

use crate::checkpoint::tensor::Spec;

/// Names that are Linear wherever they stand.
const ANYWHERE: &str = "q_proj k_proj v_proj o_proj qkv_proj query_key_value q_a_proj q_b_proj kv_a_proj_with_mqa \
    kv_b_proj gate_proj up_proj down_proj gate_up_proj dense_h_to_4h dense_4h_to_h fc1 fc2 fc_in fc_out w1 w2 w3 \
    q_lin k_lin v_lin out_lin";

/// Names that are Linear under these parents. Elsewhere they can be heads, or parts of `MultiheadAttention`.
const UNDER: [(&str, &str); 6] = [
    ("self_attn encoder_attn attn", "out_proj"),
    ("self_attn self_attention attention intermediate output", "dense"),
    ("self", "query key value"),
    ("SelfAttention EncDecAttention", "q k v o"),
    ("DenseReluDense", "wi wi_0 wi_1"),
    ("ffn", "lin1 lin2"),
];

/// Models in which transformers renames, splits or ties such layers as it loads them, or gives them another class.
const REWORKED: &str = include_str!("reworked.txt");
/// Models that fail on, or lose weights from, a checkpoint in which a layer has `weight_packed` and no `weight`.
const NEVER_PACKED: &str = include_str!("never_packed.txt");

/// Layers that servers fuse into one, and that must therefore share NVFP4's scale for the tensor.
const FUSED: [&str; 4] =
    ["q_proj k_proj v_proj", "gate_proj up_proj", "w1 w3", "q_a_proj kv_a_proj_with_mqa"];

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|entry| entry == name)
}

/// If `layer` is Linear, the end of its name that shows it.
pub fn telling_suffix(layer: &str) -> Option<&str> {
    let mut parts = layer.rsplit('.');
    let (name, parent) = (parts.next()?, parts.next().unwrap_or(""));
    if lists(ANYWHERE, name) {
        return Some(name);
    }
    let is_linear = UNDER.iter().any(|(parents, names)| lists(parents, parent) && lists(names, name));
    is_linear.then(|| &layer[layer.len() - name.len() - 1 - parent.len()..])
}

/// Whether this is the weight of one of a mixture's experts, stored on its own.
pub fn is_expert(weight: &Spec) -> bool {
    let parts: Vec<_> = weight.name.rsplitn(5, '.').collect();
    matches!(parts[..], ["weight", _, index, "experts", ..] if index.parse::<u64>().is_ok())
}

/// Whether `layer` serves the images or the sound of a language model. Loaders often reach into those for weights.
pub fn is_in_tower(layer: &str) -> bool {
    layer.split('.').any(|part| ["vision", "visual", "audio"].iter().any(|start| part.starts_with(start)))
}

pub fn is_reworked(model_type: &str) -> bool {
    lists(REWORKED, model_type)
}

pub fn cannot_load_packed(model_type: &str) -> bool {
    lists(NEVER_PACKED, model_type)
}

/// The same for all the layers that are fused with `layer`.
pub fn fusion(layer: &str) -> (&str, &str) {
    let (parent, name) = layer.rsplit_once('.').unwrap_or(("", layer));
    (parent, FUSED.into_iter().find(|family| lists(family, name)).unwrap_or(name))
}
