//! Continues a text with a Llama whose weights stay packed. It is a GGUF file, or a folder in any layout that narrowcast reads.

mod config;
mod llama;
mod tokenizer;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use narrowcast::{Activations, Scheme};
use narrowcast_candle::{Checkpoint, TensorExt};

use self::llama::{Llama, Settings};

/// Continues a text with a Llama whose weights stay packed, by the likeliest token at each step.
#[derive(Parser)]
struct Arguments {
    /// The model's folder, with its config.json and tokenizer.json, or its GGUF file
    model: PathBuf,
    /// The start of the text
    #[arg(default_value = "The three primary colors are")]
    prompt: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 64)]
    tokens: usize,
    /// Quantize each plain matrix as it is loaded, to a scheme such as nvfp4 or gguf:q8_0
    #[arg(long, value_name = "SCHEME")]
    quantize: Option<Scheme>,
    /// Keep the activations as floats, where they would be rounded to int8
    #[arg(long)]
    float: bool,
    /// A tokenizer.json to use in place of the model's own
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { model: path, prompt, tokens, quantize, float, tokenizer } = Arguments::parse();
    let settings = Settings { quantize, activations: float.then_some(Activations::Float) };
    let mut model = Llama::load(&path, settings)?;
    let tokenizer = match tokenizer.or_else(|| path.is_dir().then(|| path.join("tokenizer.json"))) {
        Some(file) => tokenizer::read(&file)?,
        None => tokenizer::of_gguf(&Checkpoint::open(&path)?.metadata())?,
    };
    let ids = tokenizer.encode(prompt.as_str(), true).map_err(Error::msg)?.get_ids().to_vec();
    ensure!(!ids.is_empty(), "the prompt is empty");

    let (mut text, start) = (tokenizer.decode_stream(true), Instant::now());
    let mut show = |id| -> Result<()> {
        let piece = text.step(id).map_err(Error::msg)?.unwrap_or_default();
        // A model's text must not act on the terminal.
        print!(
            "{}",
            piece.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{FFFD}")
        );
        Ok(std::io::stdout().flush()?)
    };
    ids.iter().try_for_each(|&id| show(id))?;
    let mut logits = model.next_logits(&ids)?;
    let (reading, mut added) = (start.elapsed(), 0);
    while added < tokens {
        let id = logits.arg_max(0)?.to_scalar()?;
        if model.config.ends_text(id) {
            break;
        }
        show(id)?;
        (logits, added) = (model.next_logits(&[id])?, added + 1);
    }
    println!();
    let speeds =
        [ids.len() as f64 / reading.as_secs_f64(), added as f64 / (start.elapsed() - reading).as_secs_f64()];
    eprintln!(
        "Read {} tokens at {:.0} a second, and added {added} at {:.1} a second.",
        ids.len(),
        speeds[0],
        speeds[1]
    );
    Ok(())
}
