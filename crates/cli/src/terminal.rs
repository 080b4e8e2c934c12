//! Printing. Names come from files that anyone can write, so nothing reaches a terminal that could steer it.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;

/// Writes a line to standard output.
pub fn say(line: impl Display) -> Result<()> {
    print(&inert(line))
}

/// Writes a line to standard error.
pub fn warn(line: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", inert(line));
}

/// Writes JSON in ASCII. serde_json would leave DEL, the C1 controls and bidirectional marks as they are.
pub fn say_json(value: &impl Serialize) -> Result<()> {
    let mut ascii = String::new();
    for unit in serde_json::to_string(value)?.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7F) => ascii.push(byte.into()),
            _ => write!(ascii, "\\u{unit:04x}")?,
        }
    }
    print(&ascii)
}

/// Spells out each character that is not printable.
pub fn inert(text: impl Display) -> String {
    let mut inert = String::new();
    for character in text.to_string().chars() {
        match character {
            ' '..='~' => inert.push(character),
            _ => inert.extend(character.escape_debug()),
        }
    }
    inert
}

/// Such as "1 weight" and "2 weights".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `names`, and how many more there are.
pub fn listed(names: &[impl Display]) -> String {
    const SHOWN: usize = 4;
    let shown = names.iter().take(SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

fn print(line: &str) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        // A reader such as `head` has seen enough. The exit status still counts.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
