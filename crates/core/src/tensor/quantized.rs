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

    /// A view of the indices `range` along `axis`, with the scales that belong to them. Nothing is copied.
    ///
    /// ```
    /// use narrowcast::{DType, QuantizeOptions, Scheme, TensorView};
    ///
    /// let keys: Vec<f32> = (0..2 * 8 * 64).map(|index| (index / 64) as f32).collect();
    /// let cache = narrowcast::quantize(&TensorView::new(&keys, &[2, 8, 64])?, Scheme::MXFP4, QuantizeOptions::new())?;
    /// let tokens = cache.view().slice_axis(1, 3..5)?;
    /// assert_eq!(tokens.scales.shape(), [2, 2, 2]);
    /// assert_eq!(narrowcast::dequantize(&tokens, DType::F32)?.as_slice::<f32>()?[63..65], [3.0, 4.0]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the parts do not fit together, or as for [`TensorView::slice_axis`]. The range must start where a block
    /// does, or else lie within one block.
    #[cfg(feature = "quantize")]
    pub fn slice_axis(&self, axis: i64, range: core::ops::Range<usize>) -> crate::Result<Self> {
        let blocks = crate::ops::quantize::blocks_of_range(self, axis, &range)?;
        let codes = self.codes.slice_axis(axis, range)?;
        let scales =
            blocks.map_or_else(|| self.scales.try_clone(), |blocks| self.scales.slice_axis(axis, blocks))?;
        Ok(Self { codes, scales, ..*self })
    }
}
