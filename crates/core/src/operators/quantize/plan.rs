//! Block quantization that is checked and prepared once, for calls so short that doing so each time would show.

use alloc::string::ToString;

use narrowcast_types::{Grouping, Storage};

use super::Request;
use super::blocking::Blocking;
use super::dequantize::dequantize_job;
use super::options::{check_tensor_scale, refuse_search, scales_can_overflow};
use crate::engine::scale::{PlannedDequantize, PlannedQuantize, RowKernels};
use crate::tensor::layout::{check_dtype, check_len};
use crate::{
    BlockShape, Context, DType, Element, Error, QuantizeOptions, QuantizedView, Result, Scheme,
    ScopedContext, Slot, TensorView,
};

/// From this many elements on, the checks of an ordinary call are lost in its kernels, and it has faster ones.
const LONG_CALL: usize = 32768;

/// A scheme, prepared for rows of one length and one type of value. [`Context::plan_quantize`] makes one.
///
/// A call takes any number of contiguous rows, and gives the bytes that [`quantize`](crate::quantize) or
/// [`dequantize`](crate::dequantize) gives for them as a matrix. It runs on the calling thread, and allocates
/// nothing unless the context was checked, or a GGUF block comes near the limits of its scale. Any number of threads can share a plan.
///
/// Where blocks are rows or groups, the results of several calls can be laid end to end and read by one.
///
/// Each buffer is a slice of its own element type, or a slice of `u8` that holds its bytes at any alignment. Codes
/// of under a byte are always packed, in `u8`. A GGUF format has no bytes of scales. An output may be
/// uninitialised.
///
/// ```
/// use narrowcast::{DType, QuantizeOptions, Scheme};
///
/// let plan = narrowcast::plan_quantize(Scheme::MXFP4, DType::F32, 128, QuantizeOptions::new())?;
/// assert_eq!(plan.byte_lens(1)?, (64, 4));
///
/// let (key, mut codes, mut scales, mut back) = ([1.4f32; 128], [0u8; 64], [0u8; 4], [0f32; 128]);
/// plan.quantize(&key, &mut codes, &mut scales)?;
/// assert_eq!(plan.dequantize(&codes, &scales, &mut back)?, [1.5; 128]);
/// # Ok::<(), narrowcast::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct QuantizePlan {
    context: Context,
    scheme: Scheme,
    tensor_scale: Option<f32>,
    values: DType,
    row_len: usize,
    /// The bytes of one row's values, codes and scales.
    row_bytes: [usize; 3],
    /// The kernels of short calls, and the most elements that such a call has.
    short: Option<(RowKernels, usize)>,
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Prepares `scheme` for rows of `row_len` values of f32, f16 or bf16, on this context's backend.
    ///
    /// # Errors
    ///
    /// If the scheme, the type or the options are invalid, or the codes of a row are not a whole, positive number of
    /// bytes. The two-level rule needs `tensor_scale` or `tensor_amax` among the options, since a plan never sees the
    /// whole tensor.
    pub fn plan_quantize(
        &self,
        scheme: Scheme,
        values: DType,
        row_len: usize,
        options: QuantizeOptions,
    ) -> Result<QuantizePlan> {
        refuse_search(scheme, "another for a plan; two-level or ratio can dequantize what a search gave")?;
        if !matches!(scheme.axis, -1 | 1) {
            let expected = "-1 or 1, since the blocks of a plan run along its rows";
            return Err(Error::InvalidSetting { name: "axis", value: scheme.axis.to_string(), expected });
        }
        let shape = [1, row_len];
        let blocking = Blocking::new("Quantize", values, &shape, scheme)?;
        let tensor_scale = self.given_tensor_scale(scheme, options)?;
        check_tensor_scale(scheme, tensor_scale)?;
        // Otherwise the codes of rows that were quantized apart could not be laid end to end.
        if row_len == 0 || !Storage::onnx(scheme.element).is_whole(row_len) {
            let expected = "a positive length whose codes are whole bytes";
            return Err(Error::InvalidSetting { name: "row_len", value: row_len.to_string(), expected });
        }
        let bytes = |dtype: DType, len| {
            dtype.byte_len(len).ok_or_else(|| Error::SizeOverflow { shape: [len].into() })
        };
        let row_bytes = [
            bytes(values, row_len)?,
            bytes(scheme.element, blocking.code_shape(&shape)[1])?,
            bytes(scheme.scale_dtype, blocking.scale_shape.iter().product())?,
        ];
        let short = blocking.grid().filter(|_| !self.is_checked()).and_then(|grid| {
            let grouping = grid.grouping(scheme, tensor_scale, Storage::onnx(scheme.element))?;
            let ragged_row = (grid.period() != grouping.group).then_some(row_len);
            let (grouping, most) = match scheme.block {
                BlockShape::Tensor => (Grouping { group: LONG_CALL, ..grouping }, LONG_CALL),
                BlockShape::Tile(2.., _) => (grouping, row_len.min(LONG_CALL)),
                _ => (grouping, LONG_CALL),
            };
            Some((RowKernels::new(self.engine().backend, values, grouping, ragged_row), most))
        });
        Ok(QuantizePlan { context: self.serial(), scheme, tensor_scale, values, row_len, row_bytes, short })
    }
}

impl QuantizePlan {
    /// The scheme.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// Under the two-level rule, the factor of all the scales.
    pub fn tensor_scale(&self) -> Option<f32> {
        self.tensor_scale
    }

