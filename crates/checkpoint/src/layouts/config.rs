//! What config.json says about the model and its types, and where it speaks of quantization.

use narrowcast::DType;
use serde_json::Value;

use crate::files::json::{self, Object};
use crate::files::model::Model;
use crate::files::names::MISTRAL_CONFIG;

pub const QUANTIZATION: &str = "quantization_config";
/// Early versions of compressed-tensors used the second.
pub(super) const QUANTIZATION_KEYS: [&str; 2] = [QUANTIZATION, "compression_config"];
/// transformers 5 writes the first.
const DTYPE_KEYS: [&str; 2] = ["dtype", "torch_dtype"];
/// Where ModelOpt describes its checkpoints.
pub const MODELOPT_FILE: &str = "hf_quant_config.json";
/// The key under which Mistral's own config may describe the quantization.
pub(super) const MISTRAL_KEY: &str = "quantization";
/// Where ComfyUI describes a file's quantization, among the file's own notes.
pub const COMFY_NOTE: &str = "_quantization_metadata";
/// A block's length along an axis that it covers whole.
pub const WHOLE: usize = usize::MAX;

/// Mistral's config without its quantization, if it has any.
pub fn plain_mistral_config(model: &Model) -> Option<Object> {
    let mut params: Object = json::read(&model.home().join(MISTRAL_CONFIG)).ok()?;
    let len = params.len();
    params.retain(|key, _| key != MISTRAL_KEY && key != QUANTIZATION);
    (params.len() < len).then_some(params)
}

pub fn model_type(model: &Model) -> Option<&str> {
    model.config.as_ref()?.get("model_type")?.as_str()
}

/// The model's own type, and that of the language model within it.
pub fn model_types(model: &Model) -> impl Iterator<Item = &str> {
    let inner = model.config.as_ref().and_then(|config| config.get("text_config")?["model_type"].as_str());
    model_type(model).into_iter().chain(inner)
}

/// Whether it is a language model with no encoder, which is what servers mostly run.
pub fn is_decoder(model: &Model) -> bool {
    let class = model.config.as_ref().and_then(|config| config.get("architectures")?[0].as_str());
    let ends = ["ForCausalLM", "LMHeadModel", "ForConditionalGeneration"];
    class.is_some_and(|class| ends.iter().any(|end| class.ends_with(end)))
        && flag(model, "is_encoder_decoder") != Some(true)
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

/// SGLang's kernel for MXFP4 runs only in bfloat16. A model whose inputs are tokens can change its type unnoticed, but
/// the code that feeds sound or images to any other would fail.
pub fn needs_bf16(model: &Model, codes: DType, scales: DType) -> bool {
    (codes, scales) == (DType::F4E2M1, DType::F8E8M0) && is_decoder(model)
}

/// Rewrites the type of the weights, also for the parts of a model with several.
pub fn set_dtype(config: &mut Object, dtype: DType) {
    for (key, value) in config {
        match value {
            Value::Object(part) if is_config_of_a_part(key, part) => set_dtype(part, dtype),
            Value::String(name) if DTYPE_KEYS.contains(&&**key) => *name = dtype.name().into(),
            _ => {}
        }
    }
}

/// Like `set_dtype`, but a config of transformers gains the key if it lacks it. transformers would otherwise take the
/// type of the first tensor for that of the model.
pub fn state_dtype(config: &mut Object, dtype: DType) {
    let has_key = DTYPE_KEYS.iter().any(|key| config.get(*key).is_some_and(Value::is_string));
    if config.contains_key("model_type") && !has_key {
        config.insert(DTYPE_KEYS[0].into(), dtype.name().into());
    }
    set_dtype(config, dtype);
}

/// Other objects, such as a map of labels, may have a key `dtype` that means something else.
fn is_config_of_a_part(key: &str, part: &Object) -> bool {
    let has_usual_name = ["_config", "encoder", "decoder"].iter().any(|end| key.ends_with(end));
    (has_usual_name || part.contains_key("model_type")) && !QUANTIZATION_KEYS.contains(&key)
}

pub fn remove_quantization(config: &mut Object) {
    config.retain(|key, _| !QUANTIZATION_KEYS.contains(&&**key));
    config.values_mut().filter_map(Value::as_object_mut).for_each(remove_quantization);
}
