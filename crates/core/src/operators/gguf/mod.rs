//! GGUF's block formats, as bare bytes. With [`Scheme::gguf`](crate::Scheme::gguf), all of
//! [`quantize`](super::quantize) takes them too.
//!
//! ```
//! use narrowcast::{DType, GgufFormat};
//!
//! let blocks = narrowcast::quantize_gguf(&[127f32; 32][..].into(), GgufFormat::Q8_0, None)?;
//! assert_eq!(blocks.shape(), [34]);
//! let values = narrowcast::dequantize_gguf(&blocks.view(), GgufFormat::Q8_0, DType::F32)?;
//! assert_eq!(values.as_slice::<f32>()?, [127.0; 32]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

mod packed;

use alloc::format;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use narrowcast_dispatch::{Scanner, with_default_float_env};
use narrowcast_scalar::gguf::limits;
use narrowcast_types::Storage;
use narrowcast_types::gguf::Recipe;

pub use self::packed::*;
use super::{Described, VALUES, is_value, require};
use crate::engine::gguf::{DequantizeGguf, QuantizeGguf, Watch};
use crate::fill::Job;
use crate::tensor::layout::check_dtype;
use crate::tensor::layout::per_axis;
use crate::{
    DType, Error, GgufFormat, Result, ScopedContext, Tensor, TensorSpec, TensorView, TensorViewMut, allocate,
};

/// The bytes that quantizing gives.
pub(crate) fn blocks_of((dtype, shape): Described<'_>, format: GgufFormat) -> Result<TensorSpec> {
    require(is_value(dtype), "QuantizeGguf", dtype, VALUES)?;
    with_rows_recounted(shape, format, ("elements", format.block_len()), (DType::U8, format.block_bytes()))
}

/// The values that dequantizing gives.
pub(crate) fn values_of((dtype, shape): Described<'_>, format: GgufFormat, to: DType) -> Result<TensorSpec> {
    check_dtype("blocks", DType::U8, dtype)?;
    require(is_value(to), "DequantizeGguf", to, VALUES)?;
    with_rows_recounted(shape, format, ("bytes", format.block_bytes()), (to, format.block_len()))
}

