//! Quantizing and dequantizing in one call.

use narrowcast_types::Storage;

use super::quantize::{Blocking, given_tensor_scale};
use crate::engine::scale::{BlockQuantize, FakeQuantize, Scaling};
use crate::{QuantizeOptions, Result, Scheme, ScopedContext, Tensor, TensorView, TensorViewMut};

impl ScopedContext<'_> {
    /// Gives the bits of [`quantize`](Self::quantize) followed by [`dequantize`](Self::dequantize) to the type of `x`.
    ///
    /// The codes stay in the cache, so memory is read once and written once. A scale for the whole tensor takes a
    /// pass of its own, unless `options` settle it.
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
    pub fn fake_quantize(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
    ) -> Result<Tensor> {
        self.run_into_tensor(
            &self.fake_quantize_job(x, scheme, options)?,
            Storage::onnx(x.dtype()),
            x.shape(),
        )
    }

    /// Like [`fake_quantize`](Self::fake_quantize), into a tensor with the type and the shape of `x`.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize), or if `out` has the wrong type or shape.
    pub fn fake_quantize_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        let job = self.fake_quantize_job(x, scheme, options)?;
        out.expect(x.dtype(), x.shape())?;
        self.run_into(&job, out)
    }

    fn fake_quantize_job<'a>(
        &self,
        x: &'a TensorView<'a>,
        scheme: Scheme,
        options: QuantizeOptions,
    ) -> Result<FakeQuantize<'a>> {
        let Blocking { grid, .. } = Blocking::new("FakeQuantize", x.dtype(), x.shape(), scheme)?;
        let tensor_scale = self.tensor_scale(x, scheme, given_tensor_scale(scheme, options)?)?;
        Ok(FakeQuantize(BlockQuantize { op: Scaling::NEAREST, x, scheme, grid, tensor_scale }))
    }
}
