//! Casts from and to strings. Numbers pass through a type that Rust can parse and print, and the
//! kernels do the rest.

mod format;
mod parse;

use alloc::string::String;

pub use self::format::format;
pub use self::parse::parse;
use crate::{Result, TensorView};

/// Numbers converted at a time. A multiple of eight, so that packed ones fill whole bytes.
const BATCH: usize = 256;

pub fn copy(x: &TensorView<'_>, out: &mut [String]) -> Result<()> {
    for (text, out) in x.strings()?.zip(out) {
        out.clear();
        out.push_str(text);
    }
    Ok(())
}
