//! Layers that a server's loader gets wrong when they are quantized, because it reworks them by their names.
//!
//! `.ci/servers` checks the table against the servers' own code.

use super::config::model_types;
use super::linear::{ends_in, lists, mixture};
use crate::files::model::Model;

const TABLE: &str = include_str!("misread.txt");

pub struct Misread {
    layers: &'static str,
    pub server: &'static str,
}

impl Misread {
    /// `scheme` is a name that `--scheme` takes.
    pub fn all(model: &Model, scheme: &str) -> impl Iterator<Item = Self> {
        let rows = TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        rows.filter_map(move |row| {
            let [types, layers, schemes, server] = Vec::from_iter(row.split(" | "))[..] else {
                unreachable!("a row of misread.txt has four columns")
            };
            let is_of_type = types == "*" || model_types(model).any(|name| lists(types, name));
            (is_of_type && (schemes == "*" || lists(schemes, scheme))).then_some(Self { layers, server })
        })
    }

    pub fn covers(&self, layer: &str) -> bool {
        ends_in(self.layers, layer) || (mixture(layer).is_some() && lists(self.layers, "experts"))
    }
}

/// Whether vLLM builds `layer` quantized even if the config ignores it, as it does one to which it gives no name.
pub fn cannot_stay_plain(model: &Model, layer: &str) -> bool {
    model_types(model).any(|name| name == "minicpm3") && ends_in("q_a_proj", layer)
}

/// SGLang's other loaders do not know the names of experts in MXFP4.
pub fn loads_mxfp4_experts(model: &Model) -> bool {
    model_types(model).any(|name| lists("deepseek_v2 deepseek_v3", name))
}
