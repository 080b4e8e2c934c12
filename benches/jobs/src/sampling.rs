//! Choosing the next token from a language model's logits.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, IndexOp, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use narrowcast_candle::TensorExt;

use crate::race;

const VOCABULARY: usize = 151_936;
const K: usize = 50;
const TURNS: usize = 501;

pub fn run() -> Result<()> {
    let logits = Tensor::randn(0f32, 3.0, VOCABULARY, &Device::Cpu)?.to_dtype(DType::BF16)?;
    let sample = |sampling, logits: &Tensor| Ok(LogitsProcessor::from_sampling(1, sampling).sample(logits)?);
    let tokens = race(
        "the likeliest token",
        TURNS,
        &[
            ("candle's LogitsProcessor", &|| sample(Sampling::ArgMax, &logits)),
            ("candle's argmax", &|| Ok(logits.argmax(0)?.to_scalar()?)),
            ("narrowcast", &|| Ok(logits.arg_max(0)?.to_scalar()?)),
        ],
    )?;
    ensure!(tokens.iter().all(|&token| token == tokens[0]), "the tokens differ");

    let temperature = 0.8;
    let ours = || {
        let (best, tokens) = logits.top_k(K, 0)?;
        Ok(tokens.i(sample(Sampling::All { temperature }, &best)? as usize)?.to_scalar()?)
    };
    let alone = || sample(Sampling::TopK { k: K, temperature }, &logits);
    let tokens = race(
        "a token among the 50 likeliest",
        TURNS,
        &[("candle's LogitsProcessor", &alone), ("narrowcast", &ours)],
    )?;
    // The two list the candidates in different orders, so one random number picks different ones.
    let scores = logits.to_dtype(DType::F32)?.to_vec1::<f32>()?;
    let rank = |token: u32| scores.iter().filter(|&&score| score > scores[token as usize]).count();
    ensure!(tokens.into_iter().all(|token| rank(token) < K), "a token is not among the likeliest");
    Ok(())
}
