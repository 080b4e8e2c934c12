//! How a model says that it is quantized.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde_json::Value;

use super::config::{COMFY_NOTE, MISTRAL_KEY, MODELOPT_FILE, QUANTIZATION, QUANTIZATION_KEYS, WHOLE};
use super::keys;
use crate::files::json::{self, Object};
use crate::files::model::Model;
use crate::files::names::{CONFIG, MISTRAL_CONFIG, is_mistrals};

/// What messages call a file's own notes.
const HEADER: &str = "the file's header";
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

#[derive(Default)]
pub struct Declared {
    pub method: Option<String>,
    /// The rows and columns that can share a scale, each with the bits of its codes if the config gives them.
    blocks: Vec<(Option<u64>, [usize; 2])>,
    pub is_comfy: bool,
    /// The name of what it uses, if that is beyond the known layouts.
    pub unknown: Option<String>,
    /// A mark that may mean another layout than the one that the tensors seem to have.
    pub doubt: Option<String>,
}

impl Declared {
    pub fn of(model: &Model) -> Result<Self> {
        let configs = configs(model)?;
        let unknown_key = configs.iter().find_map(|(place, config)| {
            keys::first_unknown(config)
                .map(|key| format!("{place} has {key}, which is not a known key or value"))
        });
        // ModelOpt's own file is for other programs, and tells nothing that the tensors do not.
        let main = configs.iter().find(|(place, _)| *place != MODELOPT_FILE);
        Ok(Self {
            is_comfy: model.shards.iter().any(|shard| shard.metadata.contains_key(COMFY_NOTE)),
            doubt: unknown_key
                .or_else(|| reordered_nvfp4(model, &configs))
                .filter(|_| !model.has_usual_layout),
            ..main.map(|(_, config)| Self::read(config)).unwrap_or_default()
        })
    }

    pub fn unknown_or_doubt(&self) -> Option<&String> {
        self.unknown.as_ref().or(self.doubt.as_ref())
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
            unknown,
            ..Self::default()
        }
    }
}

/// Each description of the model's quantization with its place, the most telling first.
fn configs(model: &Model) -> Result<Vec<(&'static str, Value)>> {
    let mut found = Vec::new();
    if let Some(config) = model.config.as_ref().or(model.nearby_config.as_ref()) {
        let sections = [config].into_iter().chain(config.values().filter_map(Value::as_object));
        let values = sections.flat_map(|section| QUANTIZATION_KEYS.map(|key| section.get(key))).flatten();
        found.extend(values.map(|value| (CONFIG, value.clone())));
    }
    let mut texts = HashSet::new();
    for shard in &model.shards {
        if let Some(text) = shard.text(QUANTIZATION).filter(|text| texts.insert(*text)) {
            let invalid = || format!("{}: invalid {QUANTIZATION}", shard.file.path.display());
            found.push((HEADER, serde_json::from_str(text).with_context(invalid)?));
        }
    }
    let [mistrals, modelopts] = [MISTRAL_CONFIG, MODELOPT_FILE].map(|name| model.home().join(name));
    // Mistral publishes two sets of weights in one folder, and this describes only the set that has Mistral's names.
    if model.shards.iter().any(|shard| is_mistrals(&shard.name)) && mistrals.exists() {
        let mut params: Object = json::read(&mistrals)?;
        let values = [MISTRAL_KEY, QUANTIZATION].map(|key| params.remove(key));
        found.extend(values.into_iter().flatten().map(|value| (MISTRAL_CONFIG, value)));
    }
    if modelopts.exists() {
        found.push((MODELOPT_FILE, json::read(&modelopts)?));
    }
    found.retain(|(_, config)| config.is_object());
    Ok(found)
}

/// Two kinds of NVFP4 file have ModelOpt's names and shapes, but may have their scales in a GPU's tiled order.
fn reordered_nvfp4(model: &Model, configs: &[(&str, Value)]) -> Option<String> {
    let mut layers = model.tensors.keys().filter_map(|name| name.strip_suffix(".weight_scale_2")).peekable();
    layers.peek()?;
    let is_modelopts =
        |config: &Value| config["quant_method"].as_str().is_some_and(|name| name.starts_with("modelopt"));
    if configs.iter().any(|(place, config)| *place == HEADER && is_modelopts(config)) {
        return Some(format!(
            "{HEADER} has a {QUANTIZATION} of the method `modelopt`, which ModelOpt writes when it may have swizzled the scales"
        ));
    }
    let is_fluxs = |layer: &&str| {
        let parts = Vec::from_iter(layer.rsplitn(5, '.'));
        matches!(
            parts[..],
            ["qkv", "img_attn" | "txt_attn", _, "double_blocks", ..] | ["linear1", _, "single_blocks", ..]
        )
    };
    let layer = layers.find(is_fluxs)?;
    Some(format!(
        "`{layer}` has FLUX's own name, under which NVFP4 is stored with swizzled scales and swapped codes"
    ))
}
