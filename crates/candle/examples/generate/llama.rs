//! Llama in candle, with narrowcast's `Linear` and `Embedding` in place of candle's own.

use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device, IndexOp, Module, Tensor};
use candle_nn::RmsNorm;
use candle_nn::attention::{AttnMask, flash_attn};
use candle_nn::kv_cache::KvCache;
use candle_nn::rotary_emb::{rope_i, rope_thd};
use narrowcast::{Activations, Prepared, Scheme};
use narrowcast_candle::{Checkpoint, Embedding, Linear, TensorExt, context};

use super::config::Config;

/// The positions by which a cache of keys and values grows.
const CACHE_STEP: usize = 128;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// The scheme for the matrices that the checkpoint holds plain.
    pub quantize: Option<Scheme>,
    pub activations: Option<Activations>,
}

/// How a kind of checkpoint names its tensors, and orders the values of a head.
struct Convention {
    tokens: &'static str,
    norm: &'static str,
    head: &'static str,
    layers: &'static str,
    norms: [&'static str; 2],
    attention: [&'static str; 4],
    mlp: [&'static str; 3],
    /// Turns pairs of values by the cosines and sines of their position.
    rotate: fn(&Tensor, &Tensor, &Tensor) -> candle_core::Result<Tensor>,
}

static TRANSFORMERS: Convention = Convention {
    tokens: "model.embed_tokens",
    norm: "model.norm",
    head: "lm_head",
    layers: "model.layers",
    norms: ["input_layernorm", "post_attention_layernorm"],
    attention: ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"],
    mlp: ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"],
    rotate: rope_thd,
};

static GGUF: Convention = Convention {
    tokens: "token_embd",
    norm: "output_norm",
    head: "output",
    layers: "blk",
    norms: ["attn_norm", "ffn_norm"],
    attention: ["attn_q", "attn_k", "attn_v", "attn_output"],
    mlp: ["ffn_gate", "ffn_up", "ffn_down"],
    // Here a pair is two neighbours, where transformers takes one value from each half.
    rotate: |x, cos, sin| rope_i(&x.transpose(1, 2)?.contiguous()?, cos, sin)?.transpose(1, 2)?.contiguous(),
};

pub struct Llama {
    pub config: Config,
    tokens: Embedding,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Projection,
    frequencies: Tensor,
    /// How many tokens it has seen.
    position: usize,
}

struct Layer {
    norms: [RmsNorm; 2],
    attention: [Projection; 4],
    mlp: [Projection; 3],
    cache: KvCache,
    convention: &'static Convention,
}

/// A GGUF file keeps the scale of a whole NVFP4 matrix as a tensor beside it.
struct Projection {
    linear: Linear,
    scale: Option<Tensor>,
}

impl Module for Projection {
    fn forward(&self, x: &Tensor) -> candle_core::Result<Tensor> {
        match &self.scale {
            Some(scale) => self.linear.forward(&x.broadcast_mul(scale)?),
            None => self.linear.forward(x),
        }
    }
}

struct Loader<'a> {
    checkpoint: &'a Checkpoint,
    convention: &'static Convention,
    settings: Settings,
    epsilon: f64,
}

impl Loader<'_> {
    fn optional(&self, name: &str) -> Result<Option<Tensor>> {
        Ok(self.checkpoint.contains(name).then(|| self.checkpoint.tensor(name, DType::F32)).transpose()?)
    }

    fn matrix(&self, prefix: &str) -> Result<Prepared> {
        let name = format!("{prefix}.weight");
        let weight = self.checkpoint.prepare(&name)?;
        let Some(scheme) = self.settings.quantize.filter(|_| weight.scheme().is_none()) else {
            return Ok(weight);
        };
        drop(weight);
        let q = self.checkpoint.tensor(&name, DType::F32)?.quantize(scheme, Default::default())?;
        Ok(context()?.prepare(&q.view())?)
    }

    fn projection(&self, prefix: &str) -> Result<Projection> {
        let linear = Linear::new(self.matrix(prefix)?, self.optional(&format!("{prefix}.bias"))?.as_ref())?;
        self.set_up(linear, self.optional(&format!("{prefix}.scale"))?)
    }

    fn set_up(&self, linear: Linear, scale: Option<Tensor>) -> Result<Projection> {
        let activations = self.settings.activations.unwrap_or(linear.weight().fastest_activations());
        Ok(Projection { linear: linear.with_activations(activations)?, scale })
    }

    fn norm(&self, prefix: &str) -> Result<RmsNorm> {
        Ok(RmsNorm::new(self.checkpoint.tensor(&format!("{prefix}.weight"), DType::F32)?, self.epsilon))
    }

    fn layer(&self, index: usize) -> Result<Layer> {
        let convention @ Convention { layers, norms, attention, mlp, .. } = self.convention;
        let norm = |at: usize| self.norm(&format!("{layers}.{index}.{}", norms[at]));
        let matrix = |name| self.projection(&format!("{layers}.{index}.{name}"));
        Ok(Layer {
            norms: [norm(0)?, norm(1)?],
            attention: [
                matrix(attention[0])?,
                matrix(attention[1])?,
                matrix(attention[2])?,
                matrix(attention[3])?,
            ],
            mlp: [matrix(mlp[0])?, matrix(mlp[1])?, matrix(mlp[2])?],
            cache: KvCache::new(1, CACHE_STEP),
            convention,
        })
    }
}

impl Llama {
    /// From a folder, or from a GGUF file.
    pub fn load(path: &Path, settings: Settings) -> Result<Self> {
        let checkpoint = &Checkpoint::open(path)?;
        let (config, convention) = match path.is_dir() {
            true => (Config::read(path)?, &TRANSFORMERS),
            false => (Config::of_gguf(&checkpoint.metadata())?, &GGUF),
        };
        let loader = Loader { checkpoint, convention, settings, epsilon: config.rms_norm_eps };
        // The largest matrices come first, since each is held twice for a moment.
        let tokens = Embedding::new(loader.matrix(convention.tokens)?, DType::F32);
        let head = match checkpoint.contains(&format!("{}.weight", convention.head)) {
            true => loader.projection(convention.head)?,
            false => loader.set_up(Linear::new(tokens.weight().clone(), None)?, None)?,
        };
        let mut frequencies = Tensor::new(config.frequencies()?, &Device::Cpu)?;
        // This is how a GGUF file holds Llama 3's scaling.
        if let Some(divisors) = loader.optional("rope_freqs.weight")? {
            frequencies = (frequencies / divisors)?;
        }
        Ok(Self {
            layers: (0..config.num_hidden_layers).map(|index| loader.layer(index)).collect::<Result<_>>()?,
            norm: loader.norm(convention.norm)?,
            frequencies: frequencies.unsqueeze(0)?,
            position: 0,
            config,
            tokens,
            head,
        })
    }

