//! What config.json says about types and quantization.

use anyhow::{Context, Result};
use narrowcast::DType;
use serde_json::Value;

use crate::files::json;
use crate::files::model::{Model, Object};

pub const QUANTIZATION: &str = "quantization_config";
/// Early versions of compressed-tensors used the second.
const QUANTIZATION_KEYS: [&str; 2] = [QUANTIZATION, "compression_config"];
/// transformers 5 writes the first.
const DTYPE_KEYS: [&str; 2] = ["dtype", "torch_dtype"];
/// Where ModelOpt describes its checkpoints.
pub const MODELOPT_FILE: &str = "hf_quant_config.json";
/// Mistral's own config, and the key under which that may describe the quantization.
pub const MISTRAL_FILE: &str = "params.json";
const MISTRAL_KEY: &str = "quantization";
/// Where ComfyUI describes a file's quantization, among the file's own notes.
pub const COMFY_NOTE: &str = "_quantization_metadata";
/// The formats of compressed-tensors that can be read.
const FORMATS: [&str; 9] = [
    "naive-quantized",
    "float-quantized",
    "int-quantized",
    "pack-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp6-pack-quantized",
    "mxfp8-quantized",
    "mixed-precision",
];

/// A block's length along an axis that it covers whole.
pub const WHOLE: usize = usize::MAX;

/// How a model says that it is quantized.
#[derive(Default)]
pub struct Declared {
    pub method: Option<String>,
    /// The rows and columns that can share a scale, each with the bits of its codes if the config gives them.
    blocks: Vec<(Option<u64>, [usize; 2])>,
    pub is_comfy: bool,
    /// The name of what it uses, if that is beyond the known layouts.
    pub unknown: Option<String>,
}

impl Declared {
    pub fn of(model: &Model) -> Result<Self> {
        let in_notes =
            || model.shards.iter().find_map(|shard| Some((shard.notes.get(QUANTIZATION)?, &shard.file.path)));
        let in_config = model.config.as_ref().or(model.nearby_config.as_ref()).and_then(|config| {
            let sections = [config].into_iter().chain(config.values().filter_map(Value::as_object));
            sections
                .flat_map(|section| QUANTIZATION_KEYS.map(|key| section.get(key)))
                .flatten()
                .find(|value| value.is_object())
        });
        let declared = match (in_config, in_notes()) {
            (Some(config), _) => Self::read(config),
            (None, Some((text, path))) => {
                let config = serde_json::from_str(text);
                Self::read(&config.with_context(|| format!("{}: invalid {QUANTIZATION}", path.display()))?)
            }
            (None, None) => mistral_quantization(model).map(|config| Self::read(&config)).unwrap_or_default(),
        };
        Ok(Self {
            is_comfy: model.shards.iter().any(|shard| shard.notes.contains_key(COMFY_NOTE)),
            ..declared
        })
    }

    pub fn blocks(&self, bits: u64) -> impl Iterator<Item = [usize; 2]> {
        self.blocks.iter().filter(move |(of, _)| of.is_none_or(|of| of == bits)).map(|(_, block)| *block)
    }

    pub fn is_compressed_tensors(&self) -> bool {
        self.method.as_deref() == Some("compressed-tensors")
    }

    /// Whether the method admits only layouts that are known, so that a part which fits none is damaged.
    pub fn is_exact(&self) -> bool {
        matches!(self.method.as_deref(), Some("compressed-tensors" | "fp8" | "fbgemm_fp8" | "mxfp4"))
    }

