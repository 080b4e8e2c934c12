//! candle's quantized tensors, made by the GGUF kernels.

use candle_core::quantized::{GgmlDType, QStorage, QTensor};
use candle_core::{Device, Error, Result, bail};
use narrowcast::{CastOptions, DType, GgufFormat, ScopedContext, Tensor, TensorView};

use crate::context;

/// Quantizes any view of f32, f16 or bf16. Given the bytes of a mapped file, it spares the copy that a `Tensor` would be.
/// `importance` has an entry for each column.
///
/// # Errors
///
/// As for [`narrowcast::quantize_gguf`], or if `dtype` is `Q8_1` or `Q8K`, which are formats for activations.
/// If a finite value would overflow `F16` or `BF16`.
pub fn to_qtensor(x: &TensorView<'_>, dtype: GgmlDType, importance: Option<&[f32]>) -> Result<QTensor> {
    let (context, importance) = (context()?, importance.map(TensorView::from));
    let quantize = |format| context.quantize_gguf(x, format, importance.as_ref());
    let cast = |to| context.cast(x, to, CastOptions::new());
    let blocks = match dtype {
        GgmlDType::F32 => cast(DType::F32),
        GgmlDType::F16 => cast(DType::F16).and_then(|half| kept_finite(&context, x, half)),
        GgmlDType::BF16 => cast(DType::BF16).and_then(|half| kept_finite(&context, x, half)),
        GgmlDType::Q4_0 => quantize(GgufFormat::Q4_0),
        GgmlDType::Q4_1 => quantize(GgufFormat::Q4_1),
        GgmlDType::Q5_0 => quantize(GgufFormat::Q5_0),
        GgmlDType::Q5_1 => quantize(GgufFormat::Q5_1),
        GgmlDType::Q8_0 => quantize(GgufFormat::Q8_0),
        GgmlDType::Q2K => quantize(GgufFormat::Q2_K),
        GgmlDType::Q3K => quantize(GgufFormat::Q3_K),
        GgmlDType::Q4K => quantize(GgufFormat::Q4_K),
        GgmlDType::Q5K => quantize(GgufFormat::Q5_K),
        GgmlDType::Q6K => quantize(GgufFormat::Q6_K),
        GgmlDType::Q8_1 | GgmlDType::Q8K => {
            bail!("narrowcast does not write {dtype:?}, which is a format for activations")
        }
    };
    QTensor::new(
        QStorage::from_data(blocks.map_err(Error::wrap)?.as_bytes().into(), &Device::Cpu, dtype)?,
        x.shape(),
    )
}

/// Refuses `half` if it has infinities that `x` lacks.
fn kept_finite(context: &ScopedContext<'_>, x: &TensorView<'_>, half: Tensor) -> narrowcast::Result<Tensor> {
    if context.stats(&half.view())?.first_non_finite.is_none()
        || context.difference(x, &half.view())?.non_finite_count == 0
    {
        return Ok(half);
    }
    Err(narrowcast::Error::ValueTooLarge {
        what: "a value".into(),
        format: half.dtype().name(),
        instead: "F32",
    })
}
