//! Writes a file whose every offset is known beforehand, so that any thread can fill any tensor.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use narrowcast::GgufFormat;
use sync_file::{SyncFile, WriteAt};

use super::{gguf, safetensors};
use crate::Metadata;
use crate::files::input::starts_with;
use crate::files::pieces::Stack;
use crate::files::tensor::{Region, Spec};

/// All of a file but the elements of its tensors.
pub struct Outline {
    header: Vec<u8>,
    /// Each with its offset.
    tensors: Vec<(Spec, u64)>,
    /// With any padding at its end.
    byte_len: u64,
}

impl Outline {
    /// Of a safetensors file.
    pub fn new(metadata: &Metadata, specs: Vec<Spec>) -> Result<Self> {
        let (header, offsets) = safetensors::write(metadata, &specs)?;
        let byte_len = header.len() as u64 + specs.iter().map(Spec::byte_len).sum::<u64>();
        Ok(Self { header, tensors: specs.into_iter().zip(offsets).collect(), byte_len })
    }

    /// Of a GGUF file. Each tensor has the format of its blocks, if it has any.
    pub fn gguf(notes: &gguf::Notes, tensors: Vec<(Spec, Option<GgufFormat>)>) -> Result<Self> {
        let (header, offsets, byte_len) = gguf::write(notes, &tensors)?;
        Ok(Self {
            header,
            tensors: tensors.into_iter().map(|tensor| tensor.0).zip(offsets).collect(),
            byte_len,
        })
    }

    pub fn byte_len(&self) -> u64 {
        self.byte_len
    }

    /// Whether that file has the very same tensors and metadata.
    pub fn describes(&self, path: &Path) -> bool {
        starts_with(path, &self.header)
    }

    /// Has `fill` write a region for each tensor, which is one row. `path` is what messages call the file.
    pub fn write<'p, T>(
        &self,
        file: &File,
        path: &'p Path,
        fill: impl FnOnce(&mut (dyn Iterator<Item = Region<'p>> + Send)) -> Result<T>,
    ) -> Result<T> {
        let cannot_write = || format!("cannot write {}", path.display());
        let file = SyncFile::from(file.try_clone().with_context(cannot_write)?);
        let result = fill(&mut self.tensors.iter().map(|&(ref spec, offset)| {
            let (dtype, grid) = (spec.dtype, Stack::flat(spec.len()));
            Region { file: file.clone(), path, offset, dtype, grid, column_pitch: None }
        }))?;
        file.set_len(self.byte_len).with_context(cannot_write)?;
        // Until it has its header, no loader takes the file for whole.
        file.write_all_at(&self.header, 0).with_context(cannot_write)?;
        Ok(result)
    }
}
