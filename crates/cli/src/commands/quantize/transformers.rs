//! Keeps a model to what transformers and diffusers load rightly.
//!
//! transformers stacks a layer's experts into one tensor as it reads them, and without a word it loses the plain ones
//! of a packed model, and NVFP4's second scale. In a model of int8 it fails on any expert.

use anyhow::Result;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::{diffusers_class, model_type};
use narrowcast_checkpoint::layouts::linear::{cannot_load_packed, is_expert};
use narrowcast_checkpoint::layouts::llama4;

use super::choice::Choice;
use super::format::Format;
use crate::arguments::{Fault, SchemeName};
use crate::convert::{Guard, Reason};

/// It keeps Llama 4's experts apart, as Linear layers like any other.
fn stacks_experts(choice: &Choice<'_>) -> bool {
    model_type(choice.model).is_some() && !llama4::is_llama4(choice.model)
}

/// Takes back the experts that it would misread.
pub fn fit(choice: &mut Choice<'_>, format: Format) {
    let has_plain = choice.plain_experts().next().is_some();
    let reason = match format.name {
        _ if !stacks_experts(choice) => return,
        SchemeName::Fp8Block | SchemeName::Mxfp8 => Reason::ExpertInBlocks,
        SchemeName::Fp8Tensor | SchemeName::Fp8Row if has_plain => Reason::ExpertBesidePlain,
        _ => return,
    };
    choice.take_back(reason, is_expert);
}

/// Refuses what only another scheme or other options can mend.
pub fn check(choice: &Choice<'_>, format: Format, guard: &mut Guard<'_>) -> Result<()> {
    let plain_expert = choice.plain_experts().next().filter(|_| stacks_experts(choice));
    let has_experts =
        plain_expert.is_some() || (stacks_experts(choice) && choice.quantized_specs().any(is_expert));
    let never_packed = model_type(choice.model).filter(|name| format.is_packed() && cannot_load_packed(name));
    let cause = if let Some(class) = diffusers_class(choice.model) {
        format!("diffusers does not load compressed-tensors, so it could not run this {class}; use `cast`")
    } else if let Some(model_type) = never_packed {
        format!("transformers cannot load {model_type} models in {format}; use an FP8 scheme")
    } else if has_experts && format.name == SchemeName::Int8Row {
        "transformers cannot load a mixture of experts in int8-row; use an FP8 scheme".into()
    } else if has_experts && format.name == SchemeName::Nvfp4 {
        "transformers loads the experts of an nvfp4 model wrongly; use int4-group or an FP8 scheme".into()
    } else if let Some(Spec { name, .. }) = plain_expert.filter(|_| format.is_packed()) {
        format!(
            "the expert `{name}` would stay plain, and in {format} transformers loses such; quantize it, use an \
             FP8 scheme"
        )
    } else {
        return Ok(());
    };
    guard.refuse(Fault::Unloadable, format_args!("{cause}, or see --servers-only"))
}
