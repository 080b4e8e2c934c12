//! The files in the output's folder that must give way to a new model.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use narrowcast_checkpoint::files::index::Index;
use narrowcast_checkpoint::files::json::{self, Object};
use narrowcast_checkpoint::files::listing::{Names, names_in};
use narrowcast_checkpoint::files::names::{
    CONFIG, INDEX, SINGLE_SHARD, indexed, is_index, is_main, is_safetensors, shard_total,
};
use narrowcast_checkpoint::files::replace;
use narrowcast_checkpoint::files::variant::variant_of;
use narrowcast_checkpoint::layouts::config::{MODELOPT_FILE, set_dtype};

use super::protection::Protected;
use super::receipts::Receipts;

/// What a run writes.
pub struct NewModel<'a> {
    pub folder: &'a Path,
    /// By their names within the folder, with the configs first.
    pub files: Vec<&'a Path>,
    /// The folders within it that each get a model, with its config. A single file has none.
    pub homes: Vec<(&'a Path, Option<&'a Object>)>,
}

pub struct OldModel {
    /// In the order in which they are to go, which leaves no config over a part of its weights. For a link that is
    /// written through, this is the file to which it leads.
    pub files: Vec<PathBuf>,
    /// The permissions that all its weights have.
    pub mode: u32,
}

impl OldModel {
    /// Fails if a file is in the way, unless it is from an earlier run of this job or `may_replace`.
    pub fn find(
        new: &NewModel<'_>,
        protected: &Protected,
        receipts: &Receipts,
        may_replace: bool,
    ) -> Result<Self> {
        let (written, leftovers) = (HashSet::<_>::from_iter(new.files.iter().copied()), new.leftovers());
        let leftovers = leftovers.iter().map(PathBuf::as_path).filter(|name| !written.contains(name));
        let (mut old, mut targets) = (Self { files: Vec::new(), mode: replace::ANYONE }, HashSet::new());
        let mut names = Vec::from_iter(new.files.iter().copied().chain(leftovers));
        names.sort_by_key(|name| !name.ends_with(CONFIG));
        for name in names {
            let path = new.folder.join(name);
            let cannot_write = || format!("cannot write {}", path.display());
            let target = if written.contains(name) {
                replace::target(&path).with_context(cannot_write)?
            } else {
                path.clone()
            };
            protected.check(&path)?;
            let place = protected.check(&target)?;
            ensure!(
                targets.insert(place),
                "{} leads to the same file as another of the output",
                path.display()
            );
            let found = replace::old_file(&path).with_context(cannot_write)?;
            if (found.is_none() && !path.is_symlink()) || receipts.of(name, &path).is_some() {
                continue;
            }
            if !may_replace {
                let why = receipts.why_not_resumed(name).map(|why| format!(" ({why})")).unwrap_or_default();
                bail!("{} exists; pass --force to replace it{why}", path.display());
            }
            old.mode &=
                found.filter(|_| is_safetensors(name)).as_ref().map_or(replace::ANYONE, replace::mode);
            old.files.push(target);
        }
        Ok(old)
    }
}

impl NewModel<'_> {
    /// The files that a loader would read in place of the new ones, or beside them.
    fn leftovers(&self) -> BTreeSet<PathBuf> {
        let mut names = BTreeSet::new();
        for home in self.homes.iter().map(|(home, _)| *home).chain(self.homes.first().map(|_| "".as_ref())) {
            names.extend([CONFIG, INDEX, SINGLE_SHARD, MODELOPT_FILE].map(|name| home.join(name)));
            names.extend(self.old_weights(home).iter().map(|name| home.join(name)));
        }
        names
    }

    fn old_weights(&self, home: &Path) -> Names {
        let folder = self.folder.join(home);
        let present = names_in(&folder).unwrap_or_default();
        let new = self.files.iter().flat_map(|name| name.strip_prefix(home));
        let mut wholes = BTreeSet::from_iter(new.clone().filter_map(whole_name).chain([SINGLE_SHARD.into()]));
        // Loaders prefer the usual weights to a variant, and would read them under the new config.
        if new.filter_map(variant_of).any(|variant| !variant.is_empty()) {
            wholes.extend(
                present
                    .iter()
                    .filter(|name| variant_of(name) == Some(""))
                    .filter_map(|name| whole_name(name)),
            );
        }
        let of_those =
            present.iter().filter(|name| whole_name(name).is_some_and(|whole| wholes.contains(&whole)));
        let (numbered, mut old): (Names, Names) =
            of_those.cloned().partition(|name| shard_total(name).is_some());
        let indices =
            old.iter().filter(|name| is_index(name)).flat_map(|name| Index::read(&folder.join(name)));
        let listed = Vec::from_iter(indices.flat_map(|(_, shards)| shards));
        // Only where no file says which shards are the model's do their names decide.
        if listed.is_empty() && !old.iter().any(|name| is_safetensors(name)) {
            old.extend(numbered);
        }
        old.extend(listed.into_iter().filter(|shard| is_safetensors(shard) && present.contains(shard)));
        old
    }

    /// A variant of the old model that stays, and that the new config does not describe.
    pub fn stale_variant(&self, old: &OldModel) -> Option<PathBuf> {
        let untyped = |mut config: Object| {
            set_dtype(&mut config, narrowcast::DType::F32);
            config
        };
        let gone = HashSet::<_>::from_iter(&old.files);
        self.homes.iter().find_map(|&(home, config)| {
            let folder = self.folder.join(home);
            let is_alike = json::read(&folder.join(CONFIG)).ok().map(untyped) == config.cloned().map(untyped);
            let names = names_in(&folder).ok().filter(|_| !is_alike)?.into_iter();
            let variants = names.filter(|name| variant_of(name).is_some_and(|variant| !variant.is_empty()));
            let others = variants.filter(|name| !self.files.contains(&&*home.join(name)));
            others.map(|name| folder.join(name)).find(|path| !gone.contains(path))
        })
    }
}

/// What a model's weights would be called as one file, given the name of that file, of a shard or of an index.
fn whole_name(name: &Path) -> Option<String> {
    let text = name.to_str().filter(|_| is_safetensors(name) || is_index(name))?;
    match (variant_of(name), text.split(['.', '-']).next()) {
        (Some(""), Some(stem)) if is_main(name) => Some(format!("{stem}.safetensors")),
        (Some(variant), Some(stem)) if is_main(name) => Some(format!("{stem}.{variant}.safetensors")),
        _ => Some(indexed(text).unwrap_or(text).into()),
    }
}
