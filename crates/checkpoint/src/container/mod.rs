//! The kinds of file that hold tensors. Nothing outside this folder knows how a header is written.

pub mod gguf;
pub mod safetensors;
mod writer;

use std::path::Path;

use anyhow::Result;
use narrowcast::GgufFormat;

pub use self::writer::Outline;
use crate::Metadata;
use crate::files::input::Input;
use crate::files::tensor::Spec;

pub struct Header {
    pub input: Input,
    pub metadata: Metadata,
    /// Only a GGUF file has these, and they take the place of its metadata.
    pub notes: Option<gguf::Notes>,
    pub tensors: Vec<Entry>,
}

pub struct Entry {
    /// Blocks count as their bytes.
    pub spec: Spec,
    pub blocks: Option<GgufFormat>,
    /// Where it starts in the file.
    pub offset: u64,
}

/// Also checks that the file holds the bytes that its header describes.
pub fn read(path: &Path) -> Result<Header> {
    if gguf::is_meant(path) { gguf::read(path) } else { safetensors::read(path) }
}
