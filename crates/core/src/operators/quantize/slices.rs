//! Block quantization of typed slices.

use narrowcast_types::Storage;

use super::Request;
use super::blocking::Blocking;
use super::dequantize::dequantize_job;
use crate::tensor::layout::{check_dtype, check_len};
use crate::{
    DType, Element, QuantizeOptions, QuantizedView, Result, Scheme, ScopedContext, Slot, TensorView,
};

/// How a slice of `S` holds `count` elements of `dtype`: as themselves, or as their bytes.
fn storage_of<S: Slot>(argument: &'static str, slots: &[S], dtype: DType, count: usize) -> Result<Storage> {
    let (storage, unit) = match S::Element::DTYPE {
        DType::U8 => (Storage::onnx(dtype), 1),
        actual => {
            check_dtype(argument, dtype, actual)?;
            (Storage::unpacked(dtype), size_of::<S>())
        }
    };
    check_len(argument, storage.bytes(count) / unit, slots.len())?;
    Ok(storage)
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Like [`quantize`](Self::quantize), on a slice, which counts as one row. It returns `codes` and `scales`
    /// initialised, and the tensor's scale if the rule has one.
    ///
    /// Each output is a slice of its own element type, or a slice of `u8` that takes its bytes. Codes of under a byte
    /// are packed in `u8`. For many short calls, [`plan_quantize`](Self::plan_quantize) is faster.
    ///
    /// ```
    /// use narrowcast::{F4E2M1, F8E8M0, QuantizeOptions, Scheme};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let (mut codes, mut scales, mut back) = ([F4E2M1::MAX; 3], [F8E8M0::MAX; 1], [0f32; 3]);
    /// context.quantize_slice(&[1.1f32, -3.0, 12.0], Scheme::MXFP4, QuantizeOptions::new(), &mut codes, &mut scales)?;
    /// assert_eq!(format!("{codes:?} {scales:?}"), "[0.5, -1.5, 6.0] [2.0]");
    /// assert_eq!(context.dequantize_slice(&codes, &scales, Scheme::MXFP4, None, &mut back)?, [1.0, -3.0, 12.0]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `quantize`, or if an output has the wrong type or length.
    #[expect(clippy::type_complexity, reason = "it is the three results")]
    pub fn quantize_slice<'c, 's, T: Element, C: Slot, S: Slot>(
        &self,
        x: &[T],
        scheme: Scheme,
        options: QuantizeOptions,
        codes: &'c mut [C],
        scales: &'s mut [S],
    ) -> Result<(&'c mut [C::Element], &'s mut [S::Element], Option<f32>)> {
        let x = &TensorView::from(x);
        let blocking = Blocking::new("Quantize", T::DTYPE, x.shape(), scheme)?;
        let of_codes = storage_of("codes", codes, scheme.element, blocking.code_shape(x.shape())[0])?;
        let of_scales =
            storage_of("scales", scales, scheme.scale_dtype, blocking.scale_shape.iter().product())?;
        let ((scales, codes), tensor_scale) =
            self.with_quantize_job(x, Request::nearest(scheme, options), &blocking, |job| {
                self.run_into_pair(job, ((scales, of_scales), (codes, of_codes)))
            })?;
        Ok((codes, scales, tensor_scale))
    }

    /// The inverse of [`quantize_slice`](Self::quantize_slice). It returns `out` initialised.
    ///
    /// # Errors
    ///
    /// As for [`dequantize`](Self::dequantize), or if `codes` or `scales` has the wrong type, or a length that does not
    /// suit that of `out`.
    pub fn dequantize_slice<'a, C: Element, S: Element, T: Slot>(
        &self,
        codes: &[C],
        scales: &[S],
        scheme: Scheme,
        tensor_scale: Option<f32>,
        out: &'a mut [T],
    ) -> Result<&'a mut [T::Element]> {
        let (to, shape) = (T::Element::DTYPE, [out.len()]);
        let blocking = Blocking::new("Dequantize", to, &shape, scheme)?;
        let (len, count) = (blocking.code_shape(&shape)[0], blocking.scale_shape.iter().product());
        let of_codes = storage_of("codes", codes, scheme.element, len)?;
        let of_scales = storage_of("scales", scales, scheme.scale_dtype, count)?;
        let codes = TensorView::flat(bytemuck::cast_slice(codes), of_codes, len);
        let scales = TensorView::flat(bytemuck::cast_slice(scales), of_scales, count);
        let parts = QuantizedView::new(scheme, codes, scales).with_tensor_scale(tensor_scale);
        self.run_into_slots(&dequantize_job(&parts, to)?.0, out, Storage::onnx(to))
    }
}
