//! The known layouts: from a tensor of codes to its other parts, and whether they fit.

use std::collections::BTreeSet;

use anyhow::Result;
use narrowcast::{DType, Element};

use super::config::{Declared, WHOLE};
use super::weight::{TensorScale, Weight};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{Spec, Tensor};

/// What follows the name of a weight in the names of its other parts.
pub const PARTS: [&str; 6] = ["_scale", "_scale_inv", "_scale_2", "_global_scale", "_shape", "_scales"];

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

/// Looks at one tensor as the codes of a weight.
pub struct Finder<'a, 'b> {
    pub model: &'a Model,
    pub declared: &'b Declared,
    pub codes: &'a Tensor,
}

impl<'a> Finder<'a, '_> {
    /// The name of the plain tensor.
    fn stem(&self) -> &'a str {
        let Spec { name, dtype, shape } = &self.codes.spec;
        match self.codes.spec.layer_and_leaf().1 {
            "weight_packed" => &name[..name.len() - "_packed".len()],
            _ if *dtype == DType::U8 && shape.len() >= 3 && shape.ends_with(&[16]) => {
                name.strip_suffix("_blocks").unwrap_or(name)
            }
            _ => name,
        }
    }

    pub fn part(&self, suffix: &str) -> Option<&'a Tensor> {
        self.model.tensors.get(&format!("{}{suffix}", self.stem()))
    }

    fn needed(&self, suffix: &str) -> Result<&'a Tensor, Flaw> {
        self.part(suffix).ok_or_else(|| Flaw::MissingScale(format!("`{}{suffix}` is missing", self.stem())))
    }

    /// Nothing, unless the tensor holds codes.
    pub fn find(&self, has_scales: bool) -> Result<Option<Result<Weight<'a>, Flaw>>> {
        let Spec { name, dtype, shape } = &self.codes.spec;
        let (leaf, suffix) = (self.codes.spec.layer_and_leaf().1, &name[self.stem().len()..]);
        let is_scaled = PARTS[..3].iter().any(|suffix| self.part(suffix).is_some());
        let is_narrow = dtype.is_quantized() && shape.len() >= 2;
        if suffix.is_empty() && !(is_narrow && (is_scaled || (has_scales && leaf == "weight"))) {
            return Ok(None);
        }
        let is_compressed_tensors = self.declared.method.as_deref() == Some("compressed-tensors");
        let read = match (suffix, *dtype) {
            _ if shape.len() < 2 => {
                Err(Flaw::Misshapen(format!("it has the shape {shape:?}; expected a matrix")).into())
            }
            ("_packed", DType::I32) => self.int4(),
            ("_packed", DType::U8) => self.packed_fp4(),
            ("_blocks", _) => self.gpt_oss(),
            ("", DType::U8) if self.is_modelopt() => self.nvfp4("_scale_2", TensorScale::Times),
            ("", dtype) if is_float8(dtype) || (dtype == DType::I8 && is_compressed_tensors) => self.bytes(),
            _ => Err(Flaw::Unknown(format!("`{leaf}` stored as {dtype}")).into()),
        };
        match read {
            Ok(weight) => Ok(Some(Ok(weight))),
            Err(Stop::Flaw(flaw)) => Ok(Some(Err(flaw))),
            Err(Stop::Error(error)) => Err(error),
        }
    }

    fn is_modelopt(&self) -> bool {
        self.part("_scale_2").is_some()
            || self.part("_scale").is_some_and(|scales| scales.spec.dtype == DType::F8E4M3Fn)
    }

    /// FP8 or int8, under `_scale`, or under DeepSeek's `_scale_inv`, which is a multiplier all the same.
    fn bytes(&self) -> Result<Weight<'a>, Stop> {
        let Spec { dtype, shape, .. } = &self.codes.spec;
        let is_deepseek = self.part("_scale_inv").is_some()
            || (self.part("_scale").is_none() && self.declared.method.as_deref() == Some("fp8"));
        let scales = self.needed(if is_deepseek { "_scale_inv" } else { "_scale" })?;
        let scale_dtype = match scales.spec.dtype {
            DType::U8 | DType::F8E8M0 if dtype.is_float() => DType::F8E8M0,
            _ => wide_float(scales)?,
        };
        let usual = [[WHOLE, WHOLE], [1, WHOLE], [128, 128], [1, 32]];
        let usual = &usual[..if scale_dtype == DType::F8E8M0 { 4 } else { 3 }];
        self.weight(shape.clone(), *dtype, (scales, scale_dtype), self.declared_or(usual))
    }

    fn int4(&self) -> Result<Weight<'a>, Stop> {
        let (scales, stated) = (self.needed("_scale")?, self.needed("_shape")?);
        let shape = self.shape_times(8);
        if stated.spec.len() != shape.len() || !matches!(stated.spec.dtype, DType::I64 | DType::I32) {
            return Err(misshapen(stated, &format!("{} integers", shape.len())));
        }
        let stated: Vec<i64> = read(stated)?;
        if !stated.iter().map(|&len| len as usize).eq(shape.iter().copied()) {
            let stored = &self.codes.spec.shape;
            return Err(Flaw::Unknown(format!(
                "pack-quantized with {stated:?} in int32 {stored:?}, which is not 4 bits each"
            ))
            .into());
        }
        let (cols, groups) = (shape[shape.len() - 1], scales.spec.shape.last().copied().unwrap_or(1));
        // Only a group that divides the row can be told from the shapes.
        let implied = [
            [WHOLE, WHOLE],
            [1, if cols.is_multiple_of(groups) { (cols / groups.max(1)).max(1) } else { 128 }],
        ];
        self.weight(shape, DType::I4, (scales, wide_float(scales)?), self.declared_or(&implied))
    }

    fn packed_fp4(&self) -> Result<Weight<'a>, Stop> {
        let scales = self.needed("_scale")?;
        match scales.spec.dtype {
            DType::U8 | DType::F8E8M0 if self.part("_global_scale").is_none() => {
                self.weight(self.shape_times(2), DType::F4E2M1, (scales, DType::F8E8M0), &[[1, 32]])
            }
            _ => self.nvfp4("_global_scale", TensorScale::Over),
        }
    }

    fn nvfp4(&self, suffix: &str, kind: fn(f32) -> TensorScale) -> Result<Weight<'a>, Stop> {
        let (scales, whole) = (self.needed("_scale")?, self.needed(suffix)?);
        if scales.spec.dtype != DType::F8E4M3Fn {
            return Err(misshapen(scales, "float8_e4m3fn"));
        }
        if whole.spec.len() != 1 || wide_float(whole).is_err() {
            return Err(misshapen(whole, "one float32"));
        }
        let weight =
            self.weight(self.shape_times(2), DType::F4E2M1, (scales, DType::F8E4M3Fn), &[[1, 16]])?;
        Ok(Weight { tensor_scale: kind(read(whole)?[0]), ..weight })
    }

    /// MXFP4 with an axis of its own for the 16 bytes of each block.
    fn gpt_oss(&self) -> Result<Weight<'a>, Stop> {
        let (scales, mut shape) = (self.needed("_scales")?, self.codes.spec.shape.clone());
        if !matches!(scales.spec.dtype, DType::U8 | DType::F8E8M0) {
            return Err(misshapen(scales, "uint8"));
        }
        let cols = shape.drain(shape.len() - 2..).product::<usize>() * 2;
        shape.push(cols);
        Ok(Weight {
            is_transposed: true,
            ..self.weight(shape, DType::F4E2M1, (scales, DType::F8E8M0), &[[1, 32]])?
        })
    }

    /// The shape of the values, where each stored element holds `codes` of them.
    fn shape_times(&self, codes: usize) -> Vec<usize> {
        let mut shape = self.codes.spec.shape.clone();
        shape.last_mut().into_iter().for_each(|cols| *cols *= codes);
        shape
    }

    fn declared_or<'c>(&'c self, usual: &'c [[usize; 2]]) -> &'c [[usize; 2]] {
        if self.declared.blocks.is_empty() { usual } else { &self.declared.blocks }
    }

    /// The weight, in the first of `blocks` that the shape of its scales fits.
    fn weight(
        &self,
        shape: Vec<usize>,
        element: DType,
        scales: (&'a Tensor, DType),
        blocks: &[[usize; 2]],
    ) -> Result<Weight<'a>, Stop> {
        let (outer, matrix) = shape.split_at(shape.len() - 2);
        let expected = |block: &[usize; 2]| {
            [outer, &[matrix[0].div_ceil(block[0]), matrix[1].div_ceil(block[1])]].concat()
        };
        let fits = |block: &&[usize; 2]| {
            // Producers leave out trailing axes of length 1, or add them.
            let trimmed = |shape: &[usize]| {
                shape[..shape.iter().rposition(|&len| len != 1).map_or(0, |last| last + 1)].to_vec()
            };
            trimmed(&expected(block)) == trimmed(&scales.0.spec.shape)
        };
        let Some(&block) = blocks.iter().find(fits) else {
            let shapes: BTreeSet<_> = blocks.iter().map(|block| format!("{:?}", expected(block))).collect();
            return Err(misshapen(scales.0, &Vec::from_iter(shapes).join(" or ")));
        };
        if element.is_sub_byte() && block[1] < matrix[1] && block[1] % 2 == 1 {
            return Err(Flaw::Unknown(format!("groups of {}, which split bytes", block[1])).into());
        }
        let (name, codes) = (self.stem().into(), (self.codes, element));
        Ok(Weight {
            name,
            shape,
            is_transposed: false,
            codes,
            scales,
            block,
            tensor_scale: TensorScale::None,
        })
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

fn wide_float(scales: &Tensor) -> Result<DType, Stop> {
    match scales.spec.dtype {
        dtype @ (DType::F32 | DType::F16 | DType::BF16) => Ok(dtype),
        _ => Err(misshapen(scales, "float32, float16 or bfloat16")),
    }
}

fn read<T: Element>(small: &Tensor) -> Result<Vec<T>, Stop> {
    small.read_all().map_err(Stop::Error)
}
