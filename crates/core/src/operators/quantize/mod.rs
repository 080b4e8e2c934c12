//! Block quantization that finds its own scales, and all that works on a [`Quantized`].
//!
//! ```
//! use narrowcast::{DType, QuantizeOptions, TensorView};
//!
//! let table: Vec<f32> = (0..4 * 32).map(|index| (index / 32) as f32).collect();
//! for scheme in ["mxfp4", "gguf:q4_0"] {
//!     let q = narrowcast::quantize(&TensorView::new(&table, &[4, 32])?, scheme.parse()?, QuantizeOptions::new())?;
//!     assert_eq!(narrowcast::dequantize(&q.view(), DType::F32)?.as_slice::<f32>()?, table);
//!     let rows = narrowcast::gather(&q.view(), &[3, 0][..].into(), DType::F32)?;
//!     assert_eq!(rows.as_slice::<f32>()?[31..33], [3.0, 0.0]);
//! }
//! # Ok::<(), narrowcast::Error>(())
//! ```

mod blocking;
#[cfg(feature = "split")]
mod concat;
mod dequantize;
mod gather;
mod options;
mod plan;
mod round_trip;
mod scales;
mod slices;
mod views;

use alloc::format;

use narrowcast_types::Storage;

use self::blocking::Blocking;
#[cfg(feature = "split")]
pub use self::concat::*;
#[cfg(feature = "product")]
pub(crate) use self::{
    blocking::block_len,
    dequantize::check_parts,
    gather::{gathered, resolve_rows},
};
pub use self::{dequantize::*, gather::*, plan::*, round_trip::*, scales::*, slices::*};
use crate::engine::quantized::{Blocks, Quantize};
use crate::engine::scale::{BlockQuantize, Scaling};
use crate::fill::Job;
use crate::{
    DType, Error, QuantizeOptions, Quantized, Result, Scheme, ScopedContext, TensorView, TensorViewMut,
};

/// All that quantizing takes beside the values.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    op: Scaling,
    scheme: Scheme,
    options: QuantizeOptions,
    importance: Option<&'a TensorView<'a>>,
    /// It carries this function, so that a call whose scheme is a constant links GGUF's quantizers only if it needs them.
    #[cfg(feature = "gguf")]
    with_gguf_job: Option<WithGgufJob>,
}

#[cfg(feature = "gguf")]
type WithGgufJob = fn(
    &ScopedContext<'_>,
    &TensorView<'_>,
    crate::GgufFormat,
    Option<&TensorView<'_>>,
    &mut dyn FnMut(&dyn Job) -> Result<()>,
) -> Result<()>;

