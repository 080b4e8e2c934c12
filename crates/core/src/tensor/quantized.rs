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
///
/// ```
/// use narrowcast::{DType, QuantizedView, Scheme, TensorView};
///
/// // Two rows of four MXFP4 codes, two to a byte, and the scale of each row as a power of two.
/// let codes = TensorView::from_bytes(DType::F4E2M1, &[0x21, 0x43, 0xA9, 0xCB], &[2, 4])?;
/// let scales = TensorView::from_bytes(DType::F8E8M0, &[127, 129], &[2, 1])?;
/// let weight = QuantizedView::new(Scheme::MXFP4, codes, scales);
/// let values = narrowcast::dequantize(&weight, DType::F32)?;
/// assert_eq!(values.as_slice::<f32>()?, [0.5, 1.0, 1.5, 2.0, -2.0, -4.0, -6.0, -8.0]);
/// # Ok::<(), narrowcast::Error>(())
/// ```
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

    /// Checks that the parts fit together, as [`dequantize`](crate::dequantize) does.
    ///
    /// # Errors
    ///
    /// If they do not. Where the codes or the scales have the wrong type, the error says which.
    #[cfg(feature = "quantize")]
    pub fn validate(&self) -> crate::Result<()> {
        crate::ops::quantize::check_parts(self)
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
