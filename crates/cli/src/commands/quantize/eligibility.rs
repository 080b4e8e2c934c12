//! Whether a tensor may be quantized, judged from its own name, type and shape.

use narrowcast::DType;
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::{diffusers_class, flag, model_type};
use narrowcast_checkpoint::layouts::kinds::{Kind, kind};
use narrowcast_checkpoint::layouts::linear::{
    is_in_tower, is_linear, is_linear_in_diffusers, is_reworked, mixture,
};

use crate::arguments;
use crate::commands::patterns::{any_matches, matches};
use crate::convert::Reason;

/// The reason for it, or the reason against.
pub fn eligibility<'a>(
    model: &'a Model,
    spec: &Spec,
    arguments: &arguments::Quantize,
) -> Result<Reason<'a>, Reason<'a>> {
    let (Spec { name, dtype, shape }, (layer, leaf)) = (spec, spec.layer_and_leaf());
    match shape.len() {
        _ if !dtype.is_float() => return Err(Reason::NotFloat),
        ..2 => return Err(Reason::NotMatrix),
        _ if any_matches(&arguments.ignore, model, name) => return Err(Reason::Ignored),
        3 if mixture(layer).is_some() && leaf != "weight" => return Err(Reason::StackedExperts),
        _ if leaf != "weight" => return Err(Reason::NotWeight),
        3.. => return Err(Reason::Convolution),
        2 => {}
    }
    let reason = match objection(model, layer) {
        None => Reason::Linear,
        Some(objection) => {
            // One who includes a whole module means its Linear layers, and not its embeddings or routers.
            let needs_own_name = kind(model, layer).is_some() && !is_known_linear(model, layer);
            let mut including = arguments.include.iter().filter(|pattern| matches(pattern, model, name));
            let is_asked =
                including.any(|pattern| !needs_own_name || pattern.names_the_layer(&model.full_name(name)));
            is_asked.then_some(Reason::Included).ok_or(objection)?
        }
    };
    match *dtype {
        DType::F32 | DType::F16 | DType::BF16 if spec.len() == 0 => Err(Reason::Empty),
        DType::F32 | DType::F16 | DType::BF16 => Ok(reason),
        dtype => Err(Reason::UnsupportedType { dtype }),
    }
}

/// Why a layer stays plain unless `--include` asks for it.
pub fn objection<'a>(model: &'a Model, layer: &str) -> Option<Reason<'a>> {
    // In DINOv2's larger models, transformers splits a layer of each block.
    let reworked =
        model_type(model).filter(|name| is_reworked(name) || flag(model, "use_swiglu_ffn") == Some(true));
    let is_autoencoder =
        diffusers_class(model).is_some_and(|name| name.contains("Autoencoder") || name == "VQModel");
    let is_linear = is_known_linear(model, layer);
    Some(match (kind(model, layer).filter(|_| !is_linear), reworked) {
        (Some(Kind::Embedding), _) => Reason::Embedding,
        (Some(Kind::Head), _) => Reason::Head,
        (Some(Kind::Router), _) => Reason::Router,
        (Some(Kind::Conv1D), _) => Reason::Conv1D,
        _ if is_in_tower(layer) => Reason::Tower,
        _ if is_autoencoder => Reason::Autoencoder,
        (_, Some(model_type)) => Reason::Reworked { model_type },
        _ if !is_linear => Reason::UnknownLayer,
        _ => return None,
    })
}

pub fn is_known_linear(model: &Model, layer: &str) -> bool {
    is_linear(layer) || (model_type(model).is_none() && is_linear_in_diffusers(layer))
}
