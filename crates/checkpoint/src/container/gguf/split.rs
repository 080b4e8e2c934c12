//! A model in several GGUF files, which are named like `model-00001-of-00003.gguf`. Only the first has its metadata.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Notes;

const INDEX: &str = "split.no";
const COUNT: &str = "split.count";
const TENSORS: &str = "split.tensors.count";

/// The name of part `index` of so many, for a model whose one file would have the name `whole`.
pub fn part_name(whole: &Path, index: usize, count: usize) -> PathBuf {
    let mut name = OsString::from(whole.file_stem().unwrap_or_default());
    name.push(format!("-{:05}-of-{count:05}.gguf", index + 1));
    name.into()
}

/// The names of all the parts, if the file `name` with these notes is one of several.
pub fn parts(name: &Path, notes: &Notes) -> Result<Option<Vec<PathBuf>>> {
    let Some(count @ 2..) = notes.number(COUNT) else { return Ok(None) };
    let (index, count) =
        (notes.number(INDEX).unwrap_or(0), u16::try_from(count).context("it claims over 65,535 parts")?);
    let end = format!("-{:05}-of-{count:05}.gguf", index.saturating_add(1));
    let stem = name.to_str().and_then(|name| name.strip_suffix(&end));
    let stem =
        stem.with_context(|| format!("it is one of {count} parts, but its name does not end in {end}"))?;
    let whole = format!("{stem}.gguf");
    Ok(Some((0..count).map(|index| part_name(whole.as_ref(), index.into(), count.into())).collect()))
}

/// Fails unless `notes` are those of part `index` of a model with so many parts and tensors.
pub fn check(notes: &Notes, [index, count, tensors]: [usize; 3]) -> Result<()> {
    for (key, expected) in [(INDEX, index), (COUNT, count), (TENSORS, tensors)] {
        let found = notes.number(key).with_context(|| format!("it has no `{key}`"))?;
        ensure!(
            found == expected as u64,
            "its `{key}` is {found}, but the files have {expected}; they are not of one model"
        );
    }
    Ok(())
}

pub fn unmark(notes: &mut Notes) {
    notes.remove(|key| [INDEX, COUNT, TENSORS].contains(&key));
}

/// Makes `notes` such that [`check`] passes. [`parts`] has seen to it that the numbers fit.
pub fn mark(notes: &mut Notes, [index, count, tensors]: [usize; 3]) {
    notes.set_u16(INDEX, index as u16);
    notes.set_u16(COUNT, count as u16);
    notes.set_i32(TENSORS, tensors as i32);
}