    /// The bytes that the codes of so many rows take, and those that their scales take.
    ///
    /// # Errors
    ///
    /// If the rows are too many for memory to hold.
    pub fn byte_lens(&self, rows: usize) -> Result<(usize, usize)> {
        let (codes, scales) = crate::infer::quantize(self.values, &[rows, self.row_len], self.scheme)?;
        Ok((codes.byte_len(), scales.byte_len()))
    }

    /// Quantizes the rows in `values`, and returns `codes` and `scales` initialised.
    ///
    /// # Errors
    ///
    /// If a buffer has the wrong type, `values` is not whole rows, or an output does not have exactly the bytes
    /// that [`byte_lens`](Self::byte_lens) gives. If a value is one that [`quantize`](crate::quantize) refuses.
    /// Nothing is then written.
    #[inline]
    #[expect(clippy::type_complexity, reason = "it is the two outputs")]
    pub fn quantize<'c, 's, T: Element, C: Slot, S: Slot>(
        &self,
        values: &[T],
        codes: &'c mut [C],
        scales: &'s mut [S],
    ) -> Result<(&'c mut [C::Element], &'s mut [S::Element])> {
        let types = [T::DTYPE, C::Element::DTYPE, S::Element::DTYPE];
        let count = self.check(types, [size_of_val(values), size_of_val(codes), size_of_val(scales)])?;
        let (values, Scheme { element, scale_dtype, .. }) = (bytemuck::cast_slice(values), self.scheme);
        let outs = ((scales, Storage::onnx(scale_dtype)), (codes, Storage::onnx(element)));
        let (scales, codes) = match self.kernels_for(count) {
            Some(kernels) => {
                if scales_can_overflow(self.scheme, self.values) {
                    self.check_range(values, count)?;
                }
                self.context.run_into_pair(&PlannedQuantize { kernels, values, count }, outs)?
            }
            None => {
                let (shape, blocking) = self.matrix(count)?;
                let request =
                    Request::nearest(self.scheme, QuantizeOptions::new().tensor_scale(self.tensor_scale));
                let x = &TensorView::from_bytes(self.values, values, &shape)?;
                self.context
                    .with_quantize_job(x, request, &blocking, |job| self.context.run_into_pair(job, outs))?
                    .0
            }
        };
        Ok((codes, scales))
    }

    /// Dequantizes as many rows as `values` has room for, and returns that initialised.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize).
    #[inline]
    pub fn dequantize<'v, C: Element, S: Element, T: Slot>(
        &self,
        codes: &[C],
        scales: &[S],
        values: &'v mut [T],
    ) -> Result<&'v mut [T::Element]> {
        let types = [T::Element::DTYPE, C::DTYPE, S::DTYPE];
        let count = self.check(types, [size_of_val(values), size_of_val(codes), size_of_val(scales)])?;
        let (codes, scales, to) =
            (bytemuck::cast_slice(codes), bytemuck::cast_slice(scales), Storage::onnx(self.values));
        if let Some(kernels) = self.kernels_for(count) {
            return self.context.run_in_line_into_slots(
                &PlannedDequantize { kernels, codes, scales, count },
                values,
                to,
            );
        }
        let (shape, blocking) = self.matrix(count)?;
        let codes = TensorView::from_bytes(self.scheme.element, codes, blocking.code_shape(&shape))?;
        let scales = TensorView::from_bytes(self.scheme.scale_dtype, scales, &blocking.scale_shape)?;
        let parts = QuantizedView::new(self.scheme, codes, scales).with_tensor_scale(self.tensor_scale);
        self.context.run_into_slots(&dequantize_job(&parts, self.values)?.0, values, to)
    }

    /// Checks the types and the bytes of the values, the codes and the scales, and returns the number of elements.
    #[inline(always)]
    fn check(&self, [values, codes, scales]: [DType; 3], bytes: [usize; 3]) -> Result<usize> {
        let Scheme { element, scale_dtype, block, .. } = self.scheme;
        let typed_codes = if element.is_sub_byte() { DType::U8 } else { element };
        for (name, expected, actual) in
            [("values", self.values, values), ("codes", typed_codes, codes), ("scales", scale_dtype, scales)]
        {
            if actual != DType::U8 {
                check_dtype(name, expected, actual)?;
            }
        }
        if bytes[0] == self.row_bytes[0] && bytes[1] == self.row_bytes[1] && bytes[2] == self.row_bytes[2] {
            return Ok(self.row_len);
        }
        let rows = bytes[0] / self.row_bytes[0];
        let bands = match block {
            BlockShape::Tensor => 1,
            BlockShape::Tile(height, _) => rows.div_ceil(height),
            _ => rows,
        };
        check_len("bytes of values in whole rows", rows * self.row_bytes[0], bytes[0])?;
        check_len("bytes of codes", rows * self.row_bytes[1], bytes[1])?;
        check_len("bytes of scales", bands.saturating_mul(self.row_bytes[2]), bytes[2])?;
        Ok(rows * self.row_len)
    }

    #[inline(always)]
    fn kernels_for(&self, count: usize) -> Option<&RowKernels> {
        self.short.as_ref().filter(|(_, most)| (1..=*most).contains(&count)).map(|(kernels, _)| kernels)
    }

    #[inline(never)]
    fn check_range(&self, values: &[u8], count: usize) -> Result<()> {
        let x = TensorView::flat(values, Storage::onnx(self.values), count);
        self.context.tensor_scale(&x, self.scheme, None).map(drop)
    }

    /// The shape of `count` elements as a matrix, and its blocks.
    #[inline(never)]
    fn matrix(&self, count: usize) -> Result<([usize; 2], Blocking)> {
        let shape = [count / self.row_len, self.row_len];
        Ok((shape, Blocking::new("Quantize", self.values, &shape, self.scheme)?))
    }
}
