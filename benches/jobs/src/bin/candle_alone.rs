//! Runs a GGUF file in candle's own quantized Llama, and prints the likeliest token after those that follow its path.

use std::fs::File;

use anyhow::{Context, Result};
use candle_core::quantized::gguf_file::Content;
use candle_core::{Device, Tensor};
use candle_transformers::models::quantized_llama::ModelWeights;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let file = &mut File::open(arguments.next().context("give a GGUF file, and then tokens")?)?;
    let ids = arguments.map(|id| id.parse()).collect::<Result<Vec<u32>, _>>()?;
    let mut model = ModelWeights::from_gguf(Content::read(file)?, file, &Device::Cpu)?;
    let logits = model.forward(&Tensor::new(ids, &Device::Cpu)?.unsqueeze(0)?, 0)?;
    println!("{}", logits.squeeze(0)?.argmax(0)?.to_scalar::<u32>()?);
    Ok(())
}
