//! ONNX's DequantizePacked, whose blocks are one list of bytes.

use narrowcast_types::Storage;

use super::blocks_of;
use crate::engine::gguf::{DequantizeGguf, DequantizeToDoubles};
use crate::fill::Job;
use crate::operators::{Described, is_value, require};
use crate::tensor::layout::{check_dtype, check_len};
use crate::{DType, GgufFormat, Result, ScopedContext, Tensor, TensorSpec, TensorView, TensorViewMut};

pub(super) fn result_of(
    (dtype, x): Described<'_>,
    format: GgufFormat,
    shape: &[usize],
    to: DType,
) -> Result<TensorSpec> {
    check_dtype("x", DType::U8, dtype)?;
    check_len("axis in `x`", 1, x.len())?;
    require(
        is_value(to) || to == DType::F64,
        "DequantizePacked",
        to,
        "float32, float16, bfloat16 or float64",
    )?;
    check_len("bytes in `x` for that shape and format", blocks_of((DType::F16, shape), format)?.len(), x[0])?;
    TensorSpec::new(to, shape)
}

fn with_job<R>(blocks: &TensorView<'_>, format: GgufFormat, to: DType, run: impl FnOnce(&dyn Job) -> R) -> R {
    let job = DequantizeGguf { format, blocks };
    if to == DType::F64 { run(&DequantizeToDoubles(job)) } else { run(&job) }
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// ONNX's DequantizePacked: the values of the blocks `x`, which are a vector of u8, as a tensor of that `shape`.
    /// They are computed in f32, and rounded once to `to`: f32, f16, bf16 or f64.
    ///
    /// # Errors
    ///
    /// If the rows of `shape` are not whole blocks, `x` is not exactly their bytes, or `to` is another type.
    pub fn dequantize_packed(
        &self,
        x: &TensorView<'_>,
        format: GgufFormat,
        shape: &[usize],
        to: DType,
    ) -> Result<Tensor> {
        result_of(x.describe(), format, shape, to)?;
        with_job(x, format, to, |job| self.run_into_tensor(job, Storage::onnx(to), shape))
    }

    /// Like [`dequantize_packed`](Self::dequantize_packed), to the type and the shape of `out`.
    ///
    /// # Errors
    ///
    /// As for [`dequantize_packed`](Self::dequantize_packed).
    pub fn dequantize_packed_into(
        &self,
        x: &TensorView<'_>,
        format: GgufFormat,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        result_of(x.describe(), format, out.shape(), out.dtype())?;
        with_job(x, format, out.dtype(), |job| self.run_into(job, out))
    }
}
