//! The JSON files of a model, as Python reads and writes them.

use std::io::read_to_string;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex_lite::{Captures, Regex};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::header::open_regular;

/// An index of over 500,000 tensors.
const LONGEST: u64 = 64 << 20;
/// Python writes `Infinity` and `NaN`, as Mamba's configs show. They travel as strings that start with this.
const BARE: &str = r"\u0000bare ";

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || {
        let file = open_regular(path)?;
        ensure!(file.metadata()?.len() <= LONGEST, "it has over {LONGEST} bytes");
        let text = read_to_string(file)?;
        ensure!(
            !text.starts_with("version https://git-lfs"),
            "a Git LFS pointer, not the file itself; run `git lfs pull`"
        );
        let mut text = text.trim_start_matches('\u{FEFF}').into();
        if let std::borrow::Cow::Borrowed(plain) = text
            && (plain.contains("Infinity") || plain.contains("NaN"))
        {
            let quote = |found: &Captures<'_>| match &found[0] {
                string if string.starts_with('"') => string.to_owned(),
                word => format!("\"{BARE}{word}\""),
            };
            text = Regex::new(r#""(?:[^"\\]|\\.)*"|-?Infinity|NaN"#)?.replace_all(plain, quote);
        }
        serde_json::from_str(&text).context("invalid JSON")
    };
    parse().with_context(|| path.display().to_string())
}

pub fn to_text(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    Ok(["Infinity", "-Infinity", "NaN"]
        .iter()
        .fold(text, |text, word| text.replace(&format!("\"{BARE}{word}\""), word)))
}
