//! The known layouts: from a tensor of codes to its other parts, and whether they fit.

use std::collections::BTreeSet;

use anyhow::Result;
use narrowcast::{DType, Element};

use super::config::{Declared, WHOLE};
use super::weight::{TensorScale, Weight};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{Spec, Tensor};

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

/// Looks at one tensor as the codes of a weight.
pub struct Finder<'a, 'b> {
    pub model: &'a Model,
    pub declared: &'b Declared,
    /// What the model's other weights call their scales, if it has any.
    pub usual_scale: Option<&'static str>,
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
        let scale = found.as_ref().map_or_else(|_| self.any_scale(), |weight| Some(weight.scales.0));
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
        let has_one_scale = self.any_scale().is_some_and(|scales| scales.spec.len() == 1);
        let read = match (suffix, *dtype) {
            _ if shape.len() < 2 => {
                Err(Flaw::Misshapen(format!("it has the shape {shape:?}; expected a matrix")).into())
            }
            // Its names are ModelOpt's, but it reorders the codes and the scales.
            _ if is_comfy && !(is_float8(*dtype) && has_one_scale) => unknown("ComfyUI's blocks"),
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

    fn is_modelopt(&self) -> bool {
        self.part("_scale_2").is_some()
            || self.part("_scale").is_some_and(|scales| scales.spec.dtype == DType::F8E4M3Fn)
    }

    /// The blocks that FP8 or int8 codes may have.
    fn byte_blocks(&self) -> Vec<[usize; 2]> {
        let is_mx = self.any_scale().is_some_and(is_e8m0);
        self.blocks(8, &[[WHOLE, WHOLE], [1, WHOLE], [128, 128], [1, 32]][..if is_mx { 4 } else { 3 }])
    }

    /// FP8 or int8.
    fn bytes(&self, blocks: &[[usize; 2]]) -> Result<Weight<'a>, Stop> {
        let spec @ Spec { dtype, shape, .. } = &self.codes.spec;
        let Some(scales) = self.any_scale() else {
            let usual = self.usual_scale.filter(|_| spec.layer_and_leaf().1 == "weight");
            let name = usual.map_or("its scale".into(), |leaf| format!("`{}`", spec.sibling(leaf)));
            return Err(Flaw::MissingScale(format!("{name} is missing")).into());
        };
        let scale_dtype =
            if dtype.is_float() && is_e8m0(scales) { DType::F8E8M0 } else { self.wide_float(scales)? };
        self.weight(shape.clone(), *dtype, (scales, scale_dtype), blocks)
    }

