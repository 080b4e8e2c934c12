//! Codes together with the scales that give them their values.

use alloc::vec::Vec;

use narrowcast_types::Storage;

use crate::{DType, GgufFormat, Scheme, Tensor, TensorView};

/// A quantized tensor of any scheme: what [`quantize`](crate::quantize) returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Quantized {
    /// How the parts fit together.
    pub scheme: Scheme,
    /// A code for each element; or in a GGUF format, the bytes of the blocks.
    pub codes: Tensor,
    /// A scale for each block; or in a GGUF format, none.
    pub scales: Tensor,
    /// Under the two-level rule, the factor of all the scales.
    pub tensor_scale: Option<f32>,
    /// In its place, what all the scales are divided by: the `weight_global_scale` of compressed-tensors.
    pub global_scale: Option<f32>,
}

impl Quantized {
    /// Codes and their scales, with no scale for the whole tensor. They are checked when they are used.
    pub fn new(scheme: Scheme, codes: Tensor, scales: Tensor) -> Self {
        Self { scheme, codes, scales, tensor_scale: None, global_scale: None }
    }

    /// [`QuantizedView::shape`]
    pub fn shape(&self) -> Vec<usize> {
        self.view().shape()
    }

    /// [`QuantizedView::len`]
    pub fn len(&self) -> usize {
        self.view().len()
    }

    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// [`QuantizedView::nbytes`]
    pub fn nbytes(&self) -> usize {
        self.view().nbytes()
    }

    /// It as the input of [`dequantize`](crate::dequantize).
    pub fn view(&self) -> QuantizedView<'_> {
        QuantizedView::new(self.scheme, self.codes.view(), self.scales.view())
            .with_tensor_scale(self.tensor_scale)
            .with_global_scale(self.global_scale)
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
    /// A code for each element; or in a GGUF format, the bytes of the blocks.
    pub codes: TensorView<'a>,
    /// A scale for each block; or in a GGUF format, none.
    pub scales: TensorView<'a>,
    /// Under the two-level rule, the factor of all the scales.
    pub tensor_scale: Option<f32>,
    /// In its place, what all the scales are divided by: the `weight_global_scale` of compressed-tensors.
    pub global_scale: Option<f32>,
}

impl<'a> QuantizedView<'a> {
    /// Codes and their scales, with no scale for the whole tensor.
    pub fn new(scheme: Scheme, codes: TensorView<'a>, scales: TensorView<'a>) -> Self {
        Self { scheme, codes, scales, tensor_scale: None, global_scale: None }
    }

    /// The blocks of a GGUF format, as a file holds them: u8, with the bytes of a row as the last axis.
    ///
    /// ```
    /// use narrowcast::{DType, GgufFormat, QuantizedView, TensorView};
    ///
    /// // A scale of 2 as an f16, and 32 codes.
    /// let bytes = [&[0x00u8, 0x40][..], &[3; 32]].concat();
    /// let weight = QuantizedView::from_gguf(GgufFormat::Q8_0, TensorView::new(&bytes, &[1, 34])?);
    /// assert_eq!((weight.shape(), weight.nbytes()), (vec![1, 32], 34));
    /// assert_eq!(narrowcast::dequantize(&weight, DType::F32)?.as_slice::<f32>()?, [6.0; 32]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    pub fn from_gguf(format: GgufFormat, blocks: TensorView<'a>) -> Self {
        Self::new(Scheme::gguf(format), blocks, TensorView::flat(&[], Storage::onnx(DType::U8), 0))
    }

    /// With the scale that the two-level rule needs.
    #[must_use]
    pub fn with_tensor_scale(self, tensor_scale: Option<f32>) -> Self {
        Self { tensor_scale, ..self }
    }

    /// With what the two-level rule divides by, if it has no scale to multiply by.
    #[must_use]
    pub fn with_global_scale(self, global_scale: Option<f32>) -> Self {
        Self { global_scale, ..self }
    }

    /// The shape of its values.
    pub fn shape(&self) -> Vec<usize> {
        let mut shape = self.codes.shape().to_vec();
        if let Some(row) = shape.last_mut() {
            *row = self.values_in(*row);
        }
        shape
    }

    /// The number of its values.
    pub fn len(&self) -> usize {
        self.values_in(self.codes.len())
    }

    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of its codes and its scales, as they are stored.
    pub fn nbytes(&self) -> usize {
        [&self.codes, &self.scales].into_iter().map(|part| part.storage.bytes(part.len())).sum()
    }

    fn values_in(&self, codes: usize) -> usize {
        let format = self.scheme.gguf_format();
        format.map_or(codes, |format| (codes / format.block_bytes()).saturating_mul(format.block_len()))
    }
}
