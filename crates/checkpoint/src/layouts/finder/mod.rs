//! From a tensor of codes to its other parts, and from those to its layout.

mod fit;
mod formats;

use anyhow::Result;
use narrowcast::DType;

use super::config::WHOLE;
use super::declared::Declared;
use super::weight::{TensorScale, Weight};
use crate::files::model::Model;
use crate::files::tensor::{Spec, Tensor};

/// What producers call the scale of a layer's `weight`: compressed-tensors and ModelOpt, DeepSeek-V3, Mistral, ComfyUI
/// and DeepSeek-V4. Each is a multiplier, even `weight_scale_inv`.
pub const SCALE_LEAVES: [&str; 5] =
    ["weight_scale", "weight_scale_inv", "qscale_weight", "scale_weight", "scale"];
/// What follows the name of a weight in the names of its scales.
const SCALE_SUFFIXES: [&str; 7] =
    ["_scale_inv", "_scale", "_weight_scale", "_scale_2", "_weight_scale_2", "_global_scale", "_scales"];
/// ComfyUI describes a layer's layout in this tensor.
const COMFY_DESCRIPTION: &str = "comfy_quant";

/// Why a weight's values cannot be had.
pub enum Flaw {
    MissingScale(String),
    Misshapen(String),
    /// The name of the layout.
    Unknown(String),
}

pub fn is_float8(dtype: DType) -> bool {
    dtype.is_float() && dtype.bits() == 8 && dtype != DType::F8E8M0
}

/// What a weight with these codes is called when it is plain.
pub fn plain_name(codes: &Spec) -> &str {
    let Spec { name, dtype, shape } = codes;
    match codes.layer_and_leaf().1 {
        "weight_packed" => &name[..name.len() - "_packed".len()],
        _ if *dtype == DType::U8 && shape.len() >= 3 && shape.ends_with(&[16]) => {
            name.strip_suffix("_blocks").unwrap_or(name)
        }
        _ => name,
    }
}

/// Looks at one tensor as the codes of a weight.
pub struct Finder<'a, 'b> {
    pub model: &'a Model,
    pub declared: &'b Declared,
    /// What the model's other weights call their scales, if it has any.
    pub usual_scale: Option<&'static str>,
    pub codes: &'a Tensor,
}

