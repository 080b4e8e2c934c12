//! candle's quantized tensors, made by the GGUF kernels.

use candle_core::quantized::{GgmlDType, QStorage, QTensor};
use candle_core::{Device, Error, Result};
use narrowcast::{CastOptions, DType, GgufFormat, ScopedContext, Tensor, TensorView};

use crate::context;

/// Quantizes any view of f32, f16 or bf16. Given the bytes of a mapped file, it spares the copy that a `Tensor` would be.
/// `importance` has an entry for each column.
///
/// # Errors
///
/// As for [`narrowcast::quantize_gguf`], or if a finite value would overflow `F16` or `BF16`.
pub fn to_qtensor(x: &TensorView<'_>, dtype: GgmlDType, importance: Option<&[f32]>) -> Result<QTensor> {
    let (context, importance) = (context()?, importance.map(TensorView::from));
    let cast = |to| context.cast(x, to, CastOptions::new());
    let blocks = match form_of(dtype) {
        Form::Plain(DType::F32) => cast(DType::F32),
        Form::Plain(to) => cast(to).and_then(|half| kept_finite(&context, x, half)),
        Form::Blocks(format) => context.quantize_gguf(x, format, importance.as_ref()),
    };
    QTensor::new(
        QStorage::from_data(blocks.map_err(Error::wrap)?.as_bytes().into(), &Device::Cpu, dtype)?,
        x.shape(),
    )
}

/// A matrix for a [`Linear`](crate::Linear) or an [`Embedding`](crate::Embedding).
///
/// # Errors
///
/// If it does not have two axes.
#[cfg(feature = "product")]
pub fn prepare_qtensor(w: &QTensor) -> Result<narrowcast::Prepared> {
    let (context, bytes, (rows, columns)) = (context()?, w.data()?, w.shape().dims2()?);
    let prepared = match form_of(w.dtype()) {
        Form::Plain(dtype) => {
            TensorView::from_bytes(dtype, &bytes, &[rows, columns]).and_then(|w| context.prepare_plain(&w))
        }
        Form::Blocks(format) => {
            TensorView::new(&bytes, &[rows, columns / format.block_len() * format.block_bytes()])
                .and_then(|blocks| context.prepare(&narrowcast::QuantizedView::from_gguf(format, blocks)))
        }
    };
    prepared.map_err(Error::wrap)
}

/// What a `QTensor` holds.
enum Form {
    Plain(DType),
    Blocks(GgufFormat),
}

fn form_of(dtype: GgmlDType) -> Form {
    Form::Blocks(match dtype {
        GgmlDType::F32 => return Form::Plain(DType::F32),
        GgmlDType::F16 => return Form::Plain(DType::F16),
        GgmlDType::BF16 => return Form::Plain(DType::BF16),
        GgmlDType::Q4_0 => GgufFormat::Q4_0,
        GgmlDType::Q4_1 => GgufFormat::Q4_1,
        GgmlDType::Q5_0 => GgufFormat::Q5_0,
        GgmlDType::Q5_1 => GgufFormat::Q5_1,
        GgmlDType::Q8_0 => GgufFormat::Q8_0,
        GgmlDType::Q2K => GgufFormat::Q2_K,
        GgmlDType::Q3K => GgufFormat::Q3_K,
        GgmlDType::Q4K => GgufFormat::Q4_K,
        GgmlDType::Q5K => GgufFormat::Q5_K,
        GgmlDType::Q6K => GgufFormat::Q6_K,
        GgmlDType::Q8_1 => GgufFormat::Q8_1,
        GgmlDType::Q8K => GgufFormat::Q8_K,
    })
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
