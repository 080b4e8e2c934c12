//! Writes tensors from memory, quantized or not, as one safetensors file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use narrowcast::{DType, Scheme, Tensor};

use crate::Metadata;
use crate::container::Outline;
use crate::container::safetensors::{BLOCKS_NOTE, NOTES_KEY};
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
    let (mut statements, mut formats, mut specs) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for Entry { spec, quantization } in entries {
        let format = quantization.and_then(|quantization| quantization.scheme.gguf_format());
        formats.extend(format.map(|format| (&spec.name, format.name())));
        let Some(Quantization { scheme, tensor_scale, .. }) = quantization.filter(|_| format.is_none())
        else {
            specs.push(vec![spec.clone()]);
            continue;
        };
        let statement = Statement::new(&spec.shape, scheme, tensor_scale);
        let statement = statement.with_context(|| format!("cannot save `{}`", spec.name))?;
        specs.push(parts(&spec.name, &spec.shape, statement.scheme()?));
        statements.insert(&spec.name, statement);
    }
    let (all, mut names) = (Vec::from_iter(specs.iter().flatten()), HashSet::from([NOTES_KEY]));
    for Spec { name, .. } in &all {
        ensure!(names.insert(name), "the name `{name}` would be in the file twice");
    }
    // transformers asks for the first of these.
    let mut metadata = Metadata::from([("format".into(), String::from("pt").into())]);
    metadata.insert(COMPLETE_NOTE.into(), fingerprint(all.iter().copied()).into());
    for (key, text) in
        [(NOTE, serde_json::to_string(&statements)?), (BLOCKS_NOTE, serde_json::to_string(&formats)?)]
    {
        metadata.extend((text != "{}").then(|| (key.into(), text.into())));
    }
    let outline = Outline::new(&metadata, specs.concat())?;

    let cannot_write = || format!("cannot write {}", path.display());
    let target = replace::target(path).with_context(cannot_write)?;
    let file = replace::beside(&target, replace::ANYONE).with_context(cannot_write)?;
    outline.write(file.as_file(), path, |regions| {
        for (index, (Entry { spec: own, quantization }, specs)) in entries.iter().zip(&specs).enumerate() {
            for ((part, spec), region) in specs.iter().enumerate().zip(&mut *regions) {
                go_on()?;
                let divisor =
                    quantization.and_then(|own| own.global_scale.or(own.tensor_scale.map(f32::recip)));
                let mut bytes = match (part, divisor) {
                    (0 | 1, _) => fetch(index, part)?.into_bytes(),
                    (_, Some(divisor)) => divisor.to_le_bytes().into(),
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
                region.write_all(&bytes)?;
            }
        }
        Ok(())
    })?;
    file.as_file().sync_all().with_context(cannot_write)?;
    go_on()?;
    file.persist(target).map(drop).map_err(|error| error.error).with_context(cannot_write)
}