impl Request<'_> {
    #[inline(always)]
    pub fn nearest(scheme: Scheme, options: QuantizeOptions) -> Self {
        Self {
            #[cfg(feature = "gguf")]
            with_gguf_job: scheme.gguf_format().map(|_| -> WithGgufJob {
                |context, x, format, importance, run| context.with_gguf_job(x, format, importance, run)
            }),
            ..Self::rounding(Scaling::NEAREST, scheme, options)
        }
    }

    #[inline(always)]
    pub fn rounding(op: Scaling, scheme: Scheme, options: QuantizeOptions) -> Self {
        Self {
            op,
            scheme,
            options,
            importance: None,
            #[cfg(feature = "gguf")]
            with_gguf_job: None,
        }
    }
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Finds a scale for each block of `x`, and the nearest code for each element under that scale as stored.
    ///
    /// A code whose value would overflow the type of `x` gives way to the next smaller. A block with a NaN or an
    /// infinity gets a NaN scale and zero codes. Sub-byte codes are packed. A GGUF format follows
    /// [`quantize_gguf`](Self::quantize_gguf) instead.
    ///
    /// ```
    /// use narrowcast::{DType, QuantizeOptions, Scheme, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::new(&[1.1f32, -3.0, 12.0], &[3])?;
    /// let q = context.quantize(&x, Scheme::MXFP4, QuantizeOptions::new())?;
    /// assert_eq!((q.codes.as_bytes(), q.scales.as_bytes()), (&[0xB1, 0x07][..], &[128][..]));
    /// assert_eq!(context.dequantize(&q.view(), DType::F32)?.as_slice::<f32>()?, [1.0, -3.0, 12.0]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `x` is not f32, f16 or bf16, the scheme is invalid or needs an axis that `x` lacks, or the options do not
    /// suit its rule. If the scales are f16, and a value is too large for one.
    #[inline]
    pub fn quantize(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
    ) -> Result<Quantized> {
        self.quantize_weighted(x, scheme, options, None)
    }

    /// Like [`quantize`](Self::quantize), into tensors of the types and shapes that
    /// [`infer::quantize`](crate::infer::quantize) gives. It returns the tensor's scale, if the rule has one. To fill
    /// part of such a tensor, give its scale in `options`.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize), or if an output has the wrong type or shape.
    #[inline]
    pub fn quantize_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        codes: &mut TensorViewMut<'_>,
        scales: &mut TensorViewMut<'_>,
    ) -> Result<Option<f32>> {
        self.quantize_weighted_into(x, scheme, options, None, codes, scales)
    }

    /// Like [`quantize`](Self::quantize), with an f32 for each column that says how much the error there matters.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize). If there is an `importance`, the scheme must be a GGUF format, and each column
    /// must have a finite one of 0 or more.
    #[inline]
    pub fn quantize_weighted(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        importance: Option<&TensorView<'_>>,
    ) -> Result<Quantized> {
        self.quantize_by(x, Request { importance, ..Request::nearest(scheme, options) })
    }

    /// Like [`quantize_into`](Self::quantize_into), with the `importance` of [`quantize_weighted`](Self::quantize_weighted).
    ///
    /// # Errors
    ///
    /// As for those two.
    #[inline]
    pub fn quantize_weighted_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        importance: Option<&TensorView<'_>>,
        codes: &mut TensorViewMut<'_>,
        scales: &mut TensorViewMut<'_>,
    ) -> Result<Option<f32>> {
        self.quantize_into_by(x, Request { importance, ..Request::nearest(scheme, options) }, (codes, scales))
    }

    pub(super) fn quantize_by(
        &self,
        x: &TensorView<'_>,
        request @ Request { scheme, .. }: Request<'_>,
    ) -> Result<Quantized> {
        let blocking = Blocking::new("Quantize", x.dtype(), x.shape(), scheme)?;
        let specs = [
            (Storage::onnx(scheme.scale_dtype), &blocking.scale_shape[..]),
            (Storage::onnx(scheme.element), blocking.code_shape(x.shape())),
        ];
        let (parts, tensor_scale) = self.with_quantize_job(x, request, &blocking, |job| {
            self.run_into_tensors(job, specs.into_iter().map(Ok))
        })?;
        let [scales, codes] = parts.try_into().expect("there are two outputs");
        Ok(Quantized { tensor_scale, ..Quantized::new(scheme, codes, scales) })
    }

    pub(super) fn quantize_into_by(
        &self,
        x: &TensorView<'_>,
        request @ Request { scheme, .. }: Request<'_>,
        (codes, scales): (&mut TensorViewMut<'_>, &mut TensorViewMut<'_>),
    ) -> Result<Option<f32>> {
        let blocking = Blocking::new("Quantize", x.dtype(), x.shape(), scheme)?;
        codes.expect("codes", scheme.element, blocking.code_shape(x.shape()))?;
        scales.expect("scales", scheme.scale_dtype, &blocking.scale_shape)?;
        Ok(self.with_quantize_job(x, request, &blocking, |job| self.run_into_both(job, scales, codes))?.1)
    }

    /// Has `run` do the job, once the values are known to suit the scheme. It also returns the tensor's scale.
    #[inline]
    #[cfg_attr(not(feature = "gguf"), expect(unused_variables))]
    fn with_quantize_job<R>(
        &self,
        x: &TensorView<'_>,
        request @ Request { op, scheme, options, importance, .. }: Request<'_>,
        blocking: &Blocking,
        run: impl FnOnce(&Quantize<'_>) -> Result<R>,
    ) -> Result<(R, Option<f32>)> {
        let refuse =
            |expected| Err(Error::InvalidSetting { name: "scheme", value: format!("{scheme}"), expected });
        let given = self.given_tensor_scale(scheme, options)?;
        match blocking.blocks {
            Blocks::Scaled(_) if importance.is_some() => {
                refuse("a GGUF format, since only those take an importance")
            }
            Blocks::Scaled(grid) => {
                let tensor_scale = self.tensor_scale(x, scheme, given)?;
                Ok((
                    run(&Quantize::Scaled(BlockQuantize { op, x, scheme, grid, tensor_scale }))?,
                    tensor_scale,
                ))
            }
            #[cfg(feature = "gguf")]
            Blocks::Gguf(format) => {
                let Some(with_job) = request.with_gguf_job else {
                    return refuse("one that is not a GGUF format, for stochastic rounding");
                };
                let (mut run, mut result) = (Some(run), None);
                with_job(self, x, format, importance, &mut |job| {
                    result = run.take().map(|run| run(&Quantize::WithoutScales(job))).transpose()?;
                    Ok(())
                })?;
                Ok((result.expect("the job has run"), None))
            }
        }
    }
}

pub(crate) mod infer {
    #[cfg(feature = "split")]
    pub use super::concat::infer::concat_quantized;
    use super::*;
    pub use super::{dequantize::infer::dequantize, gather::infer::gather, round_trip::infer::fake_quantize};
    use crate::TensorSpec;

    /// The codes and the scales of block quantization.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](crate::quantize), except for what depends on the elements.
    pub fn quantize(dtype: DType, shape: &[usize], scheme: Scheme) -> Result<(TensorSpec, TensorSpec)> {
        let blocking = Blocking::new("Quantize", dtype, shape, scheme)?;
        Ok((
            TensorSpec::new(scheme.element, blocking.code_shape(shape))?,
            TensorSpec::new(scheme.scale_dtype, &blocking.scale_shape)?,
        ))
    }
}
