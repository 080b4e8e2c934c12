//! Jobs that start from a model's files.

use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{D, DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use narrowcast_candle::narrowcast::{self, TensorView};
use narrowcast_candle::{Checkpoint, TensorExt, to_qtensor};

use crate::race;

/// "The capital of France is", in SmolLM2's tokens.
const PROMPT: [u32; 5] = [504, 3575, 282, 4649, 314];
const NEW_TOKENS: usize = 20;

#[expect(unsafe_code, reason = "it is candle's fastest way to read a file")]
fn map(folder: &Path) -> Result<MmapedSafetensors> {
    // SAFETY: nothing writes to the models while this runs.
    Ok(unsafe { MmapedSafetensors::new(folder.join("model.safetensors")) }?)
}

pub fn quantize_at_load(folder: &Path) -> Result<()> {
    for dtype in [GgmlDType::Q4K, GgmlDType::Q8_0] {
        let load = |quantize: &dyn Fn(&MmapedSafetensors, &str) -> Result<QTensor>| {
            let file = map(folder)?;
            let matrices = file.tensors().into_iter().filter(|(_, stored)| stored.shape().len() == 2);
            matrices.map(|(name, _)| quantize(&file, &name)).collect::<Result<Vec<_>>>()
        };
        // Rows of 576 are not whole blocks of Q4_K, so every way sees each matrix as one row.
        let tensor = |file: &MmapedSafetensors, name: &str| file.load(name, &Device::Cpu)?.flatten_all();
        let straight = |file: &MmapedSafetensors, name: &str| {
            let bytes = file.get(name)?.data();
            Ok(to_qtensor(
                &TensorView::from_bytes(narrowcast::DType::BF16, bytes, &[bytes.len() / 2])?,
                dtype,
                None,
            )?)
        };
        race(
            &format!("load bf16 weights and quantize them to {dtype:?}"),
            3,
            &[
                ("candle", &|| load(&|file, name| Ok(QTensor::quantize(&tensor(file, name)?, dtype)?))),
                ("narrowcast, from candle's tensors", &|| {
                    load(&|file, name| Ok(tensor(file, name)?.to_qtensor(dtype, None)?))
                }),
                ("narrowcast, from the mapped file", &|| load(&straight)),
            ],
        )?;
    }
    Ok(())
}

/// The logits of each step of a greedy continuation.
fn continuation(folder: &Path, weights: VarBuilder<'_>) -> Result<Vec<Vec<f32>>> {
    let config = serde_json::from_slice::<LlamaConfig>(&std::fs::read(folder.join("config.json"))?)?
        .into_config(false);
    let (model, mut cache) =
        (Llama::load(weights, &config)?, Cache::new(true, DType::F32, &config, &Device::Cpu)?);
    let (mut tokens, mut seen, mut steps) = (Tensor::new(&[PROMPT], &Device::Cpu)?, 0, Vec::new());
    for _ in 0..NEW_TOKENS {
        let logits = model.forward(&tokens, seen, &mut cache)?;
        (seen, tokens) = (seen + tokens.dim(1)?, logits.argmax_keepdim(D::Minus1)?);
        steps.push(logits.flatten_all()?.to_vec1()?);
    }
    Ok(steps)
}

/// candle alone cannot open the quantized model, so it gets the command's dequantized copy.
pub fn generate(models: &Path, scheme: &str) -> Result<()> {
    let (quantized, copy) = (models.join(scheme), models.join(format!("{scheme}-copy")));
    let alone =
        || continuation(&copy, VarBuilder::from_backend(Box::new(map(&copy)?), DType::F32, Device::Cpu));
    let ours =
        || continuation(&quantized, Checkpoint::open(&quantized)?.into_var_builder(DType::F32, &Device::Cpu));
    let logits = race(
        &format!("load the model in {scheme} and generate {NEW_TOKENS} tokens"),
        3,
        &[("candle, from the dequantized copy", &alone), ("narrowcast", &ours)],
    )?;
    ensure!(logits[0] == logits[1], "the logits differ");
    println!("  all {} logits are equal", logits[0].concat().len());
    Ok(())
}
