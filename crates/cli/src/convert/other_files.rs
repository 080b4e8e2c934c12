//! What becomes of the rest of a model's folder: its tokenizer, code, licence and so on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use narrowcast_checkpoint::files::folder::Role;
use narrowcast_checkpoint::files::json;
use narrowcast_checkpoint::files::model::{Index, is_numbered_shard, is_safetensors};
use narrowcast_checkpoint::files::variant::variant_of;

use super::{Conversion, Guard};

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Copied,
    Unconverted,
    Outdated,
    Pointer,
}

impl Fate {
    pub fn is_copied(self) -> bool {
        matches!(self, Self::Copied | Self::Unconverted)
    }

    /// For all but the usual fate.
    pub fn remark(self) -> Option<&'static str> {
        match self {
            Self::Copied => None,
            Self::Unconverted => Some("Copied as they are, though they hold weights"),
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
                Role::Plain => Fate::Copied,
            };
            Ok((&**name, fate))
        };
        files.iter().filter(|(name, _)| !written.contains(&**name)).map(sort).collect::<Result<_>>().map(Self)
    }

    pub fn copied(&self) -> impl Iterator<Item = &'a Path> {
        self.0.iter().filter(|(_, fate)| fate.is_copied()).map(|(name, _)| *name)
    }

    /// A loader would read a model's usual `.bin` file, and narrowcast cannot.
    pub fn warn_of_pickles(
        &self,
        Conversion { writing, models, .. }: &Conversion<'_>,
        guard: &mut Guard<'_>,
    ) {
        // That of a variant has a second extension.
        let is_usual = |name: &Path| {
            name.extension() == Some("bin".as_ref()) && name.with_extension("").extension().is_none()
        };
        for &(name, fate) in self.0.iter().filter(|(name, _)| is_usual(name)) {
            let owner =
                models.iter().map(|change| change.model).find(|model| Some(model.within()) == name.parent());
            let variant =
                owner.and_then(|model| variant_of(model.shards.first()?.name.file_name()?.as_ref()));
            let outcome = match (fate, variant) {
                (Fate::Outdated, Some(variant))
                    if !variant.is_empty() && writing.common.variant.is_none() =>
                {
                    format!("the output has only the variant `{variant}` in its place")
                }
                (Fate::Unconverted, _) if owner.is_none() && models[0].model.component.is_some() => {
                    "its component stays as it is".into()
                }
                _ => continue,
            };
            guard.warn(format_args!("{} is not safetensors, so {outcome}", name.display()));
        }
    }

    /// Sentences that name each file which is left out, or which holds weights that stay as they are.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        [Fate::Outdated, Fate::Pointer, Fate::Unconverted].into_iter().filter_map(|fate| {
            let names = self.0.iter().filter(|file| file.1 == fate).map(|(name, _)| name.to_string_lossy());
            let names = Some(Vec::from_iter(names)).filter(|names| !names.is_empty())?;
            Some(format!("{}: {}.", fate.remark()?, names.join(", ")))
        })
    }
}

/// The files of an older model that a loader might read in place of the `new` ones, or beside them. The model's own
/// folder is `within` the `whole`, and all names start there.
pub fn old_weights(whole: &Path, within: &Path, new: &[PathBuf]) -> Vec<PathBuf> {
    let (folder, new) = (&whole.join(within), new.iter().flat_map(|name| name.strip_prefix(within)));
    // A model is one file, or else shards and an index that is named after that file.
    let stem = |name: &Path| name.to_string_lossy().trim_end_matches(".index.json").to_owned();
    let stems: HashSet<_> = new.map(stem).filter(|stem| is_safetensors(stem.as_ref())).collect();
    let present =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()));
    let present: BTreeSet<_> = present.collect();
    // Loaders prefer the usual weights to a variant, and would read them under the new config.
    let is_variant =
        stems.iter().any(|stem| variant_of(stem.as_ref()).is_some_and(|variant| !variant.is_empty()));
    let mut old = BTreeSet::new();
    for name in &present {
        if stems.contains(&stem(name))
            || (is_variant && variant_of(name) == Some(""))
            || (name.to_string_lossy().starts_with("model-") && is_numbered_shard(name))
        {
            old.insert(name.clone());
            let index = (!is_safetensors(name))
                .then(|| json::read::<Index<BTreeMap<String, PathBuf>>>(&folder.join(name)));
            let listed = index.into_iter().flatten().flat_map(|index| index.weight_map.into_values());
            old.extend(listed.filter(|shard| is_safetensors(shard) && present.contains(shard)));
        }
    }
    old.iter().map(|name| within.join(name)).collect()
}
