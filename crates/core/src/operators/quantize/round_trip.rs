//! Quantizing and dequantizing in one call.

use narrowcast_types::Storage;

use super::Request;
use super::blocking::Blocking;
use crate::engine::quantized::{Dequantize, Quantize};
use crate::engine::scale::FakeQuantize;
use crate::fill::Job;
use crate::{DType, QuantizeOptions, Result, Scheme, ScopedContext, Tensor, TensorView, TensorViewMut};

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Gives the bits of [`quantize`](Self::quantize) followed by [`dequantize`](Self::dequantize) to the type of `x`.
    ///
    /// The codes stay in the cache, so memory is read once and written once. A scale for the whole tensor takes a
    /// pass of its own, unless `options` settle it. Only the blocks of a GGUF format are made whole first.
    ///
    /// ```
    /// use narrowcast::{QuantizeOptions, Scheme};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let y = context.fake_quantize(&[1.1f32, -3.0, 12.0][..].into(), Scheme::MXFP4, QuantizeOptions::new())?;
    /// assert_eq!(y.as_slice::<f32>()?, [1.0, -3.0, 12.0]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize).
    #[inline]
    pub fn fake_quantize(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
    ) -> Result<Tensor> {
        self.fake_quantize_weighted(x, scheme, options, None)
    }

    /// Like [`fake_quantize`](Self::fake_quantize), into a tensor with the type and the shape of `x`.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize), or if `out` has the wrong type or shape.
    #[inline]
    pub fn fake_quantize_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.fake_quantize_weighted_into(x, scheme, options, None, out)
    }

    /// Like [`fake_quantize`](Self::fake_quantize), with the `importance` of [`quantize_weighted`](Self::quantize_weighted).
    ///
    /// # Errors
    ///
    /// As for [`quantize_weighted`](Self::quantize_weighted).
    #[inline]
    pub fn fake_quantize_weighted(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        importance: Option<&TensorView<'_>>,
    ) -> Result<Tensor> {
        let request = Request { importance, ..Request::nearest(scheme, options) };
        self.with_round_trip(x, request, &mut |job| {
            self.run_into_tensor(job, Storage::onnx(x.dtype()), x.shape())
        })
    }

    /// Like [`fake_quantize_weighted`](Self::fake_quantize_weighted), into a tensor with the type and the shape of `x`.
    ///
    /// # Errors
    ///
    /// As for [`quantize_weighted`](Self::quantize_weighted), or if `out` has the wrong type or shape.
    #[inline]
    pub fn fake_quantize_weighted_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        importance: Option<&TensorView<'_>>,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        self.with_round_trip(x, Request { importance, ..Request::nearest(scheme, options) }, &mut |job| {
            out.expect("out", x.dtype(), x.shape())?;
            self.run_into(job, out)
        })
    }

    fn with_round_trip<R>(
        &self,
        x: &TensorView<'_>,
        request: Request<'_>,
        run: &mut dyn FnMut(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let blocking = Blocking::new("FakeQuantize", x.dtype(), x.shape(), request.scheme)?;
        let (result, _) = self.with_quantize_job(x, request, &blocking, |job| match *job {
            Quantize::Scaled(job) => run(&FakeQuantize(job)),
            #[cfg(feature = "gguf")]
            Quantize::WithoutScales(job) => {
                let bytes = Storage::onnx(DType::U8);
                let codes = self.run_into_tensor(job, bytes, blocking.code_shape(x.shape()))?;
                let (codes, scales) = (&codes.try_view()?, &TensorView::flat(&[], bytes, 0));
                run(&Dequantize { blocks: blocking.blocks, codes, scales, tensor_scale: None })
            }
        })?;
        Ok(result)
    }
}

pub(crate) mod infer {
    use super::*;
    use crate::TensorSpec;

    /// The result of quantizing and dequantizing in one call, which has the type and the shape of the input.
    ///
    /// # Errors
    ///
    /// As for [`fake_quantize`](crate::fake_quantize), except for what depends on the options.
    pub fn fake_quantize(dtype: DType, shape: &[usize], scheme: Scheme) -> Result<TensorSpec> {
        Blocking::new("FakeQuantize", dtype, shape, scheme)?;
        TensorSpec::new(dtype, shape)
    }
}
