//! From quantized tensors of any scheme to candle's.

use candle_core::{DType, Error, Result, Tensor};
use narrowcast::QuantizedView;

use crate::storage::dtype_of;
use crate::{context, into_candle, with_view};

/// The values of what [`TensorExt::quantize`](crate::TensorExt::quantize) gave, as `F32`, `F16` or `BF16`.
///
/// # Errors
///
/// As for [`narrowcast::dequantize`].
pub fn dequantize(quantized: &QuantizedView<'_>, to: DType) -> Result<Tensor> {
    into_candle(context()?.dequantize(quantized, dtype_of(to)?).map_err(Error::wrap)?)
}

/// Like `embedding`, in a table that stays quantized: the values of the rows that `ids` name.
///
/// # Errors
///
/// As for [`narrowcast::gather`].
pub fn gather(table: &QuantizedView<'_>, ids: &Tensor, to: DType) -> Result<Tensor> {
    let (context, to) = (context()?, dtype_of(to)?);
    into_candle(with_view(ids, |ids| context.gather(table, ids, to))?)
}
