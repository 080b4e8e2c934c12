//! Checks and slices of a quantized view.

use alloc::format;
use core::ops::Range;

use super::blocking::{Blocking, block_len};
use super::dequantize::dequantize_job;
use crate::tensor::layout::resolve_range;
use crate::{DType, Error, QuantizedView, Result};

impl QuantizedView<'_> {
    /// Checks that the parts fit together, as [`dequantize`](crate::dequantize) does.
    ///
    /// # Errors
    ///
    /// If they do not.
    pub fn validate(&self) -> Result<()> {
        self.blocking().map(drop)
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
    /// If the parts do not fit together, or as for [`TensorView::slice_axis`](crate::TensorView::slice_axis). The range must start where a block
    /// does, or else lie within one block. In a GGUF format it must be whole blocks.
    pub fn slice_axis(&self, axis: i64, range: Range<usize>) -> Result<Self> {
        let (blocking, rank) = (self.blocking()?, self.codes.shape().len());
        let cut = resolve_range(blocking.value_shape(self.codes.shape()), axis, &range)?;
        let len = block_len(self.scheme, cut, rank);
        let blocks = len.map(|len| {
            range.start / len..if range.is_empty() { range.start / len } else { range.end.div_ceil(len) }
        });
        let refuse = |expected| {
            let value = format!("{range:?} among blocks of {}", len.unwrap_or(1));
            Err(Error::InvalidSetting { name: "the range", value, expected })
        };
        let is_whole = |index: usize| range.is_empty() || len.is_some_and(|len| index.is_multiple_of(len));
        let (codes, scales) = match (self.scheme.gguf_format(), blocks) {
            (Some(_), _) if !is_whole(range.start) || !is_whole(range.end) => return refuse("whole blocks"),
            (Some(format), Some(blocks)) if cut + 1 == rank => {
                (blocks.start * format.block_bytes()..blocks.end * format.block_bytes(), None)
            }
            (Some(_), _) => (range, None),
            (_, Some(blocks)) if blocks.len() > 1 && !is_whole(range.start) => {
                return refuse("one that starts where a block does, or lies within one block");
            }
            (_, blocks) => (range, blocks),
        };
        let scales =
            scales.map_or_else(|| self.scales.try_clone(), |blocks| self.scales.slice_axis(axis, blocks))?;
        Ok(Self { codes: self.codes.slice_axis(axis, codes)?, scales, ..*self })
    }

    pub(super) fn blocking(&self) -> Result<Blocking> {
        Ok(dequantize_job(self, DType::F32)?.1)
    }
}
