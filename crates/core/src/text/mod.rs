//! Casts from and to strings. Numbers pass through a type that Rust can parse and print, and the
//! kernels do the rest.

#[cfg(feature = "cast")]
mod format;
#[cfg(feature = "cast")]
#[expect(unsafe_code, reason = "a job's promise")]
mod parse;

use alloc::string::String;

#[cfg(feature = "cast")]
pub use self::{format::format, parse::Parse};
use crate::{Result, allocate};

/// Numbers converted at a time. A multiple of eight, so that packed ones fill whole bytes.
const BATCH: usize = 256;

/// The first half of a copy, and the only one that can fail. It leaves the text of `out` as it is.
pub fn make_room<'a>(texts: impl Iterator<Item = &'a str>, out: &mut [String]) -> Result<()> {
    texts.zip(out).try_for_each(|(text, out)| allocate::make_room(out, text.len()))
}

/// The second half of a copy.
pub fn overwrite<'a>(texts: impl Iterator<Item = &'a str>, out: &mut [String]) {
    for (text, out) in texts.zip(out) {
        out.clear();
        out.push_str(text);
    }
}
