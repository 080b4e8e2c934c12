//! Variants: further copies of a model's weights in its own folder, such as `model.fp16.safetensors`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::names::{is_index, is_safetensors};

/// What transformers and diffusers call a model's weights.
const STEMS: [&str; 2] = ["model", "diffusion_pytorch_model"];

/// The variant to which a shard or an index belongs, which is empty for the usual weights. Other files have none.
///
/// Its name has stood in several places: `model.fp16-00001-of-00002.safetensors`,
/// `model-00001-of-00002.fp16.safetensors` and `model.safetensors.index.fp16.json`.
pub fn variant_of(name: &Path) -> Option<&str> {
    let name = name.to_str().filter(|name| name.ends_with(".safetensors") || is_index(name.as_ref()))?;
    let mut parts = name.split('.').map(|part| part.split("-0").next().unwrap_or(part));
    parts.next().filter(|stem| STEMS.contains(stem))?;
    Some(parts.find(|part| !["safetensors", "index", "json"].contains(part)).unwrap_or(""))
}

/// Keeps the weights of one variant among the `names` of a folder: the one `wanted`, or else the usual one. If it has
/// neither, all stay, since they may be the only variant, or shards with odd names.
pub fn keep_one(names: &mut BTreeSet<PathBuf>, wanted: Option<&str>) {
    let has = |variant: &&str| names.iter().any(|name| variant_of(name) == Some(variant));
    match wanted.filter(has) {
        Some(wanted) => names.retain(|name| {
            variant_of(name).map_or(!is_index(name) && !is_safetensors(name), |own| own == wanted)
        }),
        None if has(&"") => names.retain(|name| variant_of(name).is_none_or(str::is_empty)),
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_as_they_are_published() {
        for (name, expected) in [
            ("model.safetensors", Some("")),
            ("model.safetensors-00001-of-00004.safetensors", Some("")),
            ("model.safetensors.index.json", Some("")),
            ("diffusion_pytorch_model.non_ema.safetensors", Some("non_ema")),
            ("model.fp16-00001-of-00002.safetensors", Some("fp16")),
            ("model-00001-of-00002.fp16.safetensors", Some("fp16")),
            ("model.safetensors.index.fp16.json", Some("fp16")),
            ("model.safetensors.fp16.index.json", Some("fp16")),
            ("model.fp16.bin", None),
            ("model_index.json", None),
            ("flux.1-dev.safetensors", None),
        ] {
            assert_eq!(variant_of(name.as_ref()), expected, "{name}");
        }
    }
}
