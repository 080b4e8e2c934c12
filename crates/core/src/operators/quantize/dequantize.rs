//! From codes and scales back to values.

use narrowcast_types::Storage;

use super::blocking::Blocking;
use super::options::{check_tensor_scale, invalid};
use crate::engine::quantized::Dequantize;
use crate::engine::scale::TensorScale;
use crate::{DType, QuantizedView, Result, Scheme, ScopedContext, Tensor, TensorViewMut};

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Multiplies each code by its scale in f32, and rounds once to `to`: f32, f16 or bf16.
    ///
    /// # Errors
    ///
    /// If `to` is another type, or the parts do not fit together.
    pub fn dequantize(&self, q: &QuantizedView<'_>, to: DType) -> Result<Tensor> {
        let (job, blocking) = dequantize_job(q, to)?;
        self.run_into_tensor(&job, Storage::onnx(to), blocking.value_shape(q.codes.shape()))
    }

    /// Like [`dequantize`](Self::dequantize), to the type of `out`, which has the shape of `q`.
    ///
    /// # Errors
    ///
    /// As for [`dequantize`](Self::dequantize), or if an output has the wrong type or shape.
    pub fn dequantize_into(&self, q: &QuantizedView<'_>, out: &mut TensorViewMut<'_>) -> Result<()> {
        let (job, blocking) = dequantize_job(q, out.dtype())?;
        out.expect("out", out.dtype(), blocking.value_shape(q.codes.shape()))?;
        self.run_into(&job, out)
    }
}

#[inline]
pub(super) fn dequantize_job<'a>(q: &'a QuantizedView<'a>, to: DType) -> Result<(Dequantize<'a>, Blocking)> {
    let (blocking, tensor_scale) = check_parts(q, to)?;
    Ok((Dequantize { blocks: blocking.blocks, codes: &q.codes, scales: &q.scales, tensor_scale }, blocking))
}

/// Checks that the parts of `q` fit together, and can be dequantized to the type `to`.
#[inline]
pub(crate) fn check_parts(q: &QuantizedView<'_>, to: DType) -> Result<(Blocking, Option<TensorScale>)> {
    let &QuantizedView { scheme, ref codes, ref scales, tensor_scale, global_scale } = q;
    let blocking = Blocking::of_parts(codes.describe(), scales.describe(), scheme, to)?;
    if global_scale.is_some() && (tensor_scale.is_some() || !scheme.has_tensor_scale()) {
        return Err(invalid(
            "global_scale",
            global_scale,
            "one only for the two-level rule, in place of tensor_scale",
        ));
    }
    check_tensor_scale(scheme, tensor_scale.or(global_scale))?;
    Ok((blocking, tensor_scale.map(TensorScale::Times).or(global_scale.map(TensorScale::Over))))
}

pub(crate) mod infer {
    use super::*;
    use crate::TensorSpec;

    /// The values of block-quantized codes and scales, each given as a type and a shape.
    ///
    /// # Errors
    ///
    /// As for [`dequantize`](crate::dequantize), except for what depends on the elements.
    pub fn dequantize(
        codes: (DType, &[usize]),
        scales: (DType, &[usize]),
        scheme: Scheme,
        to: DType,
    ) -> Result<TensorSpec> {
        TensorSpec::new(to, Blocking::of_parts(codes, scales, scheme, to)?.value_shape(codes.1))
    }
}
