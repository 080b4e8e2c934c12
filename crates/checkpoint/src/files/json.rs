//! The JSON files of a model, as Python reads and writes them.
//!
//! Python has numbers that serde_json cannot hold: `Infinity` and `NaN`, as Mamba's configs show, and integers of any
//! size. They travel as marked strings, and are written out as they were read.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write, read_to_string};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex_lite::{Captures, Regex};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::input::{LFS_POINTER, is_lfs_pointer, open_regular};

pub type Object = Map<String, Value>;

/// An index of about a million tensors.
const LONGEST: u64 = 128 << 20;
/// How a string that stands for such a number starts.
const MARK: &str = r#""\u0000bare "#;
/// Every integer with fewer digits fits 64 bits.
const MANY_DIGITS: usize = 19;

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || {
        ensure!(!is_lfs_pointer(path), LFS_POINTER);
        let file = open_regular(path)?;
        ensure!(file.metadata()?.len() <= LONGEST, "it has over {LONGEST} bytes");
        let text = read_to_string(file)?;
        serde_json::from_str(&mark_numbers(text.trim_start_matches('\u{FEFF}'))?).context("invalid JSON")
    };
    parse().with_context(|| path.display().to_string())
}

fn mark_numbers(text: &str) -> Result<Cow<'_, str>> {
    let has_many_digits =
        text.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|run| run.len() >= MANY_DIGITS);
    if !has_many_digits && !text.contains("Infinity") && !text.contains("NaN") {
        return Ok(text.into());
    }
    // Strings and floats are matched too, so that nothing inside them is taken for a number of its own.
    let tokens = Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9]+[.eE][-+.eE0-9]*|(-?Infinity|NaN|-?[1-9][0-9]*)"#)?;
    Ok(tokens.replace_all(text, |found: &Captures<'_>| match found.get(1).map(|number| number.as_str()) {
        Some(number) if number.parse::<i64>().is_err() && number.parse::<u64>().is_err() => {
            format!("{MARK}{number}\"")
        }
        _ => found[0].to_owned(),
    }))
}

/// Writes `value` with one item to a line.
pub fn write(value: &impl Serialize, out: impl Write) -> io::Result<()> {
    let mut out = Unmarking { line: Vec::new(), out: BufWriter::new(out) };
    serde_json::to_writer_pretty(&mut out, value)?;
    out.write_all(b"\n")?;
    out.flush()
}

/// Turns marked strings back into numbers a line at a time, since the text of a whole index is large.
struct Unmarking<W> {
    line: Vec<u8>,
    out: W,
}

impl<W: Write> Write for Unmarking<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(part);
            if part.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&self.line);
                match line.split_once(MARK) {
                    Some((before, number)) => write!(self.out, "{before}{}", number.replacen('"', "", 1))?,
                    None => self.out.write_all(&self.line)?,
                }
                self.line.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
