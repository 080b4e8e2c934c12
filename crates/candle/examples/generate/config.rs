//! What `config.json`, or the metadata of a GGUF file, says of a Llama.

use std::f32::consts::TAU;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use narrowcast_candle::{Metadata, Value as Note};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Config {
    model_type: String,
    hidden_act: Option<String>,
    hidden_size: usize,
    head_dim: Option<usize>,
    num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub rms_norm_eps: f64,
    rope_theta: Option<f32>,
    /// transformers has had both names.
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
    #[serde(default)]
    eos_token_id: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        let read = || Ok::<Self, anyhow::Error>(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {path:?} as the config of a Llama"))?.checked()
    }

    pub fn of_gguf(metadata: &Metadata) -> Result<Self> {
        let note = |key| json_of(metadata.get(key));
        let kind = note("general.architecture");
        ensure!(kind == "llama", "the model's architecture is {kind}; expected \"llama\"");
        ensure!(note("llama.expert_count").as_u64().unwrap_or(0) == 0, "the model has experts");
        let scaling = note("llama.rope.scaling.type");
        let is_scaled = !scaling.is_null() && scaling != "none";
        let config = json!({
            "model_type": kind,
            "hidden_size": note("llama.embedding_length"),
            "head_dim": note("llama.attention.key_length"),
            "num_attention_heads": note("llama.attention.head_count"),
            "num_hidden_layers": note("llama.block_count"),
            "rms_norm_eps": note("llama.attention.layer_norm_rms_epsilon"),
            "rope_theta": note("llama.rope.freq_base"),
            "rope_scaling": is_scaled.then(|| json!({"type": scaling, "factor": note("llama.rope.scaling.factor")})),
            "eos_token_id": [note("tokenizer.ggml.eos_token_id"), note("tokenizer.ggml.eot_token_id")],
        });
        serde_json::from_value(config).context("the metadata does not describe a Llama")
    }

    fn checked(self) -> Result<Self> {
        ensure!(self.model_type == "llama", "the model's type is {:?}; expected \"llama\"", self.model_type);
        let activation = self.hidden_act.as_deref().unwrap_or("silu");
        ensure!(activation == "silu", "the model's activation is {activation:?}; expected \"silu\"");
        Ok(self)
    }

    pub fn head_len(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    pub fn ends_text(&self, id: u32) -> bool {
        self.eos_token_id == id || self.eos_token_id.as_array().is_some_and(|ids| ids.contains(&id.into()))
    }

    /// The angle by which each pair of a head's values turns from one position to the next.
    pub fn frequencies(&self) -> Result<Vec<f32>> {
        let rope = self.rope_parameters.clone().or(self.rope_scaling.clone()).unwrap_or_default();
        let (base, len) = (rope.rope_theta.or(self.rope_theta).unwrap_or(10_000.0), self.head_len());
        let plain = (0..len).step_by(2).map(|index| base.powf(-(index as f32) / len as f32));
        // Llama 3 slows the pairs that make few turns in its first context, and blends towards those that make many.
        let slowed = |frequency: f32| {
            let turns = rope.original_max_position_embeddings * frequency / TAU;
            let kept = ((turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor))
                .clamp(0.0, 1.0);
            frequency * (kept + (1.0 - kept) / rope.factor)
        };
        Ok(match rope.rope_type.as_deref().or(rope.r#type.as_deref()) {
            None | Some("default") => plain.collect(),
            Some("linear") => plain.map(|frequency| frequency / rope.factor).collect(),
            Some("llama3") => plain.map(slowed).collect(),
            Some(other) => bail!("the model's rope_type is {other:?}; expected default, linear or llama3"),
        })
    }
}

/// What is missing is null.
pub fn json_of(note: Option<&Note>) -> Value {
    match note {
        Some(Note::Bool(truth)) => json!(truth),
        Some(Note::Integer(number)) => json!(number),
        Some(Note::Float(number)) => json!(number),
        Some(Note::Text(text)) => json!(text),
        Some(Note::List(items)) => items.iter().map(Some).map(json_of).collect(),
        _ => Value::Null,
    }
}
