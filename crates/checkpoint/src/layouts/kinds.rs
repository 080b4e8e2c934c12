//! Tells from its name what a layer is that is not known to be Linear, so that a report can say why it stays plain.

use super::config::model_type;
use super::linear::ends_in;
use crate::files::model::Model;

/// Besides those that have `embed` in their own name.
const EMBEDDINGS: &str = "wte wpe shared relative_attention_bias tok_emb pos_emb";
const OF_TOKENS: &str = "embed_tokens embed_in tok_embeddings word_embeddings wte";
const HEADS: &str = "lm_head embed_out classifier score qa_outputs output_projection vocab_projector head \
    predictions.decoder lm_head.decoder";
const ROUTERS: &str = "mlp.gate block_sparse_moe.gate moe.gate router router.layer shared_expert_gate";
/// In these models, layers of the class Conv1D stand in for Linear ones, and hold their weights transposed.
const WITH_CONV1D: [&str; 4] = ["gpt2", "openai-gpt", "imagegpt", "decision_transformer"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Embedding,
    Head,
    Router,
    Conv1D,
}

pub fn is_token_embedding(layer: &str) -> bool {
    ends_in(OF_TOKENS, layer)
}

pub fn kind(model: &Model, layer: &str) -> Option<Kind> {
    let name = layer.rsplit('.').next().unwrap_or(layer);
    let has_conv1d = model_type(model).is_some_and(|name| WITH_CONV1D.contains(&name));
    // diffusers' `x_embedder` and its like are Linear layers.
    let says_embedding = name.contains("embed") && !name.contains("embedder") && !name.contains("proj");
    Some(match () {
        () if ends_in(HEADS, layer) => Kind::Head,
        () if says_embedding || ends_in(EMBEDDINGS, layer) => Kind::Embedding,
        () if ends_in(ROUTERS, layer) => Kind::Router,
        () if has_conv1d && ends_in("c_attn q_attn c_fc c_proj", layer) => Kind::Conv1D,
        () => return None,
    })
}