impl<'a> Finder<'a, '_> {
    fn stem(&self) -> &'a str {
        plain_name(&self.codes.spec)
    }

    fn part(&self, suffix: &str) -> Option<&'a Tensor> {
        self.model.tensors.get(&format!("{}{suffix}", self.stem()))
    }

    /// Another parameter of the layer, if the codes are its `weight`.
    fn sibling(&self, leaf: &str) -> Option<&'a Tensor> {
        let spec = &self.codes.spec;
        (spec.layer_and_leaf().1 == "weight").then(|| self.model.tensors.get(&spec.sibling(leaf)))?
    }

    fn needed(&self, suffix: &str) -> Result<&'a Tensor, Flaw> {
        self.part(suffix).ok_or_else(|| Flaw::MissingScale(format!("`{}{suffix}` is missing", self.stem())))
    }

    /// Those whose names continue that of the weight.
    fn named_scales(&self) -> impl Iterator<Item = &'a Tensor> {
        SCALE_SUFFIXES.into_iter().filter_map(|suffix| self.part(suffix))
    }

    /// The first scale under any name.
    fn any_scale(&self) -> Option<&'a Tensor> {
        self.named_scales().next().or_else(|| SCALE_LEAVES.into_iter().find_map(|leaf| self.sibling(leaf)))
    }

    /// The codes, and the tensors that serve them.
    pub fn parts(&self, found: &Result<Weight<'a>, Flaw>) -> impl Iterator<Item = &'a Tensor> {
        let scale =
            found.as_ref().map_or_else(|_| self.any_scale(), |weight| weight.scales.map(|scales| scales.0));
        let others = [Some(self.codes), scale, self.part("_shape"), self.sibling(COMFY_DESCRIPTION)];
        self.named_scales().chain(others.into_iter().flatten())
    }

    /// Nothing, unless the tensor holds codes.
    pub fn find(&self) -> Result<Option<Result<Weight<'a>, Flaw>>> {
        let Spec { name, dtype, shape } = &self.codes.spec;
        let ((layer, leaf), suffix) = (self.codes.spec.layer_and_leaf(), &name[self.stem().len()..]);
        let is_stack = shape.len() == 3 && is_float8(*dtype) && layer.ends_with("experts");
        let needs_scale = self.usual_scale.is_some() && (leaf == "weight" || is_stack);
        let is_narrow = dtype.is_quantized() && shape.len() >= 2;
        if suffix.is_empty() && !(is_narrow && (needs_scale || self.any_scale().is_some())) {
            return Ok(None);
        }
        let is_comfy = self.declared.is_comfy || self.sibling(COMFY_DESCRIPTION).is_some();
        let has_one_scale = || self.any_scale().is_some_and(|scales| scales.spec.len() == 1);
        let read = match (suffix, *dtype) {
            _ if shape.len() < 2 => {
                Err(Flaw::Misshapen(format!("it has the shape {shape:?}; expected a matrix")).into())
            }
            // Its names are ModelOpt's, but it reorders the codes and the scales.
            _ if is_comfy && !(is_float8(*dtype) && has_one_scale()) => unknown("ComfyUI's blocks"),
            // Which axis further scales lie along depends on a class that the checkpoint does not name.
            ("", dtype) if self.part("_weight_scale").is_some() && is_float8(dtype) => {
                self.bytes(&[[WHOLE, WHOLE]]).or_else(|_| unknown("stacked experts with several scales each"))
            }
            ("_packed", DType::I32) => self.int4(),
            ("_packed", DType::U8) => self.packed_floats(),
            ("_blocks", _) => self.gpt_oss(),
            ("", DType::U8) if self.is_modelopt() => self.nvfp4("_scale_2", TensorScale::Times),
            // DeepSeek-V4's experts are MXFP4 in signed bytes.
            ("", DType::I8) if self.sibling("scale").is_some_and(is_e8m0) => self.mx(DType::F4E2M1),
            ("", dtype)
                if is_float8(dtype) || (dtype == DType::I8 && self.declared.is_compressed_tensors()) =>
            {
                self.bytes(&self.byte_blocks())
            }
            _ => unknown(format!("`{leaf}` stored as {dtype}")),
        };
        match read.and_then(|weight| self.with_no_scale_unused(weight)) {
            Ok(weight) => Ok(Some(Ok(weight))),
            Err(Stop::Flaw(flaw)) => Ok(Some(Err(flaw))),
            Err(Stop::Error(error)) => Err(error),
        }
    }

    fn with_no_scale_unused(&self, weight: Weight<'a>) -> Result<Weight<'a>, Stop> {
        let used = if matches!(weight.tensor_scale, TensorScale::None) { 1 } else { 2 };
        if self.named_scales().count() > used { unknown("a further level of scales") } else { Ok(weight) }
    }
}

/// A flaw is a finding about the model. An error is a failure to read it.
enum Stop {
    Flaw(Flaw),
    Error(anyhow::Error),
}

impl From<Flaw> for Stop {
    fn from(flaw: Flaw) -> Self {
        Self::Flaw(flaw)
    }
}

fn misshapen(part: &Tensor, expected: &str) -> Stop {
    let Spec { name, dtype, shape } = &part.spec;
    Flaw::Misshapen(format!("`{name}` is {dtype} {shape:?}; expected {expected}")).into()
}

fn unknown<T>(layout: impl Into<String>) -> Result<T, Stop> {
    Err(Flaw::Unknown(layout.into()).into())
}

/// Most producers store such scales as plain bytes.
fn is_e8m0(scales: &Tensor) -> bool {
    matches!(scales.spec.dtype, DType::U8 | DType::F8E8M0)
}
