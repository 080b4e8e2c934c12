//! Which tensors make up a weight in each known layout, and what they hold.

use narrowcast::{DType, Element};

use super::{Finder, Flaw, Stop, is_e8m0, misshapen, unknown};
use crate::files::tensor::{Spec, Tensor};
use crate::layouts::config::WHOLE;
use crate::layouts::weight::{TensorScale, Weight};

impl<'a> Finder<'a, '_> {
    pub(super) fn is_modelopt(&self) -> bool {
        self.part("_scale_2").is_some()
            || self.part("_scale").is_some_and(|scales| scales.spec.dtype == DType::F8E4M3Fn)
    }

    /// The blocks that FP8 or int8 codes may have.
    pub(super) fn byte_blocks(&self) -> Vec<[usize; 2]> {
        let mut blocks = self.blocks(8, &[[WHOLE, WHOLE], [1, WHOLE], [128, 128]]);
        // DeepSeek-V4.1 has tables in MXFP8 whatever block its config declares.
        blocks.extend(self.any_scale().is_some_and(is_e8m0).then_some([1, 32]));
        blocks
    }

    /// FP8 or int8.
    pub(super) fn bytes(&self, blocks: &[[usize; 2]]) -> Result<Weight<'a>, Stop> {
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

    pub(super) fn int4(&self) -> Result<Weight<'a>, Stop> {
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

    pub(super) fn packed_floats(&self) -> Result<Weight<'a>, Stop> {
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
    pub(super) fn mx(&self, element: DType) -> Result<Weight<'a>, Stop> {
        let scales = self.any_scale().map_or_else(|| self.needed("_scale"), Ok)?;
        self.weight(self.unpacked_shape(element), element, (scales, DType::F8E8M0), &[[1, 32]])
    }

    pub(super) fn nvfp4(
        &self,
        suffix: &str,
        kind: fn(f32, &'a Tensor) -> TensorScale<'a>,
    ) -> Result<Weight<'a>, Stop> {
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
    pub(super) fn gpt_oss(&self) -> Result<Weight<'a>, Stop> {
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
}

fn read<T: Element>(small: &Tensor) -> Result<Vec<T>, Stop> {
    small.read_all().map_err(Stop::Error)
}
