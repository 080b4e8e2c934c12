//! The operators, as methods of a tensor.

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::shape::{Dim, Dims};
use candle_core::{DType, Result, Tensor};
use narrowcast::{
    ArgOptions, CastOptions, Context, IsInfOptions, QuantizeOptions, Quantized, ReduceOptions, Scheme,
    TensorView, TopKOptions,
};

use crate::storage::dtype_of;
use crate::{context, into_candle, with_view};

mod sealed {
    pub trait Tensor {
        fn tensor(&self) -> &candle_core::Tensor;
    }

    impl Tensor for candle_core::Tensor {
        fn tensor(&self) -> &Self {
            self
        }
    }
}

/// candle's own type for indices.
const INDEX: Option<narrowcast::DType> = Some(narrowcast::DType::U32);

type Outcome = narrowcast::Result<narrowcast::Tensor>;

fn apply(tensor: &Tensor, operator: impl FnOnce(&Context, &TensorView<'_>) -> Outcome) -> Result<Tensor> {
    let context = context()?;
    into_candle(with_view(tensor, |x| operator(&context, x))?)
}

fn reduce(
    tensor: &Tensor,
    (dims, name): (impl Dims, &'static str),
    operator: fn(&Context, &TensorView<'_>, &[i64], ReduceOptions) -> Outcome,
) -> Result<Tensor> {
    let axes: Vec<i64> = dims.to_indexes(tensor.shape(), name)?.into_iter().map(|dim| dim as i64).collect();
    apply(tensor, |context, x| {
        operator(context, x, &axes, ReduceOptions::new().keepdims(false).noop_with_empty_axes(true))
    })
}

fn arg_options(tensor: &Tensor, dim: impl Dim, name: &'static str) -> Result<ArgOptions> {
    Ok(ArgOptions::new().axis(dim.to_index(tensor.shape(), name)? as i64).keepdims(false).index_dtype(INDEX))
}

/// narrowcast's operators on a tensor that is on the CPU. Each gives a new, contiguous tensor with no gradient.
///
/// A method's rules and its errors are those of the function of the same name in [`narrowcast`]. As in candle, reductions
/// and searches drop their dimensions, indices are `U32`, and truth values are `U8`.
#[expect(clippy::missing_errors_doc, reason = "they are stated once, above")]
pub trait TensorExt: sealed::Tensor {
    /// Like `to_dtype`, between any two of candle's types. The value is rounded once.
    fn cast(&self, to: DType) -> Result<Tensor> {
        self.cast_with(to, CastOptions::new())
    }

    /// Like [`cast`](Self::cast), with options.
    fn cast_with(&self, to: DType, options: CastOptions) -> Result<Tensor> {
        let to = dtype_of(to)?;
        apply(self.tensor(), |context, x| context.cast(x, to, options))
    }

    /// Like `max`, over any number of dimensions. It is NaN wherever an element is.
    #[cfg(feature = "reduce")]
    fn reduce_max(&self, dims: impl Dims) -> Result<Tensor> {
        reduce(self.tensor(), (dims, "reduce_max"), Context::reduce_max)
    }

    /// Like `min`, over any number of dimensions.
    #[cfg(feature = "reduce")]
    fn reduce_min(&self, dims: impl Dims) -> Result<Tensor> {
        reduce(self.tensor(), (dims, "reduce_min"), Context::reduce_min)
    }

    /// The largest magnitude over some dimensions.
    #[cfg(feature = "reduce")]
    fn reduce_max_abs(&self, dims: impl Dims) -> Result<Tensor> {
        reduce(self.tensor(), (dims, "reduce_max_abs"), Context::reduce_max_abs)
    }

    /// Like `argmax`: the index of the first maximum.
    #[cfg(feature = "select")]
    fn arg_max(&self, dim: impl Dim) -> Result<Tensor> {
        let options = arg_options(self.tensor(), dim, "arg_max")?;
        apply(self.tensor(), |context, x| context.arg_max(x, options))
    }

    /// Like `argmin`: the index of the first minimum.
    #[cfg(feature = "select")]
    fn arg_min(&self, dim: impl Dim) -> Result<Tensor> {
        let options = arg_options(self.tensor(), dim, "arg_min")?;
        apply(self.tensor(), |context, x| context.arg_min(x, options))
    }

    /// The `k` largest elements along `dim`, from the largest down, and their indices.
    #[cfg(feature = "select")]
    fn top_k(&self, k: usize, dim: impl Dim) -> Result<(Tensor, Tensor)> {
        let (context, axis) = (context()?, dim.to_index(self.tensor().shape(), "top_k")?);
        let options = TopKOptions::new().axis(axis as i64).index_dtype(INDEX);
        let (values, indices) = with_view(self.tensor(), |x| context.top_k(x, k, options))?;
        Ok((into_candle(values)?, into_candle(indices)?))
    }

    /// Which elements are infinite.
    #[cfg(feature = "predicates")]
    fn is_inf(&self) -> Result<Tensor> {
        apply(self.tensor(), |context, x| context.is_inf(x, IsInfOptions::new()))
    }

    /// Codes and scales in blocks. [`dequantize`](crate::dequantize) is the inverse, and [`into_candle`] takes either part.
    #[cfg(feature = "quantize")]
    fn quantize(&self, scheme: Scheme, options: QuantizeOptions) -> Result<Quantized> {
        let context = context()?;
        with_view(self.tensor(), |x| context.quantize(x, scheme, options))
    }

    /// Like `QTensor::quantize` and `QTensor::quantize_imatrix`, with the bytes that ggml gives.
    /// This is [`to_qtensor`](crate::to_qtensor) on a tensor.
    #[cfg(feature = "gguf")]
    fn to_qtensor(&self, dtype: GgmlDType, importance: Option<&[f32]>) -> Result<QTensor> {
        with_view(self.tensor(), |x| Ok(crate::to_qtensor(x, dtype, importance)))?
    }
}

impl TensorExt for Tensor {}
