//! A model's tokenizer: its `tokenizer.json`, or the same rebuilt from the metadata of a GGUF file.

use std::path::Path;

use anyhow::{Context, Error, Result, bail};
use narrowcast_candle::Metadata;
use serde_json::{Map, json};
use tokenizers::Tokenizer;

use super::config::json_of;

/// How Llama 3 cuts a text into words.
const LLAMA_3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// GGUF's types for tokens that are matched whole: those that steer the model, and those that a user has added.
const CONTROL: u64 = 3;
const ADDED: u64 = 4;

pub fn read(path: &Path) -> Result<Tokenizer> {
    Tokenizer::from_file(path).map_err(Error::msg).with_context(|| format!("cannot read {path:?}"))
}

/// The file only names its way of cutting words. Any but those below is refused, since a guess would give other tokens.
pub fn of_gguf(metadata: &Metadata) -> Result<Tokenizer> {
    let note = |key| json_of(metadata.get(&format!("tokenizer.ggml.{key}")));
    let bytes = |cuts| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": cuts});
    let (model, words) = (note("model"), note("pre"));
    let (steps, is_llama_3) = match (model.as_str(), words.as_str()) {
        (Some("gpt2"), Some("gpt-2")) => (json!([bytes(true)]), false),
        (Some("gpt2"), Some("smollm")) => {
            (json!([{"type": "Digits", "individual_digits": true}, bytes(true)]), false)
        }
        (Some("gpt2"), Some("llama-bpe" | "llama3" | "llama-v3")) => {
            let split = json!({"type": "Split", "pattern": {"Regex": LLAMA_3}, "behavior": "Isolated", "invert": false});
            (json!([split, bytes(false)]), true)
        }
        _ => bail!(
            "cannot rebuild the tokenizer {model} of the kind {words}; give the model's tokenizer.json with --tokenizer"
        ),
    };
    let (tokens, types): (Vec<String>, _) = (serde_json::from_value(note("tokens"))?, note("token_type"));
    let whole = tokens.iter().enumerate().filter(|(id, _)| types[id] == CONTROL || types[id] == ADDED).map(
        |(id, token)| {
            json!({
                "id": id, "content": token, "special": types[id] == CONTROL,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        },
    );
    let text = json!({"Sequence": {"id": "A", "type_id": 0}});
    let start = note("add_bos_token").as_bool().unwrap_or(is_llama_3).then(|| {
        json!({
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "start", "type_id": 0}}, text],
            "pair": [],
            "special_tokens": {"start": {"id": "start", "ids": [note("bos_token_id")], "tokens": ["start"]}},
        })
    });
    let vocabulary = Map::from_iter(tokens.iter().cloned().zip((0..).map(|id| json!(id))));
    let description = json!({
        "added_tokens": Vec::from_iter(whole),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": note("merges"), "ignore_merges": is_llama_3},
        "post_processor": start,
        "decoder": bytes(true),
    });
    description.to_string().parse().map_err(Error::msg).context("the metadata does not describe a tokenizer")
}
