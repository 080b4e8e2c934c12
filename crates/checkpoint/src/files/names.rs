//! What the name of a file says about it, by the customs of transformers, diffusers and Mistral.

use std::path::Path;

pub const CONFIG: &str = "config.json";
/// Mistral's own config, which describes the weights that are called `consolidated`.
pub const MISTRAL_CONFIG: &str = "params.json";
/// What loaders look for: this file, or else this index.
pub const SINGLE_SHARD: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";

/// How loaders expect the name of a model's own weights to start.
const MAIN_STEMS: [&str; 6] =
    ["model", "pytorch_model", "tf_model", "flax_model", "consolidated", "diffusion_pytorch_model"];
const WEIGHT_EXTENSIONS: [&str; 10] =
    ["safetensors", "sft", "pkl", "bin", "pt", "pth", "ckpt", "h5", "msgpack", "npz"];

/// The last part of `path`, in lower case.
pub fn lowered(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn is_hidden(path: &Path) -> bool {
    lowered(path).starts_with('.')
}

/// Hidden ones are left by macOS beside the real files.
pub fn is_safetensors(path: &Path) -> bool {
    lowered(path).ends_with(".safetensors") && !is_hidden(path)
}

/// The 4 of `model-00001-of-00004.safetensors`.
pub fn shard_total(path: &Path) -> Option<usize> {
    let name = Some(lowered(path)).filter(|_| is_safetensors(path))?;
    let (before, after) = name.rsplit_once("-of-")?;
    before.rsplit('-').next()?.parse::<usize>().ok()?;
    after.split('.').next()?.parse().ok()
}

/// The file of weights that an index of this name stands in for.
pub fn indexed(name: &str) -> Option<&str> {
    let (weights, _) = name.rsplit_once(".index.").filter(|_| name.ends_with(".json"))?;
    // The index of a variant may also be named as in `model.safetensors.fp16.index.json`.
    Some(weights.find(".safetensors.").map_or(weights, |at| &weights[..at + ".safetensors".len()]))
}

pub fn is_index(path: &Path) -> bool {
    indexed(&lowered(path)).is_some_and(|weights| is_safetensors(weights.as_ref()))
}

/// That of the file, or for an index that of its shards.
pub fn extension(path: &Path) -> String {
    let name = lowered(path);
    indexed(&name).unwrap_or(&name).rsplit_once('.').map_or("", |(_, extension)| extension).into()
}

/// Whether it holds weights in any format, or is the index of such files.
pub fn is_weights(path: &Path) -> bool {
    let extension = extension(path);
    // `.bin` is also how Python's settings are saved, as in `training_args.bin`.
    WEIGHT_EXTENSIONS.contains(&&*extension) && (extension != "bin" || !lowered(path).contains("args"))
}

/// For weights whose name starts like that of a model's own, the rest of the name.
pub fn after_main_stem(path: &Path) -> Option<String> {
    let name = Some(lowered(path)).filter(|_| is_weights(path))?;
    MAIN_STEMS.iter().find_map(|stem| name.strip_prefix(stem)).map(String::from)
}

/// `model.fp16.bin` and `model-00001-of-00002.bin` are the model. `model_head.safetensors` may be more of it.
pub fn is_main(path: &Path) -> bool {
    after_main_stem(path).is_some_and(|rest| rest.starts_with('.') || rest.starts_with("-0"))
}

pub fn is_mistrals(path: &Path) -> bool {
    lowered(path).starts_with("consolidated")
}

/// The name under which the loader of this file's model looks for all its weights.
pub fn single_shard_name(file: &Path) -> &'static str {
    match lowered(file).split('.').next() {
        Some("diffusion_pytorch_model") => "diffusion_pytorch_model.safetensors",
        Some("consolidated") => "consolidated.safetensors",
        _ => SINGLE_SHARD,
    }
}