    fn read(config: &Value) -> Self {
        let length = |value: &Value| usize::try_from(value.as_u64()?).ok().filter(|&len| len > 0);
        let pair = |value: &Value| Some([length(&value[0])?, length(&value[1])?]);
        let is_set = |value: &Value| value.as_object().is_some_and(|object| !object.is_empty());
        let groups = config["config_groups"].as_object().into_iter().flat_map(|groups| groups.values());
        let weights: Vec<&Value> = groups.clone().map(|group| &group["weights"]).collect();
        let mut formats = groups.chain([config]).filter_map(|section| section["format"].as_str());
        let block = |weights: &&Value| match weights["strategy"].as_str() {
            Some("tensor") => Some([WHOLE, WHOLE]),
            Some("channel") => Some([1, WHOLE]),
            Some("block") => pair(&weights["block_structure"]),
            _ => Some([1, length(&weights["group_size"])?]),
        };
        let method = config["quant_method"].as_str().map(str::to_ascii_lowercase);
        let unknown = match method.as_deref() {
            Some(name @ ("gptq" | "awq" | "hqq")) => Some(name.to_ascii_uppercase()),
            None
            | Some("compressed-tensors" | "fp8" | "fbgemm_fp8" | "mxfp4" | "modelopt" | "modelopt_mixed") => {
                let format = formats.find(|format| !FORMATS.contains(format));
                let format = format.filter(|_| method.as_deref() == Some("compressed-tensors"));
                let sparsity = &config["sparsity_config"];
                let features = [
                    (weights.iter().any(|weights| weights["symmetric"] == false), "zero points"),
                    (is_set(&config["transform_config"]), "rotations (transform_config)"),
                    (is_set(sparsity) && sparsity["format"] != "dense", "sparse storage (sparsity_config)"),
                ];
                let feature = features.into_iter().find(|feature| feature.0).map(|feature| feature.1.into());
                feature.or(format.map(|format| format!("the format {format}")))
            }
            Some(name) => Some(name.into()),
        };
        let of_groups =
            weights.iter().filter_map(|weights| Some((weights["num_bits"].as_u64(), block(weights)?)));
        let of_mistral = || Some([length(&config["block_size_out"])?, length(&config["block_size_in"])?]);
        let of_fp8 = pair(&config["weight_block_size"]).or_else(of_mistral).map(|block| (Some(8), block));
        Self {
            method: method.or(Some("an unnamed method".into())),
            blocks: of_groups.chain(of_fp8).collect(),
            is_comfy: false,
            unknown,
        }
    }
}

/// Mistral publishes two sets of weights in one folder, and this describes only the set that has Mistral's names.
fn mistral_quantization(model: &Model) -> Option<Value> {
    let shard =
        model.shards.first().filter(|shard| shard.name.to_string_lossy().starts_with("consolidated"))?;
    let mut params: Object = json::read(&shard.file.path.with_file_name(MISTRAL_FILE)).ok()?;
    [MISTRAL_KEY, QUANTIZATION].iter().find_map(|key| params.remove(*key).filter(Value::is_object))
}

/// Mistral's config without its quantization, if it has any.
pub fn plain_mistral_config(model: &Model) -> Option<Object> {
    let mut params: Object = json::read(&model.folder.as_ref()?.join(MISTRAL_FILE)).ok()?;
    let len = params.len();
    params.retain(|key, _| key != MISTRAL_KEY && key != QUANTIZATION);
    (params.len() < len).then_some(params)
}

pub fn model_type(model: &Model) -> Option<&str> {
    model.config.as_ref()?.get("model_type")?.as_str()
}

/// The class of a model of diffusers, which has no `model_type`.
pub fn diffusers_class(model: &Model) -> Option<&str> {
    model.config.as_ref()?.get("_class_name")?.as_str().filter(|_| model_type(model).is_none())
}

/// The truth value under the key `name`.
pub fn flag(model: &Model, name: &str) -> Option<bool> {
    model.config.as_ref()?.get(name)?.as_bool()
}

/// Whether the output head may share the embedding's weight, which is the default in many types of model.
pub fn may_tie_head(model: &Model) -> bool {
    model_type(model).is_some() && flag(model, "tie_word_embeddings") != Some(false)
}

/// The type that the model says its weights have.
pub fn dtype(model: &Model) -> Option<DType> {
    DTYPE_KEYS.iter().find_map(|&key| model.config.as_ref()?.get(key)?.as_str()?.parse().ok())
}

/// transformers widens scales of one byte to bfloat16, and so runs a model that has them only in that type.
pub fn needs_bf16(scales: DType) -> bool {
    scales.bits() == 8
}

/// Rewrites the type of the weights, also for the parts of a model with several.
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