    fn int4(&self) -> Result<Weight<'a>, Stop> {
        let (scales, stated) = (self.needed("_scale")?, self.needed("_shape")?);
        let shape = self.unpacked_shape(DType::I4);
        if stated.spec.len() != shape.len() || !matches!(stated.spec.dtype, DType::I64 | DType::I32) {
            return Err(misshapen(stated, &format!("{} integers", shape.len())));
        }
        let stated: Vec<i64> = read(stated)?;
        if !stated.iter().map(|&len| len as usize).eq(shape.iter().copied()) {
            let stored = &self.codes.spec.shape;
            return unknown(format!(
                "pack-quantized with {stated:?} in int32 {stored:?}, which is not 4 bits each"
            ));
        }
        let (cols, groups) = (shape[shape.len() - 1], scales.spec.shape.last().copied().unwrap_or(1));
        // Only a group that divides the row can be told from the shapes.
        let implied = [
            [WHOLE, WHOLE],
            [1, if cols.is_multiple_of(groups) { (cols / groups.max(1)).max(1) } else { 128 }],
        ];
        self.weight(shape, DType::I4, (scales, self.wide_float(scales)?), &self.blocks(4, &implied))
    }

    fn packed_floats(&self) -> Result<Weight<'a>, Stop> {
        let scales = self.needed("_scale")?;
        if !is_e8m0(scales) || self.part("_global_scale").is_some() {
            return self.nvfp4("_global_scale", TensorScale::Over);
        }
        // A block of 32 codes takes 24 bytes in MXFP6, and 16 in MXFP4.
        let has_wide_blocks = self.codes.spec.len() > 0 && self.codes.spec.len() == 24 * scales.spec.len();
        let is_fp6 = match [4, 6].map(|bits| self.declared.blocks(bits).next().is_some()) {
            [has_fp4, has_fp6] if has_fp4 != has_fp6 => has_fp6,
            _ => has_wide_blocks,
        };
        if is_fp6 && self.codes.spec.shape.last().is_some_and(|bytes| !bytes.is_multiple_of(3)) {
            return Err(misshapen(self.codes, "three bytes for every four codes"));
        }
        self.mx(if is_fp6 { DType::F6E2M3 } else { DType::F4E2M1 })
    }

    /// Packed codes in bytes, under a power of two for each 32.
    fn mx(&self, element: DType) -> Result<Weight<'a>, Stop> {
        let scales = self.any_scale().map_or_else(|| self.needed("_scale"), Ok)?;
        self.weight(self.unpacked_shape(element), element, (scales, DType::F8E8M0), &[[1, 32]])
    }

    fn nvfp4(&self, suffix: &str, kind: fn(f32, &'a Tensor) -> TensorScale<'a>) -> Result<Weight<'a>, Stop> {
        let (scales, whole) = (self.needed("_scale")?, self.needed(suffix)?);
        if scales.spec.dtype != DType::F8E4M3Fn {
            return Err(self.unexpected(scales, "float8_e4m3fn"));
        }
        if whole.spec.len() != 1 || self.wide_float(whole).is_err() {
            return Err(misshapen(whole, "one float32"));
        }
        let weight = self.weight(
            self.unpacked_shape(DType::F4E2M1),
            DType::F4E2M1,
            (scales, DType::F8E4M3Fn),
            &[[1, 16]],
        )?;
        Ok(Weight { tensor_scale: kind(read(whole)?[0], whole), ..weight })
    }

    /// MXFP4 with an axis of its own for the 16 bytes of each block.
    fn gpt_oss(&self) -> Result<Weight<'a>, Stop> {
        let (scales, mut shape) = (self.needed("_scales")?, self.codes.spec.shape.clone());
        if !is_e8m0(scales) {
            return Err(misshapen(scales, "uint8"));
        }
        let cols = shape.drain(shape.len() - 2..).product::<usize>() * 2;
        shape.push(cols);
        Ok(Weight {
            is_transposed: true,
            ..self.weight(shape, DType::F4E2M1, (scales, DType::F8E8M0), &[[1, 32]])?
        })
    }

    /// The shape of the values, where the stored elements hold codes of the type `element`.
    fn unpacked_shape(&self, element: DType) -> Vec<usize> {
        let Spec { dtype, mut shape, .. } = self.codes.spec.clone();
        shape.last_mut().into_iter().for_each(|cols| *cols = *cols * dtype.bits() / element.bits());
        shape
    }

    /// The blocks that the config gives codes of this width, and the usual ones unless it rules them out.
    fn blocks(&self, bits: u64, usual: &[[usize; 2]]) -> Vec<[usize; 2]> {
        let mut blocks: Vec<_> = self.declared.blocks(bits).collect();
        if blocks.is_empty() || !self.declared.is_exact() {
            blocks.extend(usual);
        }
        blocks
    }

    fn wide_float(&self, scales: &Tensor) -> Result<DType, Stop> {
        match scales.spec.dtype {
            dtype @ (DType::F32 | DType::F16 | DType::BF16) => Ok(dtype),
            _ => Err(self.unexpected(scales, "float32, float16 or bfloat16")),
        }
    }

    /// For scales that another layout might have. They are damaged only if the config rules that out.
    fn unexpected(&self, scales: &Tensor, expected: &str) -> Stop {
        let Spec { dtype, shape, .. } = &scales.spec;
        // No config says which way round a stack of experts is stored.
        if self.declared.is_exact() && self.codes.spec.shape.len() != 3 {
            return misshapen(scales, expected);
        }
        let codes = &self.codes.spec;
        Flaw::Unknown(format!("{} {:?} under scales of {dtype} {shape:?}", codes.dtype, codes.shape)).into()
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
        let stored = match scales.0.spec.shape[..] {
            // ModelOpt keeps an axis for the rows, and one for the columns, within a block.
            [down, 1, across, 1] if shape.len() == 2 => vec![down, across],
            ref stored => stored.to_vec(),
        };
        let fits = |block: &&[usize; 2]| {
            trimmed(&expected(block)) == trimmed(&stored)
                || (**block == [WHOLE, WHOLE] && trimmed(&stored).is_empty())
        };
        let Some(&block) = blocks.iter().find(fits) else {
            let shapes: BTreeSet<_> = blocks.iter().map(|block| format!("{:?}", expected(block))).collect();
            let expected = Vec::from_iter(shapes).join(" or ");
            let divides = |(&len, &blocks): (&usize, &usize)| len.is_multiple_of(blocks);
            let has_other_blocks =
                stored.len() <= shape.len() && shape.iter().rev().zip(stored.iter().rev()).all(divides);
            return Err(if has_other_blocks {
                self.unexpected(scales.0, &expected)
            } else {
                misshapen(scales.0, &expected)
            });
        };
        if element.is_sub_byte() && block[1] < matrix[1] && block[1] % 2 == 1 {
            return unknown(format!("groups of {}, which split bytes", block[1]));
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

fn unknown<T>(layout: impl Into<String>) -> Result<T, Stop> {
    Err(Flaw::Unknown(layout.into()).into())
}

/// Most producers store such scales as plain bytes.
fn is_e8m0(scales: &Tensor) -> bool {
    matches!(scales.spec.dtype, DType::U8 | DType::F8E8M0)
}

/// Producers leave out trailing axes of length 1, or add them.
fn trimmed(shape: &[usize]) -> &[usize] {
    &shape[..shape.iter().rposition(|&len| len != 1).map_or(0, |last| last + 1)]
}

fn read<T: Element>(small: &Tensor) -> Result<Vec<T>, Stop> {
    small.read_all().map_err(Stop::Error)
}
