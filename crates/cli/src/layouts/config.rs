//! What config.json says about types and quantization.

use anyhow::{Context, Result};
use narrowcast::DType;
use serde_json::Value;

use crate::checkpoint::model::{Model, Object};

pub const QUANTIZATION: &str = "quantization_config";
/// Early versions of compressed-tensors used the second.
const QUANTIZATION_KEYS: [&str; 2] = [QUANTIZATION, "compression_config"];
/// transformers 5 writes the first.
const DTYPE_KEYS: [&str; 2] = ["dtype", "torch_dtype"];
/// Where ModelOpt describes its checkpoints.
pub const MODELOPT_FILE: &str = "hf_quant_config.json";

/// A block's length along an axis that it covers whole.
pub const WHOLE: usize = usize::MAX;

/// How a model says that it is quantized.
#[derive(Default)]
pub struct Declared {
    pub method: Option<String>,
    /// The rows and columns that can share a scale. Each config group may have its own.
    pub blocks: Vec<[usize; 2]>,
    /// The name of what it uses, if that is beyond the known layouts.
    pub unknown: Option<String>,
}

impl Declared {
    pub fn of(model: &Model) -> Result<Self> {
        let in_notes =
            || model.shards.iter().find_map(|shard| Some((shard.notes.get(QUANTIZATION)?, &shard.path)));
        let in_config = model.config.as_ref().or(model.nearby_config.as_ref()).and_then(|config| {
            let sections = [config].into_iter().chain(config.values().filter_map(Value::as_object));
            sections
                .flat_map(|section| QUANTIZATION_KEYS.map(|key| section.get(key)))
                .flatten()
                .find(|value| value.is_object())
        });
        match (in_config, in_notes()) {
            (Some(config), _) => Ok(Self::read(config)),
            (None, Some((text, path))) => {
                let config = serde_json::from_str(text)
                    .with_context(|| format!("{}: invalid {QUANTIZATION}", path.display()))?;
                Ok(Self::read(&config))
            }
            (None, None) => Ok(Self::default()),
        }
    }

    fn read(config: &Value) -> Self {
        let length = |value: &Value| usize::try_from(value.as_u64()?).ok().filter(|&len| len > 0);
        let pair = |value: &Value| Some([length(&value[0])?, length(&value[1])?]);
        let is_set = |value: &Value| value.as_object().is_some_and(|object| !object.is_empty());
        let groups = config["config_groups"].as_object().into_iter().flat_map(|groups| groups.values());
        let weights: Vec<&Value> = groups.map(|group| &group["weights"]).collect();
        let block = |weights: &&Value| match weights["strategy"].as_str() {
            Some("tensor") => Some([WHOLE, WHOLE]),
            Some("channel") => Some([1, WHOLE]),
            Some("block") => pair(&weights["block_structure"]),
            _ => Some([1, length(&weights["group_size"])?]),
        };
        let method = config["quant_method"].as_str().map(str::to_ascii_lowercase);
        let unknown = match method.as_deref() {
            Some(name @ ("gptq" | "awq" | "hqq")) => Some(name.to_ascii_uppercase()),
            None | Some("compressed-tensors" | "fp8" | "fbgemm_fp8" | "mxfp4" | "modelopt") => {
                let sparsity = &config["sparsity_config"];
                let features = [
                    (weights.iter().any(|weights| weights["symmetric"] == false), "zero points"),
                    (is_set(&config["transform_config"]), "rotations (transform_config)"),
                    (is_set(sparsity) && sparsity["format"] != "dense", "sparse storage (sparsity_config)"),
                ];
                features.into_iter().find(|feature| feature.0).map(|feature| feature.1.into())
            }
            Some(name) => Some(name.into()),
        };
        Self {
            method: method.or(Some("an unnamed method".into())),
            blocks: weights.iter().filter_map(block).chain(pair(&config["weight_block_size"])).collect(),
            unknown,
        }
    }
}

pub fn model_type(model: &Model) -> Option<&str> {
    model.config.as_ref()?.get("model_type")?.as_str()
}

/// The type that the model says its weights have.
pub fn dtype(model: &Model) -> Option<DType> {
    DTYPE_KEYS.iter().find_map(|&key| model.config.as_ref()?.get(key)?.as_str()?.parse().ok())
}

/// Rewrites that, also for the parts of a model with several.
pub fn set_dtype(config: &mut Object, dtype: DType) {
    for (key, value) in config {
        match value {
            Value::Object(part) if key.ends_with("_config") && !QUANTIZATION_KEYS.contains(&&**key) => {
                set_dtype(part, dtype)
            }
            Value::String(name) if DTYPE_KEYS.contains(&&**key) => *name = dtype.name().into(),
            _ => {}
        }
    }
}

pub fn remove_quantization(config: &mut Object) {
    config.retain(|key, _| !QUANTIZATION_KEYS.contains(&&**key));
    config.values_mut().filter_map(Value::as_object_mut).for_each(remove_quantization);
}
