//! The tensors in which narrowcast stores a quantized weight. This is the layout of compressed-tensors, which extends to
//! names and schemes that compressed-tensors does not have.

use narrowcast::{BlockShape, DType, Scheme};

use super::config::WHOLE;
use crate::files::tensor::Spec;

/// The rows and columns that share a scale. Rows and groups run along the last axis if the scheme's is -1, and
/// otherwise along the one before it.
pub fn block(scheme: Scheme) -> [usize; 2] {
    let along = |len| if scheme.axis == -1 { [1, len] } else { [len, 1] };
    match scheme.block {
        BlockShape::Group(len) => along(len),
        BlockShape::Row => along(WHOLE),
        BlockShape::Tile(rows, cols) => [rows, cols],
        _ => [WHOLE, WHOLE],
    }
}

/// The shape of the scales, with an axis for each of the weight's.
pub fn scale_shape(shape: &[usize], block: [usize; 2]) -> Vec<usize> {
    let mut scales = shape.to_vec();
    for (len, block) in scales.iter_mut().rev().zip(block.into_iter().rev()) {
        *len = if block == WHOLE { 1 } else { len.div_ceil(block) };
    }
    scales
}

/// The codes, the scales, and then the shape of an int4 weight or the second scale of NVFP4. Each row of packed codes
/// must fill whole bytes.
pub fn parts(name: &str, shape: &[usize], scheme: Scheme) -> Vec<Spec> {
    let part = |suffix, dtype, shape| Spec { name: format!("{name}{suffix}"), dtype, shape };
    let (element, mut packed) = (scheme.element, shape.to_vec());
    let codes = match packed.last_mut().filter(|_| element.is_sub_byte()) {
        Some(cols) => {
            let word = if element == DType::I4 && cols.is_multiple_of(8) { DType::I32 } else { DType::U8 };
            *cols = *cols * element.bits() / word.bits();
            part("_packed", word, packed)
        }
        None => part("", element, packed),
    };
    let scales = part(
        "_scale",
        if scheme.scale_dtype == DType::F8E8M0 { DType::U8 } else { scheme.scale_dtype },
        if scheme.block == BlockShape::Tensor { vec![1] } else { scale_shape(shape, block(scheme)) },
    );
    let stated_shape = (element == DType::I4).then(|| part("_shape", DType::I64, vec![shape.len()]));
    let second_scale = scheme.has_tensor_scale().then(|| part("_global_scale", DType::F32, vec![1]));
    [codes, scales].into_iter().chain(stated_shape).chain(second_scale).collect()
}
