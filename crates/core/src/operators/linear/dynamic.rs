//! DynamicQuantizeLinear.

use narrowcast_dispatch::Scanner;
use narrowcast_dispatch::verify::Call;

use crate::operators::{is_value, require};
use crate::{DType, QuantizeLinearOptions, Result, ScopedContext, Tensor, TensorView, TensorViewMut};

pub(crate) fn check_type(dtype: DType) -> Result<()> {
    require(is_value(dtype), "DynamicQuantizeLinear", dtype, "float32, float16 or bfloat16")
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Quantizes `x` to u8 under one scale and one zero point that cover its range, and returns all three.
    ///
    /// The range is widened to hold 0, and skips NaN and the infinities. Where it is empty, the scale is 1.
    ///
    /// ```
    /// use narrowcast::TensorView;
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let (codes, scale, zero_point) = context.dynamic_quantize_linear(&TensorView::new(&[-10f32, 3.0, 500.0], &[3])?)?;
    /// assert_eq!((codes.as_slice::<u8>()?, scale, zero_point), (&[0, 7, 255][..], 2.0, 5));
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `x` is not f32, f16 or bf16.
    pub fn dynamic_quantize_linear(&self, x: &TensorView<'_>) -> Result<(Tensor, f32, u8)> {
        check_type(x.dtype())?;
        self.under_dynamic_factors(x, |scale, zero| {
            self.quantize_linear(x, scale, Some(zero), QuantizeLinearOptions::new())
        })
    }

    /// Like [`dynamic_quantize_linear`](Self::dynamic_quantize_linear), into a tensor of u8 with the shape of `x`. It
    /// returns the scale and the zero point.
    ///
    /// # Errors
    ///
    /// As for [`dynamic_quantize_linear`](Self::dynamic_quantize_linear), or if an output has the wrong type or shape.
    pub fn dynamic_quantize_linear_into(
        &self,
        x: &TensorView<'_>,
        out: &mut TensorViewMut<'_>,
    ) -> Result<(f32, u8)> {
        check_type(x.dtype())?;
        out.expect("out", DType::U8, x.shape())?;
        let ((), scale, zero_point) = self.under_dynamic_factors(x, |scale, zero| {
            self.quantize_linear_into(x, scale, Some(zero), QuantizeLinearOptions::new(), out)
        })?;
        Ok((scale, zero_point))
    }

    fn under_dynamic_factors<R>(
        &self,
        x: &TensorView<'_>,
        quantize: impl FnOnce(&TensorView<'_>, &TensorView<'_>) -> Result<R>,
    ) -> Result<(R, f32, u8)> {
        let stats = self.stats_by(Scanner::of_values(x.dtype()), x)?;
        let [min, max] = [stats.min, stats.max].map(|end| end.unwrap_or(0.0));
        let call = Call { operator: "DynamicQuantizeLinear", input: x.dtype() };
        let bits = |(scale, zero): (f32, u8)| [scale.to_bits().into(), zero.into()];
        let (scale, zero_point) =
            self.summarise(call, bits, |engine| Ok(engine.backend.dynamic_factors(min as f32, max as f32)))?;
        Ok((quantize(&[scale][..].into(), &[zero_point][..].into())?, scale, zero_point))
    }
}

pub(crate) mod infer {
    use super::*;
    use crate::TensorSpec;

    /// The codes of DynamicQuantizeLinear.
    ///
    /// # Errors
    ///
    /// As for [`dynamic_quantize_linear`](crate::dynamic_quantize_linear), except for what depends on the elements.
    pub fn dynamic_quantize_linear(dtype: DType, shape: &[usize]) -> Result<TensorSpec> {
        check_type(dtype)?;
        TensorSpec::new(DType::U8, shape)
    }
}
