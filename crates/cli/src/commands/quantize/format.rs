//! How compressed-tensors stores and describes each scheme.

use std::fmt;

use anyhow::{Result, bail};
use clap::ValueEnum;
use narrowcast::{BlockShape, DType, ScaleRule, Scheme};
use narrowcast_checkpoint::files::model::Model;
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::needs_bf16;
use narrowcast_checkpoint::layouts::written;
use serde_json::{Value, json};

use super::targets::Targets;
use crate::arguments::{self, RuleName, SchemeName};

/// The groups of int4 that servers have kernels for.
pub const USUAL_GROUPS: [usize; 3] = [128, 64, 32];

#[derive(Clone, Copy)]
pub struct Format {
    pub name: SchemeName,
    pub is_weight_only: bool,
    scheme: Scheme,
}

impl Format {
    /// For the matrices `linear`.
    pub fn new(name: SchemeName, arguments: &arguments::Quantize, linear: &[&Spec]) -> Result<Self> {
        let fitting = |group: usize| linear.iter().filter(|spec| spec.shape[1].is_multiple_of(group)).count();
        let best =
            USUAL_GROUPS.into_iter().rev().max_by_key(|&group| fitting(group)).unwrap_or(USUAL_GROUPS[0]);
        let scheme = match name {
            SchemeName::Fp8Tensor => Scheme::FP8_TENSOR,
            SchemeName::Fp8Row => Scheme::FP8_ROW,
            SchemeName::Fp8Block => Scheme::FP8_BLOCK,
            SchemeName::Int8Row => Scheme::INT8_ROW,
            // Under the OCP's rule the largest values of a block can saturate, which would be most of the error.
            SchemeName::Mxfp8 => Scheme::MXFP8.scale_rule(ScaleRule::RCeil),
            SchemeName::Int4Group => {
                Scheme::INT4_GROUP.block(BlockShape::Group(arguments.group_size.unwrap_or(best)))
            }
            SchemeName::Mxfp4 => Scheme::MXFP4.scale_rule(ScaleRule::Even),
            SchemeName::Nvfp4 => Scheme::NVFP4,
        };
        let scheme = match (arguments.scale_rule, name) {
            (Some(RuleName::Plain), _) => scheme,
            (_, SchemeName::Nvfp4 | SchemeName::Int4Group) => scheme.scale_rule(ScaleRule::Search),
            (None, _) => scheme,
            _ => bail!("--scale-rule search is for nvfp4 and int4-group"),
        };
        scheme.validate()?;
        let format = Self { name, is_weight_only: arguments.weight_only, scheme };
        match arguments.group_size {
            Some(group) if format.group() != Some(group) => {
                bail!("--group-size is for int4-group; {format} has its own blocks")
            }
            Some(group) => match linear.iter().find(|spec| !spec.shape[1].is_multiple_of(group)) {
                Some(Spec { name, shape, .. }) => {
                    let hint = if fitting(best) == linear.len() {
                        format!("try {best}")
                    } else {
                        "choose another".into()
                    };
                    bail!(
                        "--group-size {group} does not divide the {} columns of `{name}`; {hint}, or --ignore it",
                        shape[1]
                    )
                }
                None => Ok(format),
            },
            None => Ok(format),
        }
    }

    /// Loaders round scales to the model's own type, so the codes are found under scales of that type.
    pub fn scheme(self, values: DType) -> Scheme {
        if self.scheme.scale_dtype == DType::F32 { self.scheme.scale_dtype(values) } else { self.scheme }
    }

    /// Whether codes share bytes, so that a layer has `weight_packed` and no `weight`.
    pub fn is_packed(self) -> bool {
        self.scheme.element.is_sub_byte()
    }

    pub fn searches(self) -> bool {
        self.scheme.scale_rule == ScaleRule::Search
    }

    pub fn needs_bf16(self, model: &Model) -> bool {
        needs_bf16(model, self.scheme.element, self.scheme.scale_dtype)
    }

    /// The length that must divide a row.
    pub fn group(self) -> Option<usize> {
        if let BlockShape::Group(len) = self.scheme.block { Some(len) } else { None }
    }

