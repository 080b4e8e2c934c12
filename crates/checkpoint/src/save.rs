//! Writes tensors from memory, quantized or not, as one safetensors file.

use std::collections::{BTreeMap, HashSet};
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use narrowcast::{DType, Scheme, Tensor};

use crate::files::header::{self, Notes};
use crate::files::replace;
use crate::files::tensor::Spec;
use crate::layouts::stated::{COMPLETE_NOTE, NOTE, Statement, fingerprint};
use crate::layouts::weight::flip_int4_offset;
use crate::layouts::written::parts;

/// A plain tensor, or the codes of a quantized one.
pub struct Entry {
    pub spec: Spec,
    pub quantization: Option<Quantization>,
}

#[derive(Clone, Copy)]
pub struct Quantization {
    pub scheme: Scheme,
    pub tensor_scale: Option<f32>,
    /// If this is given, the scales are divided by it, and `tensor_scale` only comes near its reciprocal.
    pub global_scale: Option<f32>,
}

/// `fetch` gets the index of an entry, and gives its elements for 0 and its scales for 1. The file appears, or replaces
/// an old one, only once it is complete. `go_on` is asked between the steps, and for the last time just before that.
pub fn save(
    path: &Path,
    entries: &[Entry],
    mut fetch: impl FnMut(usize, usize) -> Result<Tensor>,
    go_on: impl Fn() -> Result<()>,
) -> Result<()> {
    let (mut statements, mut specs) = (BTreeMap::new(), Vec::new());
    for Entry { spec, quantization } in entries {
        let Some(Quantization { scheme, tensor_scale, global_scale }) = *quantization else {
            specs.push(vec![spec.clone()]);
            continue;
        };
        let statement = Statement::new(&spec.shape, scheme, tensor_scale.filter(|_| global_scale.is_none()));
        let statement = statement.with_context(|| format!("cannot save `{}`", spec.name))?;
        specs.push(parts(&spec.name, &spec.shape, statement.scheme()?));
        statements.insert(&spec.name, statement);
    }
    let (all, mut names) = (Vec::from_iter(specs.iter().flatten()), HashSet::from([header::NOTES_KEY]));
    for Spec { name, .. } in &all {
        ensure!(names.insert(name), "the name `{name}` would be in the file twice");
    }
    // transformers asks for the first of these.
    let mut notes = Notes::from([("format".into(), "pt".into())]);
    notes.insert(COMPLETE_NOTE.into(), fingerprint(all.iter().copied()));
    if !statements.is_empty() {
        notes.insert(NOTE.into(), serde_json::to_string(&statements)?);
    }
    let (header, offsets) = header::write(&notes, &all)?;

    let cannot_write = || format!("cannot write {}", path.display());
    let target = replace::target(path).with_context(cannot_write)?;
    let file = replace::beside(&target, replace::ANYONE).with_context(cannot_write)?;
    // The errors of the wrapper would hide the system's own.
    let mut out = file.as_file();
    out.write_all(&header).with_context(cannot_write)?;
    let mut offsets = offsets.into_iter();
    for (index, (Entry { spec: own, quantization }, specs)) in entries.iter().zip(&specs).enumerate() {
        for ((part, spec), offset) in specs.iter().enumerate().zip(offsets.by_ref()) {
            go_on()?;
            let mut bytes = match (part, quantization) {
                (0 | 1, _) => fetch(index, part)?.into_bytes(),
                (_, Some(Quantization { tensor_scale: Some(factor), global_scale, .. })) => {
                    global_scale.unwrap_or(factor.recip()).to_le_bytes().into()
                }
                _ => own.shape.iter().flat_map(|&len| (len as i64).to_le_bytes()).collect(),
            };
            let name = &spec.name;
            ensure!(
                bytes.len() as u64 == spec.byte_len(),
                "`{name}` does not fill whole bytes, or has changed"
            );
            if part == 0 && own.dtype == DType::I4 {
                flip_int4_offset(&mut bytes);
            }
            out.seek(SeekFrom::Start(offset))
                .and_then(|_| out.write_all(&bytes))
                .with_context(cannot_write)?;
        }
    }
    file.as_file().sync_all().with_context(cannot_write)?;
    go_on()?;
    file.persist(target).map(drop).map_err(|error| error.error).with_context(cannot_write)
}
