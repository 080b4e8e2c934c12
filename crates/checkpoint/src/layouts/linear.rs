//! Tells from its name that a layer is a Linear one. A checkpoint says nothing else about it.
//!
//! `tests/architectures.py` checks these tables against the models of transformers.

use crate::files::tensor::Spec;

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

/// Ends of names that are Linear in vision transformers, such as ViT and DINOv2.
const OF_VIT: &str = "attention.attention.query attention.attention.key attention.attention.value";
/// The same for the attention and feed-forward layers of diffusers. transformers has these names only in odd corners.
const OF_DIFFUSERS: &str = "to_q to_k to_v to_qkv to_query to_key to_value to_out to_out.0 add_q_proj add_k_proj \
    add_v_proj to_add_out proj_mlp net.0.proj net.2 ff.linear_in ff.linear_out ff_context.linear_in \
    ff_context.linear_out";
/// How transformers renames the layers of a vision transformer as it loads them. DINOv2 stops after the first list.
const VIT_RENAMINGS: [&[(&str, &str)]; 2] = [
    &[
        ("attention.attention.query", "attention.q_proj"),
        ("attention.attention.key", "attention.k_proj"),
        ("attention.attention.value", "attention.v_proj"),
        ("attention.output.dense", "attention.o_proj"),
    ],
    &[("encoder.layer.", "layers."), ("intermediate.dense", "mlp.fc1"), ("output.dense", "mlp.fc2")],
];

/// Models in which transformers renames, splits or ties such layers as it loads them, or gives them another class.
const REWORKED: &str = include_str!("reworked.txt");
/// Models that lose weights from a checkpoint in which a layer has `weight_packed` and no `weight`.
const NEVER_PACKED: &str = include_str!("never_packed.txt");
/// On each line a type of model, and the Linear layers that its checkpoints leave out or give another name.
const UNLISTED: &str = include_str!("unlisted.txt");

/// Layers that servers fuse into one, and what they call the result. They must share one scheme, and NVFP4's scale for
/// the tensor.
const FUSED: [(&str, &str); 6] = [
    ("q_proj k_proj v_proj", "qkv_proj"),
    ("query key value", "qkv_proj"),
    ("qkv", "qkv_proj"),
    ("gate_proj up_proj", "gate_up_proj"),
    ("w1 w3", "gate_up_proj w13"),
    ("q_a_proj kv_a_proj_with_mqa", "fused_qkv_a_proj fused_qkv_a_proj_with_mqa"),
];
/// Models whose shared expert SGLang loads as one more of the routed ones, whatever the config says of each.
const WITH_JOINED_EXPERTS: &str = "glm4_moe glm4v_moe";
/// How the names of the image and sound encoders of a language model start.
pub const TOWERS: [&str; 3] = ["vision", "visual", "audio"];

pub(super) fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|entry| entry == name)
}

pub fn is_linear(layer: &str) -> bool {
    let mut parts = layer.rsplit('.');
    let (name, parent) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
    lists(ANYWHERE, name)
        || UNDER.iter().any(|(parents, names)| lists(parents, parent) && lists(names, name))
        || is_vit_attention(layer)
}

pub fn is_linear_in_diffusers(layer: &str) -> bool {
    // Elsewhere `proj_out` is the model's last layer.
    ends_in(OF_DIFFUSERS, layer)
        || (layer.contains("single_transformer_blocks.") && ends_in("proj_out", layer))
}

pub fn is_vit_attention(layer: &str) -> bool {
    ends_in(OF_VIT, layer)
}

/// Whether one of the names in `list` makes up the last parts of `layer`.
pub fn ends_in(list: &str, layer: &str) -> bool {
    list.split_whitespace()
        .filter_map(|end| layer.strip_suffix(end))
        .any(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// What transformers may call a layer of a vision transformer.
pub fn vit_names(layer: &str) -> [String; 2] {
    let mut name = layer.to_owned();
    VIT_RENAMINGS.map(|renamings| {
        renamings.iter().for_each(|(old, new)| name = name.replace(old, new));
        name.clone()
    })
}

/// If `layer` is a mixture's module `experts` or lies within it, the name of that module.
pub fn mixture(layer: &str) -> Option<&str> {
    let ends = layer.match_indices('.').map(|(end, _)| end).chain([layer.len()]);
    ends.map(|end| &layer[..end]).find(|start| start.rsplit('.').next() == Some("experts"))
}

/// Whether this is the weight of one of a mixture's experts, stored on its own.
pub fn is_expert(weight: &Spec) -> bool {
    let parts: Vec<_> = weight.name.rsplitn(5, '.').collect();
    matches!(parts[..], ["weight", _, index, "experts", ..] if index.parse::<u64>().is_ok())
}

/// Whether `layer` serves the images or the sound of a language model. Loaders often reach into those for weights.
pub fn is_in_tower(layer: &str) -> bool {
    layer.split('.').any(|part| TOWERS.iter().any(|start| part.starts_with(start)))
}

pub fn is_reworked(model_type: &str) -> bool {
    lists(REWORKED, model_type)
}

pub fn cannot_load_packed(model_type: &str) -> bool {
    lists(NEVER_PACKED, model_type)
}

pub fn joins_shared_experts(model_type: &str) -> bool {
    lists(WITH_JOINED_EXPERTS, model_type)
}

pub fn unlisted_layers(model_type: &str) -> impl Iterator<Item = &str> {
    let line = UNLISTED.lines().find_map(|line| line.strip_prefix(model_type)?.strip_prefix(": "));
    line.unwrap_or("").split_whitespace()
}

/// The same for all the layers that are fused with `layer`.
pub fn fusion(layer: &str) -> (&str, &str) {
    let (parent, name) = layer.rsplit_once('.').unwrap_or(("", layer));
    (parent, FUSED.into_iter().map(|(family, _)| family).find(|family| lists(family, name)).unwrap_or(name))
}

/// What servers may call the layer into which they fuse `layer`.
pub fn fused_names(layer: &str) -> impl Iterator<Item = String> {
    let (parent, family) = fusion(layer);
    // Both vLLM and SGLang file BERT's attention under `output`, where its checkpoints have `self`.
    let parent =
        parent.strip_suffix(".self").map_or(parent.into(), |attention| format!("{attention}.output"));
    let names = FUSED.into_iter().filter(move |fused| fused.0 == family).flat_map(|fused| fused.1.split(' '));
    names.map(move |name| format!("{parent}.{name}").trim_start_matches('.').into())
}