    /// The rows and columns that share a scale.
    pub fn block(self) -> [usize; 2] {
        written::block(self.scheme)
    }

    pub fn parts(self, weight: &Spec) -> Vec<Spec> {
        written::parts(&weight.name, &weight.shape, self.scheme(weight.dtype))
    }

    /// The `quantization_config`.
    pub fn config(self, targets: &Targets) -> Value {
        let activations = self.activations();
        let bytes = |format| if activations.is_some() { format } else { "naive-quantized" };
        let (format, strategy, scale_dtype) = match self.name {
            SchemeName::Fp8Tensor => (bytes("float-quantized"), "tensor", None),
            SchemeName::Fp8Row => (bytes("float-quantized"), "channel", None),
            SchemeName::Fp8Block => (bytes("float-quantized"), "block", None),
            SchemeName::Int8Row => (bytes("int-quantized"), "channel", None),
            SchemeName::Mxfp8 => ("mxfp8-quantized", "group", Some("torch.uint8")),
            SchemeName::Int4Group => ("pack-quantized", "group", None),
            SchemeName::Mxfp4 => ("mxfp4-pack-quantized", "group", Some("torch.uint8")),
            SchemeName::Nvfp4 => ("nvfp4-pack-quantized", "tensor_group", Some("torch.float8_e4m3fn")),
        };
        let group = |targets: Vec<&str>, activations: Option<Value>| {
            json!({
                "targets": targets,
                "format": format,
                "weights": {
                    "num_bits": self.scheme.element.bits(),
                    "type": self.kind(),
                    "strategy": strategy,
                    "group_size": self.group(),
                    "block_structure": (self.name == SchemeName::Fp8Block).then(|| self.block()),
                    "scale_dtype": scale_dtype,
                    "symmetric": true,
                    "dynamic": false,
                },
                "input_activations": activations,
            })
        };
        // Servers match this class under whatever names they give fused layers and experts.
        let layers = ["Linear"].into_iter().chain(targets.layers.iter().map(String::as_str));
        let mut groups = json!({"group_0": group(layers.collect(), activations)});
        if !targets.embeddings.is_empty() {
            groups["group_1"] = group(targets.embeddings.iter().map(String::as_str).collect(), None);
        }
        json!({
            "quant_method": "compressed-tensors",
            "format": format,
            "quantization_status": "compressed",
            // transformers otherwise unpacks the weights only when the outermost module is first called, which
            // `generate` on an encoder and decoder never does. Servers pass over this key.
            "dequantize": true,
            "config_groups": groups,
            "ignore": targets.ignore,
        })
    }

    /// How a server is to quantize the inputs of each layer as it runs, which needs no calibration.
    fn activations(self) -> Option<Value> {
        let (strategy, group_size) = match self.name {
            _ if self.is_weight_only => return None,
            // The servers' kernels for experts need a scale for each tensor on both sides, or on neither.
            SchemeName::Fp8Tensor => ("tensor", None),
            SchemeName::Fp8Row | SchemeName::Int8Row => ("token", None),
            SchemeName::Fp8Block | SchemeName::Mxfp8 => ("group", Some(self.block()[1])),
            SchemeName::Int4Group | SchemeName::Mxfp4 | SchemeName::Nvfp4 => return None,
        };
        let mut activations = json!({
            "num_bits": 8,
            "type": self.kind(),
            "strategy": strategy,
            "group_size": group_size,
            "symmetric": true,
            "dynamic": true,
        });
        if self.name == SchemeName::Mxfp8 {
            activations["scale_dtype"] = "torch.uint8".into();
        }
        Some(activations)
    }

    fn kind(self) -> &'static str {
        if self.scheme.element.is_float() { "float" } else { "int" }
    }
}

impl fmt::Display for SchemeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().unwrap_or_default().get_name())
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        self.group()
            .filter(|_| self.name == SchemeName::Int4Group)
            .map_or(Ok(()), |group| write!(f, " of {group}"))
    }
}
