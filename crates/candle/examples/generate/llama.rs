//! Llama in candle, with narrowcast's `Linear` and `Embedding` in place of candle's own.

use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device, IndexOp, Module, Tensor};
use candle_nn::RmsNorm;
use candle_nn::attention::{AttnMask, flash_attn};
use candle_nn::kv_cache::KvCache;
use candle_nn::rotary_emb::rope_thd;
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

pub struct Llama {
    pub config: Config,
    tokens: Embedding,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Linear,
    frequencies: Tensor,
    /// How many tokens it has seen.
    position: usize,
}

struct Layer {
    norms: [RmsNorm; 2],
    attention: [Linear; 4],
    mlp: [Linear; 3],
    cache: KvCache,
}

struct Loader(Checkpoint, Settings, f64);

impl Loader {
    fn matrix(&self, prefix: &str) -> Result<Prepared> {
        let name = format!("{prefix}.weight");
        let weight = self.0.prepare(&name)?;
        let Some(scheme) = self.1.quantize.filter(|_| weight.scheme().is_none()) else { return Ok(weight) };
        drop(weight);
        let q = self.0.tensor(&name, DType::F32)?.quantize(scheme, Default::default())?;
        Ok(context()?.prepare(&q.view())?)
    }

    fn linear(&self, prefix: &str) -> Result<Linear> {
        let name = format!("{prefix}.bias");
        let bias = self.0.contains(&name).then(|| self.0.tensor(&name, DType::F32)).transpose()?;
        self.set_up(Linear::new(self.matrix(prefix)?, bias.as_ref())?)
    }

    fn set_up(&self, layer: Linear) -> Result<Linear> {
        let activations = self.1.activations.unwrap_or(layer.weight().fastest_activations());
        Ok(layer.with_activations(activations)?)
    }

    fn norm(&self, prefix: &str) -> Result<RmsNorm> {
        Ok(RmsNorm::new(self.0.tensor(&format!("{prefix}.weight"), DType::F32)?, self.2))
    }

    fn layer(&self, index: usize) -> Result<Layer> {
        let norm = |name| self.norm(&format!("model.layers.{index}.{name}_layernorm"));
        let attention = |name| self.linear(&format!("model.layers.{index}.self_attn.{name}_proj"));
        let mlp = |name| self.linear(&format!("model.layers.{index}.mlp.{name}_proj"));
        Ok(Layer {
            norms: [norm("input")?, norm("post_attention")?],
            attention: [attention("q")?, attention("k")?, attention("v")?, attention("o")?],
            mlp: [mlp("gate")?, mlp("up")?, mlp("down")?],
            cache: KvCache::new(1, CACHE_STEP),
        })
    }
}

impl Llama {
    pub fn load(folder: &Path, settings: Settings) -> Result<Self> {
        let config = Config::read(folder)?;
        let loader = Loader(Checkpoint::open(folder)?, settings, config.rms_norm_eps);
        // The largest matrices come first, since each is held twice for a moment.
        let tokens = Embedding::new(loader.matrix("model.embed_tokens")?, DType::F32);
        let head = match loader.0.contains("lm_head.weight") {
            true => loader.linear("lm_head")?,
            false => loader.set_up(Linear::new(tokens.weight().clone(), None)?)?,
        };
        Ok(Self {
            layers: (0..config.num_hidden_layers).map(|index| loader.layer(index)).collect::<Result<_>>()?,
            norm: loader.norm("model.norm")?,
            frequencies: Tensor::new(config.frequencies()?, &Device::Cpu)?.unsqueeze(0)?,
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
        let queries = rope_thd(&heads(queries)?, cos, sin)?;
        let (keys, values) = self.cache.append(&rope_thd(&heads(keys)?, cos, sin)?, &heads(values)?)?;
        let (scale, mask) = ((head_len as f32).sqrt().recip(), AttnMask::causal_with_offset(start));
        let mixed = flash_attn::<f32>(&queries, &keys, &values, scale, mask, None, None)?;
        Ok(mixed.transpose(1, 2)?.reshape((len, ()))?.apply(output)?)
    }

    fn feed_forward(&self, x: &Tensor) -> Result<Tensor> {
        let (x, [gate, up, down]) = (x.apply(&self.norms[1])?, &self.mlp);
        Ok((x.apply(gate)?.silu()? * x.apply(up)?)?.apply(down)?)
    }
}
