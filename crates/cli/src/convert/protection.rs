//! Keeps a run from changing its own input.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::arguments::Writing;

/// The inputs, the files behind their links, and the input's folder.
pub struct Protected {
    files: BTreeSet<PathBuf>,
    folder: PathBuf,
}

impl Protected {
    pub fn new(writing: &Writing, inputs: impl Iterator<Item = PathBuf>) -> Result<Self> {
        let mut files = BTreeSet::new();
        for input in inputs {
            files.extend([input.canonicalize()?, place(&input)?]);
        }
        let folder = writing.input.canonicalize()?;
        // The files around a single one may be the rest of its model.
        ensure!(
            folder.is_dir()
                || place(&writing.input)?.parent() != writing.output.canonicalize().ok().as_deref(),
            "writing a model into {} would change the input's folder; choose another, or a name that ends in .safetensors",
            writing.output.display()
        );
        Ok(Self { files, folder })
    }

    /// Refuses to let `target` be written or removed if that would change any of them. Gives its true place.
    pub fn check(&self, target: &Path) -> Result<PathBuf> {
        let place = place(target)?;
        let is_input = self.files.contains(&place) || place.starts_with(&self.folder);
        ensure!(!is_input, "{} would change the input; choose an OUT outside it", target.display());
        Ok(place)
    }
}

/// Where the entry `path` lies, or would lie, with the links of its folders followed but not its own.
fn place(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(last)) = (path.parent(), path.components().next_back()) else { return Ok(path) };
    let mut place = folder.canonicalize().or_else(|_| place(folder))?;
    match path.file_name() {
        Some(_) => place.push(last),
        None => drop(place.pop()),
    }
    Ok(place)
}
