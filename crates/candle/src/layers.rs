//! Layers whose weights stay packed.

use std::sync::Arc;

use candle_core::{DType, Error, Module, Result, Tensor};
use narrowcast::{Activations, LinearOptions, Prepared, TensorView, infer};

use crate::storage::dtype_of;
use crate::{context, into_candle, with_view};

/// Like candle's `Linear`, on the CPU, with a weight that stays packed. It takes `F32`, `F16` or `BF16`, and gives the same.
///
/// Its activations are int8 if the weight takes those, as in llama.cpp.
#[derive(Clone, Debug)]
pub struct Linear {
    weight: Arc<Prepared>,
    bias: Option<Vec<f32>>,
    options: LinearOptions,
}

impl Linear {
    /// With a weight that an [`Embedding`] or other layers may share.
    ///
    /// # Errors
    ///
    /// If `bias` does not have an element for each row of the weight.
    pub fn new(weight: impl Into<Arc<Prepared>>, bias: Option<&Tensor>) -> Result<Self> {
        let weight: Arc<Prepared> = weight.into();
        let options = LinearOptions::new().activations(weight.fastest_activations());
        if let Some(bias) = bias {
            let x = (narrowcast::DType::F32, &weight.shape()[1..]);
            infer::linear(x, &weight, Some((dtype_of(bias.dtype())?, bias.dims())), options)
                .map_err(Error::wrap)?;
        }
        let bias = bias.map(|bias| bias.to_dtype(DType::F32)?.to_vec1()).transpose()?;
        Ok(Self { weight, bias, options })
    }

    /// From the tensor `{prefix}.weight`, and `{prefix}.bias` if there is one.
    ///
    /// # Errors
    ///
    /// As for [`Checkpoint::prepare`](crate::Checkpoint::prepare) and [`new`](Self::new).
    #[cfg(feature = "checkpoint")]
    pub fn from_checkpoint(checkpoint: &crate::Checkpoint, prefix: &str) -> Result<Self> {
        let name = format!("{prefix}.bias");
        let bias = checkpoint.contains(&name).then(|| checkpoint.tensor(&name, DType::F32)).transpose()?;
        Self::new(checkpoint.prepare(&format!("{prefix}.weight"))?, bias.as_ref())
    }

    /// From a matrix that candle has quantized, or read from a GGUF file.
    ///
    /// # Errors
    ///
    /// As for [`prepare_qtensor`](crate::prepare_qtensor) and [`new`](Self::new).
    #[cfg(feature = "gguf")]
    pub fn from_qtensor(weight: &candle_core::quantized::QTensor, bias: Option<&Tensor>) -> Result<Self> {
        Self::new(crate::prepare_qtensor(weight)?, bias)
    }

    /// With other activations.
    ///
    /// # Errors
    ///
    /// If the weight does not take them.
    pub fn with_activations(self, activations: Activations) -> Result<Self> {
        let (x, options) =
            ((narrowcast::DType::F32, &self.weight.shape()[1..]), self.options.activations(activations));
        infer::linear(x, &self.weight, None, options).map_err(Error::wrap)?;
        Ok(Self { options, ..self })
    }

    /// Its weight.
    pub fn weight(&self) -> &Arc<Prepared> {
        &self.weight
    }
}

impl Module for Linear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (context, bias) = (context()?, self.bias.as_deref().map(TensorView::from));
        into_candle(with_view(x, |x| context.linear(x, &self.weight, bias.as_ref(), self.options))?)
    }
}

/// Like candle's `Embedding`, on the CPU, with a table that stays packed.
#[derive(Clone, Debug)]
pub struct Embedding {
    weight: Arc<Prepared>,
    dtype: DType,
}

impl Embedding {
    /// It gives rows of `dtype`, which is `F32`, `F16` or `BF16`.
    pub fn new(weight: impl Into<Arc<Prepared>>, dtype: DType) -> Self {
        Self { weight: weight.into(), dtype }
    }

    /// From the tensor `{prefix}.weight`.
    ///
    /// # Errors
    ///
    /// As for [`Checkpoint::prepare`](crate::Checkpoint::prepare).
    #[cfg(feature = "checkpoint")]
    pub fn from_checkpoint(checkpoint: &crate::Checkpoint, prefix: &str, dtype: DType) -> Result<Self> {
        Ok(Self::new(checkpoint.prepare(&format!("{prefix}.weight"))?, dtype))
    }

    /// From a matrix that candle has quantized, or read from a GGUF file.
    ///
    /// # Errors
    ///
    /// As for [`prepare_qtensor`](crate::prepare_qtensor).
    #[cfg(feature = "gguf")]
    pub fn from_qtensor(weight: &candle_core::quantized::QTensor, dtype: DType) -> Result<Self> {
        Ok(Self::new(crate::prepare_qtensor(weight)?, dtype))
    }

    /// Its table. A [`Linear`] that is given a clone of this is tied to it, and takes no more memory.
    pub fn weight(&self) -> &Arc<Prepared> {
        &self.weight
    }
}

impl Module for Embedding {
    fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let (context, to) = (context()?, dtype_of(self.dtype)?);
        into_candle(with_view(ids, |ids| context.gather_prepared(&self.weight, ids, to))?)
    }
}
