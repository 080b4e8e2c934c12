//! How compressed-tensors stores and describes each scheme.

use std::fmt;

use anyhow::{Result, bail};
use clap::ValueEnum;
use narrowcast::{BlockShape, DType, ScaleRule, Scheme};
use serde_json::{Value, json};

use super::choice::Choice;
use crate::arguments::{self, SchemeName};
use crate::checkpoint::tensor::Spec;
use crate::layouts::config::WHOLE;
use crate::layouts::targets;

/// The groups of int4 that servers have kernels for.
const USUAL_GROUPS: [usize; 3] = [128, 64, 32];

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub name: SchemeName,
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
        let format = Self { name: arguments.scheme, scheme };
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
        if self.scheme.scale_rule == ScaleRule::Ratio { self.scheme.scale_dtype(values) } else { self.scheme }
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

    /// The `quantization_config`.
    pub fn config(self, choice: &Choice<'_>) -> Value {
        let (format, strategy, scale_dtype) = match self.name {
            SchemeName::Fp8Tensor => ("naive-quantized", "tensor", None),
            SchemeName::Fp8Row => ("naive-quantized", "channel", None),
            SchemeName::Fp8Block => ("naive-quantized", "block", None),
            SchemeName::Int4Group => ("pack-quantized", "group", None),
            SchemeName::Mxfp4 => ("mxfp4-pack-quantized", "group", Some("torch.uint8")),
            SchemeName::Nvfp4 => ("nvfp4-pack-quantized", "tensor_group", Some("torch.float8_e4m3fn")),
        };
        let (element, [quantized, left]) = (self.scheme.element, choice.layers());
        json!({
            "quant_method": "compressed-tensors",
            "format": format,
            "quantization_status": "compressed",
            "config_groups": {"group_0": {
                "targets": targets::targets(&quantized),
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
            }},
            "ignore": targets::ignore(&left, &quantized),
        })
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
