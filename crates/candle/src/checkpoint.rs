//! Quantized checkpoints, as a source of weights.

use std::path::Path;

use candle_core::{DType, Device, Error, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use narrowcast_checkpoint::{Metadata, OpenOptions, Stored};

use crate::storage::dtype_of;
use crate::{context, into_candle};

/// A safetensors model or a GGUF file, seen as plain tensors. Its weights may be in any layout that `narrowcast dequantize` reads,
/// and come out with the bits that it gives them. Llama 4's experts are not stacked, but stay a tensor each.
#[derive(Debug)]
pub struct Checkpoint(narrowcast_checkpoint::Checkpoint);

impl Checkpoint {
    /// Reads the headers and the config of a model's folder, or of one file.
    ///
    /// # Errors
    ///
    /// If a file is missing or damaged, or a weight lacks its scale or is in a layout such as GPTQ's.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let opened =
            OpenOptions::new().only_weights(true).context(context()?).open(path).map_err(Error::msg)?;
        opened.check().map_err(Error::msg)?;
        Ok(Self(opened))
    }

    /// The names of its plain tensors, in alphabetical order. Scales and other parts of a weight are not among them.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.names()
    }

    /// What its headers hold beside the tensors. That of a GGUF file describes the model and its tokenizer.
    pub fn metadata(&self) -> Metadata {
        self.0.metadata()
    }

    /// Whether it is among the [`names`](Self::names).
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// The values of a tensor.
    ///
    /// # Errors
    ///
    /// If there is no such tensor, or its file has changed.
    pub fn tensor(&self, name: &str, dtype: DType) -> Result<Tensor> {
        self.get_unchecked(name, dtype, &Device::Cpu)
    }

    /// A matrix for a [`Linear`](crate::Linear) or an [`Embedding`](crate::Embedding). It stays as small as it is stored.
    ///
    /// # Errors
    ///
    /// As for [`tensor`](Self::tensor), or if it is not a matrix of weights.
    #[cfg(feature = "product")]
    pub fn prepare(&self, name: &str) -> Result<narrowcast::Prepared> {
        let prepared = match self.0.get(name).map_err(Error::msg)? {
            Stored::Plain(w) => context()?.prepare_plain(&w.view()),
            Stored::Quantized(q) => context()?.prepare(&q.view()),
        };
        prepared.map_err(|error| Error::msg(format!("cannot prepare `{name}`: {error}")))
    }

    /// What a model of candle's takes its weights from. They are made on the CPU, and then moved to `device`.
    pub fn into_var_builder(self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(self), dtype, device.clone())
    }
}

impl SimpleBackend for Checkpoint {
    fn get(&self, expected: Shape, name: &str, _: Init, dtype: DType, device: &Device) -> Result<Tensor> {
        let tensor = self.get_unchecked(name, dtype, device)?;
        if *tensor.shape() != expected {
            let (msg, got) = (format!("`{name}` has another shape"), tensor.shape().clone());
            return Err(Error::UnexpectedShape { msg, expected, got }.bt());
        }
        Ok(tensor)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        if !self.0.contains(name) {
            return Err(Error::CannotFindTensor { path: name.into() }.bt());
        }
        into_candle(self.0.get_as(name, dtype_of(dtype)?).map_err(Error::msg)?)?.to_device(device)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.contains(name)
    }
}
