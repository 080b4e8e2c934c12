//! Printing. Names come from files that anyone can write, so nothing reaches a terminal that could steer it.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// Writes a line to standard output.
pub fn say(line: impl Display) -> Result<()> {
    print(|out| out.write_all(inert(line).as_bytes()))
}

/// Writes a line to standard error.
pub fn warn(line: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", inert(line));
}

pub fn say_json(value: &impl Serialize) -> Result<()> {
    print(|out| value.serialize(&mut Serializer::with_formatter(out, Ascii)).map_err(io::Error::from))
}

/// serde_json would leave DEL, the C1 controls and bidirectional marks as they are.
struct Ascii;

impl Formatter for Ascii {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..0x7F) => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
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

/// How many names a sentence lists.
pub const SHOWN: usize = 4;

/// The first few of `names`, and how many more there are.
pub fn listed(names: &[impl Display]) -> String {
    let shown = names.iter().take(SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

/// Prints a line for each of the `findings`, or unless `is_in_full` for as many as leave the first on the screen.
pub fn say_findings(
    label: &str,
    findings: impl ExactSizeIterator<Item: Display>,
    is_in_full: bool,
) -> Result<()> {
    const FEW: usize = 10;
    let hidden = if is_in_full { 0 } else { findings.len().saturating_sub(FEW) };
    let shown = findings.len() - hidden;
    findings.take(shown).try_for_each(|finding| say(format_args!("{label}: {finding}")))?;
    if hidden > 0 { say(format_args!("{label}: {hidden} more, which --all lists")) } else { Ok(()) }
}

/// Like `say_table`, but unless `is_in_full` it prints only the first few rows, which should be the worst.
pub fn say_worst<const N: usize, Rows: ExactSizeIterator<Item = [String; N]>>(
    heading: [&str; N],
    words: usize,
    rows: impl Fn() -> Rows,
    is_in_full: bool,
) -> Result<()> {
    const FEW: usize = 5;
    let hidden = if is_in_full { 0 } else { rows().len().saturating_sub(FEW) };
    say_table(heading, words, || rows().take(rows().len() - hidden))?;
    if hidden > 0 {
        say(format_args!("These are the worst. --all lists the other {hidden}."))
    } else {
        Ok(())
    }
}

/// Prints `rows` under a heading. The first `words` columns are aligned to the left, and the rest to the right. The
/// rows are made twice, so that they are never all in memory.
pub fn say_table<const N: usize, Rows: Iterator<Item = [String; N]>>(
    heading: [&str; N],
    words: usize,
    rows: impl Fn() -> Rows,
) -> Result<()> {
    /// One absurd name should not pad every line.
    const WIDEST: usize = 80;
    let lines = || [heading.map(String::from)].into_iter().chain(rows()).map(|cells| cells.map(inert));
    let widths = lines().fold([0; N], |widths, cells| {
        std::array::from_fn(|at| cells[at].chars().count().min(WIDEST).max(widths[at]))
    });
    lines().try_for_each(|cells| {
        let pad = |(at, width): (usize, usize)| {
            if at < words { format!("{:width$}", cells[at]) } else { format!("{:>width$}", cells[at]) }
        };
        say(widths.into_iter().enumerate().map(pad).collect::<Vec<_>>().join("  "))
    })
}

fn print(line: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match line(&mut out).and_then(|()| writeln!(out)).and_then(|()| out.flush()) {
        // A reader such as `head` has seen enough. The exit status still counts.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
