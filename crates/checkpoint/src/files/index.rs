//! The index of a model that has several shards.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::json::{self, Object};

#[derive(Deserialize, Serialize)]
pub struct Index<Map = BTreeMap<String, PathBuf>> {
    #[serde(flatten)]
    pub rest: Object,
    /// From the name of each tensor to that of its shard.
    pub weight_map: Map,
}

impl Index {
    /// With the names of its shards.
    pub fn read(path: &Path) -> Result<(Self, BTreeSet<PathBuf>)> {
        let (index, mut shards) = (json::read::<Self>(path)?, BTreeSet::new());
        for shard in index.weight_map.values() {
            let parts = shard.components().filter(|part| *part != Component::CurDir);
            let is_inside = parts.clone().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, "{}: it points outside the folder, to {}", path.display(), shard.display());
            shards.insert(parts.collect());
        }
        Ok((index, shards))
    }
}