    /// Starts another text.
    #[allow(dead_code, reason = "the benchmarks share this file")]
    pub fn forget(&mut self) {
        self.layers.iter_mut().for_each(|layer| layer.cache.reset());
        self.position = 0;
    }

    /// Reads more of the text, and gives the logits of the token that follows.
    pub fn next_logits(&mut self, ids: &[u32]) -> Result<Tensor> {
        let (start, end) = (self.position, self.position + ids.len());
        let angles = Tensor::arange(start as f32, end as f32, &Device::Cpu)?
            .unsqueeze(1)?
            .broadcast_mul(&self.frequencies)?;
        let (turn, mut x) =
            ([angles.cos()?, angles.sin()?], self.tokens.forward(&Tensor::new(ids, &Device::Cpu)?)?);
        for layer in &mut self.layers {
            x = (layer.attend(&x, &turn, (start, self.config.head_len()))? + x)?;
            x = (layer.feed_forward(&x)? + x)?;
        }
        self.position = end;
        Ok(x.i(ids.len() - 1..)?.apply(&self.norm)?.apply(&self.head)?.squeeze(0)?)
    }
}

impl Layer {
    fn attend(
        &mut self,
        x: &Tensor,
        [cos, sin]: &[Tensor; 2],
        (start, head_len): (usize, usize),
    ) -> Result<Tensor> {
        let (x, [queries, keys, values, output]) = (x.apply(&self.norms[0])?, &self.attention);
        let len = x.dim(0)?;
        let heads = |layer| x.apply(layer)?.reshape((1, len, (), head_len));
        let turned = |layer| (self.convention.rotate)(&heads(layer)?, cos, sin);
        let (queries, keys) = (turned(queries)?, turned(keys)?);
        let (keys, values) = self.cache.append(&keys, &heads(values)?)?;
        let (scale, mask) = ((head_len as f32).sqrt().recip(), AttnMask::causal_with_offset(start));
        let mixed = flash_attn::<f32>(&queries, &keys, &values, scale, mask, None, None)?;
        Ok(mixed.transpose(1, 2)?.reshape((len, ()))?.apply(output)?)
    }

    fn feed_forward(&self, x: &Tensor) -> Result<Tensor> {
        let (x, [gate, up, down]) = (x.apply(&self.norms[1])?, &self.mlp);
        Ok((x.apply(gate)?.silu()? * x.apply(up)?)?.apply(down)?)
    }
}
