//! Codes together with the scales that give them their values.

use crate::{Scheme, Tensor, TensorView};

/// What [`quantize`](crate::quantize) returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Quantized {
    /// How the parts fit together.
    pub scheme: Scheme,
    /// A code for each element.
    pub codes: Tensor,
    /// A scale for each block.
    pub scales: Tensor,
    /// Under the two-level rule, the factor of all the scales.
    pub tensor_scale: Option<f32>,
}

impl Quantized {
    /// It as the input of [`dequantize`](crate::dequantize).
    pub fn view(&self) -> QuantizedView<'_> {
        QuantizedView::new(self.scheme, self.codes.view(), self.scales.view())
            .with_tensor_scale(self.tensor_scale)
    }
}

/// The borrowed parts of a [`Quantized`], as from a checkpoint. They are checked when they are used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizedView<'a> {
    /// How the parts fit together.
    pub scheme: Scheme,
    /// A code for each element.
    pub codes: TensorView<'a>,
    /// A scale for each block.
    pub scales: TensorView<'a>,
    /// Under the two-level rule, the factor of all the scales.
    pub tensor_scale: Option<f32>,
}

impl<'a> QuantizedView<'a> {
    /// Codes and their scales, with no scale for the whole tensor.
    pub fn new(scheme: Scheme, codes: TensorView<'a>, scales: TensorView<'a>) -> Self {
        Self { scheme, codes, scales, tensor_scale: None }
    }

    /// With the scale that the two-level rule needs.
    #[must_use]
    pub fn with_tensor_scale(self, tensor_scale: Option<f32>) -> Self {
        Self { tensor_scale, ..self }
    }
}
