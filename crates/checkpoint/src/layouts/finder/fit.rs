//! Whether the type and the shape of a weight's scales fit its codes.

use std::collections::BTreeSet;

use narrowcast::DType;

use super::{Finder, Flaw, Stop, misshapen, unknown};
use crate::files::format::Format;
use crate::files::tensor::{Spec, Tensor};
use crate::layouts::config::WHOLE;
use crate::layouts::weight::{TensorScale, Weight};

impl<'a> Finder<'a, '_> {
    /// The shape of the values, where the stored elements hold codes of the type `element`.
    pub(super) fn unpacked_shape(&self, element: DType) -> Vec<usize> {
        let Spec { dtype, mut shape, .. } = self.codes.spec.clone();
        shape.last_mut().into_iter().for_each(|cols| *cols = *cols * dtype.bits() / element.bits());
        shape
    }

    /// The blocks that the config gives codes of this width, and the usual ones unless it rules them out.
    pub(super) fn blocks(&self, bits: u64, usual: &[[usize; 2]]) -> Vec<[usize; 2]> {
        let mut blocks: Vec<_> = self.declared.blocks(bits).collect();
        if blocks.is_empty() || !self.declared.is_exact() {
            blocks.extend(usual);
        }
        blocks
    }

    pub(super) fn wide_float(&self, scales: &Tensor) -> Result<DType, Stop> {
        match scales.spec.dtype {
            dtype @ (DType::F32 | DType::F16 | DType::BF16) => Ok(dtype),
            _ => Err(self.unexpected(scales, "float32, float16 or bfloat16")),
        }
    }

    /// For scales that another layout might have. They are damaged only if the config rules that out.
    pub(super) fn unexpected(&self, scales: &Tensor, expected: &str) -> Stop {
        let Spec { dtype, shape, .. } = &scales.spec;
        // No config says which way round a stack of experts is stored.
        if self.declared.is_exact() && self.codes.spec.shape.len() != 3 {
            return misshapen(scales, expected);
        }
        let codes = &self.codes.spec;
        Flaw::Unknown(format!("{} {:?} under scales of {dtype} {shape:?}", codes.dtype, codes.shape)).into()
    }

    /// The weight, in the first of `blocks` that the shape of its scales fits.
    pub(super) fn weight(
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
            // MiMo pads each GPU's share of a fused layer to whole blocks, and no config says how many shares there are.
            let is_padded = |&[height, width]: &[usize; 2]| {
                let (is_tiled, needed) = (height > 1 && height != WHOLE, matrix[0].div_ceil(height));
                matches!(stored[..], [down, across] if is_tiled && shape.len() == 2
                    && across == matrix[1].div_ceil(width) && down > needed && down <= 2 * needed)
            };
            if blocks.iter().any(is_padded) {
                return unknown(format!(
                    "{} rows of block scales, which is more than {} rows need",
                    stored[0], matrix[0]
                ));
            }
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
        let (name, codes) = (self.stem().into(), (self.codes, Format::Plain(element)));
        Ok(Weight {
            name,
            shape,
            is_transposed: false,
            codes,
            scales: Some(scales),
            block,
            tensor_scale: TensorScale::None,
            stated_scheme: None,
        })
    }
}

/// Producers leave out trailing axes of length 1, or add them.
fn trimmed(shape: &[usize]) -> &[usize] {
    &shape[..shape.iter().rposition(|&len| len != 1).map_or(0, |last| last + 1)]
}
