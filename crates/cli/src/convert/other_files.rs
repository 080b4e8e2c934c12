//! What becomes of the rest of a model's folder: its tokenizer, code, licence and so on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use narrowcast_checkpoint::files::folder::Role;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Copied,
    Unconverted,
    TrainingState,
    Outdated,
    Pointer,
}

impl Fate {
    pub fn is_copied(self) -> bool {
        matches!(self, Self::Copied | Self::Unconverted | Self::TrainingState)
    }

    /// For all but the usual fate.
    pub fn remark(self) -> Option<&'static str> {
        match self {
            Self::Copied => None,
            Self::Unconverted => Some("Copied as they are, though they hold weights"),
            Self::TrainingState => Some("Copied as they are, since they hold training state"),
            Self::Outdated => Some("Not copied, as they belong to the old weights"),
            Self::Pointer => {
                Some("Not copied, as they are Git LFS pointers, for which `git lfs pull` fetches the files")
            }
        }
    }
}

/// Each by its name within the folder.
pub struct OtherFiles<'a>(pub Vec<(&'a Path, Fate)>);

impl<'a> OtherFiles<'a> {
    /// Sorts the `files` of the input's `folder`. `written` are those that the conversion writes itself, and `outdated`
    /// those that it makes untrue.
    pub fn sort(
        folder: &Path,
        files: &'a [(PathBuf, Role)],
        written: &HashSet<&Path>,
        outdated: &[PathBuf],
    ) -> Result<Self> {
        let sort = |(name, role): &'a (PathBuf, Role)| {
            let fate = match role {
                Role::Unreadable(cause) => bail!("{}: {cause}", folder.join(name).display()),
                _ if outdated.contains(name) => Fate::Outdated,
                Role::Copy => Fate::Outdated,
                Role::LfsPointer => Fate::Pointer,
                Role::Companion | Role::OtherWeights => Fate::Unconverted,
                Role::TrainingState => Fate::TrainingState,
                Role::Plain => Fate::Copied,
            };
            Ok((&**name, fate))
        };
        files.iter().filter(|(name, _)| !written.contains(&**name)).map(sort).collect::<Result<_>>().map(Self)
    }

    pub fn copied(&self) -> impl Iterator<Item = &'a Path> {
        self.0.iter().filter(|(_, fate)| fate.is_copied()).map(|(name, _)| *name)
    }

    /// Sentences that name each file which is left out, or which holds weights that stay as they are.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        [Fate::Outdated, Fate::Pointer, Fate::Unconverted, Fate::TrainingState].into_iter().filter_map(
            |fate| {
                let names =
                    self.0.iter().filter(|file| file.1 == fate).map(|(name, _)| name.to_string_lossy());
                let names = Some(Vec::from_iter(names)).filter(|names| !names.is_empty())?;
                Some(format!("{}: {}.", fate.remark()?, names.join(", ")))
            },
        )
    }
}
