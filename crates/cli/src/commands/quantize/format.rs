//! How compressed-tensors stores and describes each scheme.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, bail};
use clap::ValueEnum;
use narrowcast::{BlockShape, DType, ScaleRule, Scheme};
use narrowcast_checkpoint::files::tensor::Spec;
use narrowcast_checkpoint::layouts::config::WHOLE;
use serde_json::{Value, json};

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
    pub fn new(arguments: &arguments::Quantize, linear: &[&Spec]) -> Result<Self> {
        let fitting = |group: usize| linear.iter().filter(|spec| spec.shape[1].is_multiple_of(group)).count();
        let best =
            USUAL_GROUPS.into_iter().rev().max_by_key(|&group| fitting(group)).unwrap_or(USUAL_GROUPS[0]);
        let scheme = match arguments.scheme {
            SchemeName::Fp8Tensor => Scheme::FP8_TENSOR,
            SchemeName::Fp8Row => Scheme::FP8_ROW,
            SchemeName::Fp8Block => Scheme::FP8_BLOCK,
            SchemeName::Int4Group => {
                Scheme::INT4_GROUP.block(BlockShape::Group(arguments.group_size.unwrap_or(best)))
            }
            SchemeName::Mxfp4 => Scheme::MXFP4.scale_rule(ScaleRule::Even),
            SchemeName::Nvfp4 => Scheme::NVFP4,
        };
        let scheme = match (arguments.scale_rule, arguments.scheme) {
            (RuleName::Plain, _) => scheme,
            (_, SchemeName::Nvfp4 | SchemeName::Int4Group) => scheme.scale_rule(ScaleRule::Search),
            _ => bail!("--scale-rule search is for nvfp4 and int4-group"),
        };
        scheme.validate()?;
        let format = Self { name: arguments.scheme, is_weight_only: arguments.weight_only, scheme };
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

    pub fn is_fp8(self) -> bool {
        self.scheme.element == DType::F8E4M3Fn
    }

    pub fn is_fp4(self) -> bool {
        self.scheme.element == DType::F4E2M1
    }

    /// The length that must divide a row.
    pub fn group(self) -> Option<usize> {
        if let BlockShape::Group(len) = self.scheme.block { Some(len) } else { None }
    }

    /// The rows and columns that share a scale.
    pub fn block(self) -> [usize; 2] {
        match self.scheme.block {
            BlockShape::Group(len) => [1, len],
            BlockShape::Tile(rows, cols) => [rows, cols],
            BlockShape::Row => [1, WHOLE],
            _ => [WHOLE, WHOLE],
        }
    }

    /// The tensors that stand for `weight`: its codes, its scales, and for two schemes one more.
    pub fn parts(self, weight: &Spec) -> Vec<Spec> {
        let ([rows, cols], [height, width]) = ([weight.shape[0], weight.shape[1]], self.block());
        let part =
            |leaf, dtype, shape: &[usize]| Spec { name: weight.sibling(leaf), dtype, shape: shape.into() };
        let scales = |dtype| part("weight_scale", dtype, &[rows.div_ceil(height), cols.div_ceil(width)]);
        let (fp8, fp4) = (
            part("weight", DType::F8E4M3Fn, &weight.shape),
            part("weight_packed", DType::U8, &[rows, cols / 2]),
        );
        match self.name {
            SchemeName::Fp8Tensor => vec![fp8, part("weight_scale", weight.dtype, &[1])],
            SchemeName::Fp8Row | SchemeName::Fp8Block => vec![fp8, scales(weight.dtype)],
            SchemeName::Int4Group => vec![
                part("weight_packed", DType::I32, &[rows, cols / 8]),
                scales(weight.dtype),
                part("weight_shape", DType::I64, &[2]),
            ],
            SchemeName::Mxfp4 => vec![fp4, scales(DType::U8)],
            SchemeName::Nvfp4 => {
                vec![fp4, scales(DType::F8E4M3Fn), part("weight_global_scale", DType::F32, &[1])]
            }
        }
    }

    /// The `quantization_config`, with the patterns of the Linear layers that stay plain.
    pub fn config(self, ignore: &BTreeSet<String>) -> Value {
        let activations = self.activations();
        let fp8 = if activations.is_some() { "float-quantized" } else { "naive-quantized" };
        let (format, strategy, scale_dtype) = match self.name {
            SchemeName::Fp8Tensor => (fp8, "tensor", None),
            SchemeName::Fp8Row => (fp8, "channel", None),
            SchemeName::Fp8Block => (fp8, "block", None),
            SchemeName::Int4Group => ("pack-quantized", "group", None),
            SchemeName::Mxfp4 => ("mxfp4-pack-quantized", "group", Some("torch.uint8")),
            SchemeName::Nvfp4 => ("nvfp4-pack-quantized", "tensor_group", Some("torch.float8_e4m3fn")),
        };
        let element = self.scheme.element;
        json!({
            "quant_method": "compressed-tensors",
            "format": format,
            "quantization_status": "compressed",
            // transformers otherwise unpacks the weights only when the outermost module is first called, which
            // `generate` on an encoder and decoder never does. Servers pass over this key.
            "dequantize": true,
            "config_groups": {"group_0": {
                // Servers match this class under whatever names they give fused layers and experts.
                "targets": ["Linear"],
                "format": format,
                "weights": {
                    "num_bits": element.bits(),
                    "type": if element.is_float() { "float" } else { "int" },
                    "strategy": strategy,
                    "group_size": self.group(),
                    "block_structure": (self.name == SchemeName::Fp8Block).then(|| self.block()),
                    "scale_dtype": scale_dtype,
                    "symmetric": true,
                    "dynamic": false,
                },
                "input_activations": activations,
            }},
            "ignore": ignore,
        })
    }

    /// How a server is to quantize the inputs of each layer as it runs, which needs no calibration.
    fn activations(self) -> Option<Value> {
        let (strategy, group_size) = match self.name {
            _ if self.is_weight_only => return None,
            // The servers' kernels for experts need a scale for each tensor on both sides, or on neither.
            SchemeName::Fp8Tensor => ("tensor", None),
            SchemeName::Fp8Row => ("token", None),
            SchemeName::Fp8Block => ("group", Some(self.block()[1])),
            SchemeName::Int4Group | SchemeName::Mxfp4 | SchemeName::Nvfp4 => return None,
        };
        Some(json!({
            "num_bits": 8,
            "type": "float",
            "strategy": strategy,
            "group_size": group_size,
            "symmetric": true,
            "dynamic": true,
        }))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name.to_possible_value().unwrap_or_default().get_name())?;
        self.group()
            .filter(|_| self.name == SchemeName::Int4Group)
            .map_or(Ok(()), |group| write!(f, " of {group}"))
    }
}
