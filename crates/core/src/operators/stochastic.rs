//! Stochastic rounding. It has functions of its own, so that a program which rounds to nearest links none of it.
//!
//! ```
//! use narrowcast::{CastOptions, DType, RandomBits};
//!
//! let codes = narrowcast::cast_stochastic(&[17f32; 64][..].into(), DType::F8E4M3Fn, CastOptions::new(), RandomBits::new(7))?;
//! // The codes of 16 and of 18.
//! assert!(codes.as_bytes().contains(&0x58) && codes.as_bytes().contains(&0x59));
//! # Ok::<(), narrowcast::Error>(())
//! ```

use narrowcast_dispatch::Elementwise;
use narrowcast_types::{Kind, Storage};

use super::require;
use crate::engine::Map;
use crate::engine::stochastic::RoundStochastically;
use crate::fill::Job;
use crate::{CastOptions, DType, RandomBits, Result, ScopedContext, Tensor, TensorView, TensorViewMut};
#[cfg(feature = "quantize")]
use crate::{QuantizeOptions, Quantized, Scheme, engine::scale::Scaling, operators::quantize::Request};

pub(crate) fn check_types(from: DType, to: DType) -> Result<()> {
    const NAME: &str = "stochastic rounding";
    require(from.is_numeric(), NAME, from, "inputs of the numeric types")?;
    let fits = matches!(Kind::of(to), Kind::Float(_)) && to.bits() <= 16;
    require(fits, NAME, to, "targets of float16, bfloat16, signed float8, FP6 or FP4")
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Like [`cast`](Self::cast), but a value between two neighbours of `to` goes to either. The nearer one is the more
    /// likely, so that the mean of the results is the value itself.
    ///
    /// A value that `to` holds never changes. NaN, and values past the largest finite one, are cast as usual.
    ///
    /// ```
    /// use narrowcast::{CastOptions, DType, F8E4M3Fn, RandomBits, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// // It lies a quarter of the way from 16 to 18.
    /// let x = TensorView::new(&[16.5f32; 4096], &[4096])?;
    /// let codes = context.cast_stochastic(&x, DType::F8E4M3Fn, CastOptions::new(), RandomBits::new(7))?;
    /// let sum: f32 = codes.as_slice::<F8E4M3Fn>()?.iter().map(|&code| f32::from(code)).sum();
    /// assert!((sum / 4096.0 - 16.5).abs() < 0.05);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `x` is not numeric, or `to` is not f16, bf16 or a signed float of a byte or less.
    pub fn cast_stochastic(
        &self,
        x: &TensorView<'_>,
        to: DType,
        options: CastOptions,
        bits: RandomBits,
    ) -> Result<Tensor> {
        check_types(x.dtype(), to)?;
        with_job((x, to), options, bits, |job| self.run_into_tensor(job, Storage::onnx(to), x.shape()))
    }

    /// Like [`cast_stochastic`](Self::cast_stochastic), to the type of `out`, which has the shape of `x`.
    ///
    /// # Errors
    ///
    /// As for [`cast_stochastic`](Self::cast_stochastic), or if an output has the wrong type or shape.
    pub fn cast_stochastic_into(
        &self,
        x: &TensorView<'_>,
        options: CastOptions,
        bits: RandomBits,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        check_types(x.dtype(), out.dtype())?;
        out.expect("out", out.dtype(), x.shape())?;
        with_job((x, out.dtype()), options, bits, |job| self.run_into(job, out))
    }

    /// Like [`quantize`](Self::quantize), with the same scales, but each quotient is rounded stochastically.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize), or if the scheme is a GGUF format.
    #[cfg(feature = "quantize")]
    pub fn quantize_stochastic(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        bits: RandomBits,
    ) -> Result<Quantized> {
        self.quantize_by(x, Request::rounding(Scaling::stochastic(bits), scheme, options))
    }

    /// Like [`quantize_into`](Self::quantize_into), with the same scales, but each quotient is rounded stochastically.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize), or if an output has the wrong type or shape.
    #[cfg(feature = "quantize")]
    pub fn quantize_stochastic_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        bits: RandomBits,
        codes: &mut TensorViewMut<'_>,
        scales: &mut TensorViewMut<'_>,
    ) -> Result<Option<f32>> {
        let request = Request::rounding(Scaling::stochastic(bits), scheme, options);
        self.quantize_into_by(x, request, (codes, scales))
    }
}

fn with_job<R>(
    (x, to): (&TensorView<'_>, DType),
    options: CastOptions,
    bits: RandomBits,
    run: impl FnOnce(&dyn Job) -> R,
) -> R {
    match x.dtype() == to {
        true => run(&Map { op: Elementwise::normalize(to), x }),
        false => run(&RoundStochastically { x, saturate: options.saturate, bits }),
    }
}

pub(crate) mod infer {
    use super::*;
    use crate::TensorSpec;

    /// The result of a stochastic cast.
    ///
    /// # Errors
    ///
    /// As for [`cast_stochastic`](crate::cast_stochastic), except for what depends on the elements.
    pub fn cast_stochastic(dtype: DType, shape: &[usize], to: DType) -> Result<TensorSpec> {
        check_types(dtype, to)?;
        TensorSpec::new(to, shape)
    }
}