/// A tensor whose rows have as many blocks as those of `shape`. A block is so many units there, and so many `to` here.
fn with_rows_recounted(
    shape: &[usize],
    format: GgufFormat,
    (unit, block): (&'static str, usize),
    (to, len): (DType, usize),
) -> Result<TensorSpec> {
    let mut recounted = per_axis(shape)?;
    match recounted.last_mut() {
        Some(row) if row.is_multiple_of(block) => *row = (*row / block).saturating_mul(len),
        _ => return Err(Error::PartialBlock { format, shape: shape.into(), block, unit }),
    }
    TensorSpec::new(to, &recounted)
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Quantizes each row of `x` to one of GGUF's block formats, with the bytes that ggml gives.
    ///
    /// The result is u8, and has the shape of `x` with the bytes of a row as its last axis. `importance` is a vector of
    /// f32 that says how much the error in each column matters, as llama.cpp's importance matrices do. A sub-block
    /// whose importances are all 0 counts them as 1.
    ///
    /// ```
    /// use narrowcast::{DType, GgufFormat, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::new(&[-1.5f32; 2 * 64], &[2, 64])?;
    /// let blocks = context.quantize_gguf(&x, GgufFormat::Q4_0, None)?;
    /// assert_eq!(blocks.shape(), [2, 36]);
    /// let values = context.dequantize_gguf(&blocks.view(), GgufFormat::Q4_0, DType::F32)?;
    /// assert_eq!(values.as_slice::<f32>()?, [-1.5; 128]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `x` is not f32, f16 or bf16, holds a NaN, an infinity or a block that is too large for the format, or has rows
    /// that are not whole blocks. If `importance` is not a finite f32 of 0 or more for each column. If the format
    /// [can only be read](GgufFormat::can_quantize).
    pub fn quantize_gguf(
        &self,
        x: &TensorView<'_>,
        format: GgufFormat,
        importance: Option<&TensorView<'_>>,
    ) -> Result<Tensor> {
        let spec = blocks_of(x.describe(), format)?;
        self.with_gguf_job(x, format, importance, |job| {
            self.run_into_tensor(job, Storage::onnx(DType::U8), spec.shape())
        })
    }

    /// Like [`quantize_gguf`](Self::quantize_gguf), into a tensor of u8 with the shape that
    /// [`infer::quantize_gguf`](crate::infer::quantize_gguf) gives.
    ///
    /// # Errors
    ///
    /// As for [`quantize_gguf`](Self::quantize_gguf), or if an output has the wrong type or shape. After an error about
    /// the values of `x`, the bytes of `out` are unspecified.
    pub fn quantize_gguf_into(
        &self,
        x: &TensorView<'_>,
        format: GgufFormat,
        importance: Option<&TensorView<'_>>,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        out.expect("out", DType::U8, blocks_of(x.describe(), format)?.shape())?;
        self.with_gguf_job(x, format, importance, |job| self.run_into(job, out))
    }

    /// The values of GGUF blocks, computed in f32 and rounded once to `to`: f32, f16 or bf16. Any bytes will do.
    ///
    /// # Errors
    ///
    /// If `blocks` is not u8, or its last axis is not a whole number of blocks, or `to` is another type.
    pub fn dequantize_gguf(&self, blocks: &TensorView<'_>, format: GgufFormat, to: DType) -> Result<Tensor> {
        let spec = values_of(blocks.describe(), format, to)?;
        self.run_into_tensor(&DequantizeGguf { format, blocks }, Storage::onnx(to), spec.shape())
    }

    /// Like [`dequantize_gguf`](Self::dequantize_gguf), to the type of `out`, which has the shape that
    /// [`infer::dequantize_gguf`](crate::infer::dequantize_gguf) gives.
    ///
    /// # Errors
    ///
    /// As for [`dequantize_gguf`](Self::dequantize_gguf), or if an output has the wrong type or shape.
    pub fn dequantize_gguf_into(
        &self,
        blocks: &TensorView<'_>,
        format: GgufFormat,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        out.expect("out", out.dtype(), values_of(blocks.describe(), format, out.dtype())?.shape())?;
        self.run_into(&DequantizeGguf { format, blocks }, out)
    }

    pub(super) fn with_gguf_job<R>(
        &self,
        x: &TensorView<'_>,
        format: GgufFormat,
        importance: Option<&TensorView<'_>>,
        run: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        if !format.can_quantize() {
            return Err(Error::CannotQuantize { format });
        }
        let run = |importance: Option<&[u8]>| {
            // The reference, which checked mode runs, takes only finite values.
            if self.is_checked() || !self.backend().0.measures_gguf(Recipe::of(format, importance.is_some()))
            {
                return with_default_float_env(|| self.with_sound_job((x, format, importance), run));
            }
            // A formula is so quick that reading `x` twice would show. Only an alarm makes it look for the cause.
            let ([safe, _], is_risky) = (limits::magnitude_limits(format), AtomicBool::new(false));
            let result =
                run(&QuantizeGguf { format, x, importance, watch: Watch::Magnitudes(safe, &is_risky) })?;
            if is_risky.load(Relaxed) {
                let spec = blocks_of(x.describe(), format)?;
                let again = |job: &dyn Job| self.run_into_tensor(job, Storage::onnx(DType::U8), spec.shape());
                with_default_float_env(|| self.with_sound_job((x, format, importance), again))?;
            }
            Ok(result)
        };
        let Some(importance) = importance else { return run(None) };
        check_dtype("importance", DType::F32, importance.dtype())?;
        super::expect_scale_shape(
            "importance",
            &x.shape()[x.shape().len() - 1..],
            importance.shape(),
            "one for each column",
        )?;
        self.with_bytes(importance, |columns| {
            let values = columns.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
            match with_default_float_env(|| {
                values.enumerate().find(|(_, value)| !(0.0..=f32::MAX).contains(value))
            }) {
                Some((column, value)) => Err(Error::InvalidSetting {
                    name: "importance",
                    value: format!("{value} for column {column}"),
                    expected: "finite numbers of 0 or more",
                }),
                None => run(Some(columns)),
            }
        })
    }

    /// Gives `run` the job if the values can be quantized, and refuses its result unless every block is finite.
    fn with_sound_job<R>(
        &self,
        (x, format, importance): (&TensorView<'_>, GgufFormat, Option<&[u8]>),
        run: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let stats = self.stats_by(Scanner::of_values(x.dtype()), x)?;
        if let Some(index) = stats.first_non_finite {
            return Err(Error::NotFinite { index });
        }
        let amax = stats.min.zip(stats.max).map_or(0.0, |(min, max)| max.max(-min) as f32);
        let too_large = |what| Error::ValueTooLarge {
            what,
            format: format.name(),
            instead: "MXFP4 or a plain float type, whose range is wider",
        };
        let [_, hopeless] = limits::magnitude_limits(format);
        if amax > hopeless {
            return Err(too_large(format!("the magnitude {amax}")));
        }
        let mut usable;
        let importance = match importance.filter(|columns| !limits::are_usable(format, columns, amax)) {
            Some(columns) => {
                usable = allocate::reserve(columns.len())?;
                usable.extend_from_slice(columns);
                limits::make_usable(format, &mut usable, amax);
                Some(&usable[..])
            }
            None => importance,
        };
        let overflow = AtomicUsize::new(usize::MAX);
        let result = run(&QuantizeGguf { format, x, importance, watch: Watch::Blocks(&overflow) })?;
        match overflow.into_inner() {
            usize::MAX => Ok(result),
            block => {
                Err(too_large(format!("a value in the block from element {}", block * format.block_len())))
            }
        }
    }
}

pub(crate) mod infer {
    use super::*;

    /// The result of DequantizePacked, whose input has the type and the shape `x`.
    ///
    /// # Errors
    ///
    /// As for [`dequantize_packed`](crate::dequantize_packed).
    pub fn dequantize_packed(
        x: (DType, &[usize]),
        format: GgufFormat,
        shape: &[usize],
        to: DType,
    ) -> Result<TensorSpec> {
        packed::result_of(x, format, shape, to)
    }

    /// The bytes of a tensor that is quantized to one of GGUF's block formats.
    ///
    /// # Errors
    ///
    /// As for [`quantize_gguf`](crate::quantize_gguf), except for what depends on the elements. It takes every format.
    pub fn quantize_gguf(dtype: DType, shape: &[usize], format: GgufFormat) -> Result<TensorSpec> {
        blocks_of((dtype, shape), format)
    }

    /// The values of GGUF blocks, whose bytes have this type and shape.
    ///
    /// # Errors
    ///
    /// As for [`dequantize_gguf`](crate::dequantize_gguf), except for what depends on the elements.
    pub fn dequantize_gguf(
        dtype: DType,
        shape: &[usize],
        format: GgufFormat,
        to: DType,
    ) -> Result<TensorSpec> {
        values_of((dtype, shape), format, to)
    }
}
