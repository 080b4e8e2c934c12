//! The names and the metadata of the GGUF files that a conversion writes.

use std::path::{Path, PathBuf};

use narrowcast_checkpoint::container::gguf::{Notes, split};

/// ggml's version of the formats themselves.
const QUANTIZATION_VERSION: u32 = 2;

pub struct GgufOutput {
    /// Those of the whole model.
    pub notes: Notes,
    /// The names of its parts, if it is to be split as the input is.
    pub parts: Option<Vec<PathBuf>>,
    /// The importance file, which must not be written over.
    pub importance: Option<PathBuf>,
}

impl GgufOutput {
    /// With the `notes` of the input, for a model in so many `parts` if that is given.
    pub fn new(notes: &Notes, file_type: u32, output: &Path, parts: Option<usize>) -> Self {
        let mut notes = notes.clone();
        notes.set_u32("general.quantization_version", QUANTIZATION_VERSION);
        notes.set_u32("general.file_type", file_type);
        split::unmark(&mut notes);
        let parts =
            parts.map(|count| (0..count).map(|index| split::part_name(output, index, count)).collect());
        Self { notes, parts, importance: None }
    }

    /// Those of one file, in a model of so many tensors.
    pub fn notes_of(&self, index: usize, tensors: usize) -> Notes {
        let mut notes = if index == 0 { self.notes.clone() } else { Notes::default() };
        if let Some(count @ 2..) = self.parts.as_ref().map(Vec::len) {
            split::mark(&mut notes, [index, count, tensors]);
        }
        notes
    }
}
