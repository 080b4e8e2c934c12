//! An importance file, once it is known to be of this model.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use narrowcast::GgufFormat;
use narrowcast_checkpoint::container::gguf::importance::{ImportanceFile, Sums};
use narrowcast_checkpoint::files::input::Stamp;
use narrowcast_checkpoint::files::pieces::{Piece, Stack, USUAL};

use super::Recipe;
use super::choice::Choice;
use super::rules::Role;
use crate::arguments::Fault;
use crate::convert::{GgufOutput, Guard};
use crate::terminal::{counted, listed};

pub struct Importance(ImportanceFile);

/// That of one matrix, or of one stack of experts.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    file: &'a ImportanceFile,
    sums: &'a Sums,
    columns: usize,
}

impl Importance {
    pub fn open(path: &Path, choices: &[Choice<'_>], guard: &mut Guard<'_>) -> Result<Self> {
        let (mut this, path) = (Self(ImportanceFile::open(path)?), path.display());
        let (mut strays, mut lacking) = (BTreeSet::from_iter(this.0.entries.keys().cloned()), Vec::new());
        for choice in choices {
            let (name, grid) = (&choice.values.spec().name, Stack::of(&choice.values.spec().shape));
            let (expected, role) = (grid.matrices * grid.cols, Role::of(name));
            strays.remove(name);
            match this.0.entries.get(name).map(|sums| sums.len) {
                _ if choice.format.blocks().is_none() || !choice.is_converted() => {}
                Some(len) if len == expected => {
                    this.check_values(name, grid).with_context(|| format!("{path}: `{name}`"))?
                }
                // llama-imatrix has written entries of any length for a table of tokens.
                Some(_) if role == Role::Tokens => drop(this.0.entries.remove(name)),
                Some(len) => bail!(
                    "{path} is of another model: it has {len} columns for `{name}`, which has {expected}"
                ),
                // It measures these two only on request.
                None if matches!(role, Role::Head | Role::Tokens) => {}
                None => lacking.push(name),
            }
        }
        if let Some(name) = strays.first() {
            guard.refuse(
                Fault::Unmatched,
                format_args!("{path} is of another model: it has `{name}`, which this one lacks"),
            )?;
        }
        if !lacking.is_empty() {
            guard.warn(format_args!(
                "{path} has no importance for {}: {}",
                counted(lacking.len(), "tensor"),
                listed(&lacking)
            ));
        }
        Ok(this)
    }

    /// Reads an entry once before the run, so that a long one does not fail near its end.
    fn check_values(&self, name: &str, grid: Stack) -> Result<()> {
        // Some formats weigh by a sum over the whole row, so a piece must hold one.
        ensure!(
            grid.cols <= USUAL,
            "its rows have {} weights, and with an importance the limit is {USUAL}",
            grid.cols
        );
        let Some(entry) = self.entry(name, grid.cols) else { return Ok(()) };
        for matrix in 0..grid.matrices {
            let values = entry.read(&Piece { matrix, ..Piece::flat(grid.cols) })?;
            let bad = values.into_iter().find(|value| !(0.0..=f32::MAX).contains(value));
            bad.map_or(Ok(()), |value| {
                bail!("it has the importance {value}; expected finite numbers of 0 or more")
            })?;
        }
        Ok(())
    }

    pub fn entry(&self, name: &str, columns: usize) -> Option<Entry<'_>> {
        Some(Entry { file: &self.0, sums: self.0.entries.get(name)?, columns })
    }

    pub fn stamp(&self) -> Stamp {
        self.0.input.stamp
    }

    /// Notes where the importances are from. It gives names without their folders, which are nobody else's business.
    pub fn describe(&self, GgufOutput { notes, importance, .. }: &mut GgufOutput) {
        let ImportanceFile { input, entries, dataset, chunks, .. } = &self.0;
        notes.remove(|key| key.starts_with("quantize.imatrix."));
        notes.set_text(
            "quantize.imatrix.file",
            &input.path.file_name().map(OsStr::to_string_lossy).unwrap_or_default(),
        );
        if let Some(name) = dataset.as_ref().and_then(|path| path.rsplit(['/', '\\']).next()) {
            notes.set_text("quantize.imatrix.dataset", name);
        }
        notes.set_u32("quantize.imatrix.entries_count", entries.len() as u32);
        if let Some(chunks @ 1..) = *chunks {
            notes.set_u32("quantize.imatrix.chunks_count", chunks);
        }
        *importance = Some(input.path.clone());
    }
}

impl Entry<'_> {
    /// For a piece of whole rows.
    pub fn read(&self, piece: &Piece) -> Result<Vec<f32>> {
        self.file.read(self.sums, piece.matrix * self.columns..(piece.matrix + 1) * self.columns)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.file.input.check_unchanged()
    }
}

/// Without an importance, the matrices that Q2_K_S leaves in two bits would be ruined.
pub fn check_needs(recipe: &Recipe, choices: &[Choice<'_>], importance: Option<&Importance>) -> Result<()> {
    for choice in choices
        .iter()
        .filter(|choice| recipe.name == "Q2_K_S" && choice.format.blocks() == Some(GgufFormat::Q2_K))
    {
        let name = &choice.values.spec().name;
        let is_given = importance.is_some_and(|importance| importance.0.entries.contains_key(name));
        ensure!(
            is_given || !choice.is_converted() || matches!(Role::of(name), Role::Head | Role::Tokens),
            "Q2_K_S needs an importance for `{name}`; pass --imatrix, or use Q2_K"
        );
    }
    Ok(())
}
