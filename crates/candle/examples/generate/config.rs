//! What `config.json` says of a Llama.

use std::f32::consts::TAU;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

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
        let config = read().with_context(|| format!("cannot read {path:?} as the config of a Llama"))?;
        ensure!(
            config.model_type == "llama",
            "the model's type is {:?}; expected \"llama\"",
            config.model_type
        );
        let activation = config.hidden_act.as_deref().unwrap_or("silu");
        ensure!(activation == "silu", "the model's activation is {activation:?}; expected \"silu\"");
        Ok(config)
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
