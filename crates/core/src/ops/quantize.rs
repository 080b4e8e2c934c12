//! Block quantization that finds its own scales, and its inverse.

use alloc::format;
use alloc::string::ToString;
use core::ops::Range;

use narrowcast_dispatch::with_default_float_env;
use narrowcast_types::Storage;

use super::{Described, VALUES, expect_dtype, expect_dtype_of, expect_scale_shape, is_value, require};
use crate::engine::scale::{BlockQuantize, Grid, Scale, Scaling, Stored};
use crate::tensor::layout::{PerAxis, element_count, per_axis, resolve_axis};
use crate::{
    BlockShape, DType, Error, QuantizeOptions, Quantized, QuantizedView, Result, ScaleRule, Scheme,
    ScopedContext, Tensor, TensorView, TensorViewMut,
};

/// A scheme's blocks on a tensor of some shape.
pub struct Blocking {
    pub(super) grid: Grid,
    pub scale_shape: PerAxis<usize>,
}

impl Blocking {
    /// `values` is the type on the side that is not quantized.
    pub fn new(operation: &'static str, values: DType, shape: &[usize], scheme: Scheme) -> Result<Self> {
        require(is_value(values), operation, values, VALUES)?;
        scheme.validate()?;
        let (len, mut scale_shape) = (element_count(shape)?, per_axis(shape)?);
        let grid = match (scheme.block, &mut scale_shape[..]) {
            (BlockShape::Tensor, _) => {
                return Ok(Self { grid: Grid::whole(len), scale_shape: PerAxis::new() });
            }
            (BlockShape::Row | BlockShape::Group(_), scales @ [_, ..]) => {
                let axis = resolve_axis(scheme.axis, shape.len())?;
                if scheme.scale_rule == ScaleRule::Search && axis + 1 != shape.len() {
                    let (value, expected) = (scheme.axis.to_string(), "the last axis, for the search rule");
                    return Err(Error::InvalidSetting { name: "axis", value, expected });
                }
                let block = if let BlockShape::Group(len) = scheme.block { len } else { usize::MAX };
                // Even a row of no elements has a scale.
                scales[axis] = if scheme.block == BlockShape::Row { 1 } else { shape[axis].div_ceil(block) };
                Grid::along(shape, axis, block)
            }
            (BlockShape::Tile(height, width), [outer @ .., rows, cols]) => {
                Grid::new(outer.iter().product(), [cut(rows, height), cut(cols, width)], [height, width])
            }
            _ => {
                let expected = "at least one axis for rows and groups, and two for tiles";
                return Err(Error::InvalidSetting {
                    name: "the shape",
                    value: format!("{shape:?}"),
                    expected,
                });
            }
        };
        Ok(Self { grid, scale_shape })
    }

    /// The blocks of codes and scales that are to be dequantized to the type `to`.
    pub fn of_parts(codes: Described<'_>, scales: Described<'_>, scheme: Scheme, to: DType) -> Result<Self> {
        let blocking = Self::new("Dequantize", to, codes.1, scheme)?;
        expect_dtype(scheme.element, codes.0)?;
        expect_dtype(scheme.scale_dtype, scales.0)?;
        // Checkpoints store the scale of a whole tensor with any rank.
        if scheme.block != BlockShape::Tensor || scales.1.iter().any(|&len| len != 1) {
            expect_scale_shape("scale", &blocking.scale_shape, scales.1, "one for each block of the scheme")?;
        }
        Ok(blocking)
    }
}

/// Replaces an axis's length by its number of blocks, and returns the length.
fn cut(len: &mut usize, block: usize) -> usize {
    core::mem::replace(len, len.div_ceil(block))
}

pub(super) fn invalid(name: &'static str, value: Option<f32>, expected: &'static str) -> Error {
    Error::InvalidSetting { name, value: value.map_or("none".into(), |value| value.to_string()), expected }
}

impl ScopedContext<'_> {
    /// Finds a scale for each block of `x`, and the nearest code for each element under that scale as stored.
    ///
    /// A code whose value would overflow the type of `x` gives way to the next smaller. A block with a NaN or an
    /// infinity gets a NaN scale and zero codes. Sub-byte codes are packed.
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
    pub fn quantize(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
    ) -> Result<Quantized> {
        self.quantize_by(Scaling::NEAREST, x, scheme, options)
    }

    pub(super) fn quantize_by(
        &self,
        op: Scaling,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
    ) -> Result<Quantized> {
        let Blocking { grid, scale_shape } = Blocking::new("Quantize", x.dtype(), x.shape(), scheme)?;
        let given = given_tensor_scale(scheme, options)?;
        let tensor_scale = self.tensor_scale(x, scheme, given)?;
        let specs = [
            (Storage::onnx(scheme.scale_dtype), &scale_shape[..]),
            (Storage::onnx(scheme.element), x.shape()),
        ];
        let parts =
            self.run_into_tensors(&BlockQuantize { op, x, scheme, grid, tensor_scale }, specs.into_iter())?;
        let [scales, codes] = parts.try_into().expect("there are two outputs");
        Ok(Quantized { scheme, codes, scales, tensor_scale })
    }

    /// Like [`quantize`](Self::quantize), into tensors of the types and shapes that
    /// [`infer::quantize`](crate::infer::quantize) gives. It returns the tensor's scale, if the rule has one. To fill
    /// part of such a tensor, give its scale in `options`.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize), or if an output has the wrong type or shape.
    pub fn quantize_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        codes: &mut TensorViewMut<'_>,
        scales: &mut TensorViewMut<'_>,
    ) -> Result<Option<f32>> {
        self.quantize_into_by(Scaling::NEAREST, x, scheme, options, (codes, scales))
    }

    pub(super) fn quantize_into_by(
        &self,
        op: Scaling,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        (codes, scales): (&mut TensorViewMut<'_>, &mut TensorViewMut<'_>),
    ) -> Result<Option<f32>> {
        let Blocking { grid, scale_shape } = Blocking::new("Quantize", x.dtype(), x.shape(), scheme)?;
        let given = given_tensor_scale(scheme, options)?;
        codes.expect(scheme.element, x.shape())?;
        scales.expect(scheme.scale_dtype, &scale_shape)?;
        let tensor_scale = self.tensor_scale(x, scheme, given)?;
        self.run_into_both(&BlockQuantize { op, x, scheme, grid, tensor_scale }, scales, codes)?;
        Ok(tensor_scale)
    }

    /// The scale of the two-level rule: the one `given`, or else that of the largest finite magnitude of `x`. It also
    /// refuses values that no scale of the scheme can hold.
    pub(super) fn tensor_scale(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        given: Option<f32>,
    ) -> Result<Option<f32>> {
        if given.is_some() || !(scheme.has_tensor_scale() || scales_can_overflow(scheme, x.dtype())) {
            return Ok(given);
        }
        with_default_float_env(|| {
            let stats = self.stats(x)?;
            let amax = stats.min.zip(stats.max).map_or(0.0, |(min, max)| max.max(-min) as f32);
            check_magnitude(amax, scheme)?;
            Ok(scheme.has_tensor_scale().then(|| narrowcast_scalar::tensor_scale(scheme, amax)))
        })
    }

    /// Multiplies each code by its scale in f32, and rounds once to `to`: f32, f16 or bf16.
    ///
    /// # Errors
    ///
    /// If `to` is another type, or the parts do not fit together. [`QuantizedView::validate`] says which is at fault.
    pub fn dequantize(&self, q: &QuantizedView<'_>, to: DType) -> Result<Tensor> {
        self.run_into_tensor(&dequantize_job(q, to)?, Storage::onnx(to), q.codes.shape())
    }

    /// Like [`dequantize`](Self::dequantize), to the type of `out`, which has the shape of the codes.
    ///
    /// # Errors
    ///
    /// As for [`dequantize`](Self::dequantize), or if an output has the wrong type or shape.
    pub fn dequantize_into(&self, q: &QuantizedView<'_>, out: &mut TensorViewMut<'_>) -> Result<()> {
        let job = dequantize_job(q, out.dtype())?;
        out.expect(out.dtype(), q.codes.shape())?;
        self.run_into(&job, out)
    }
}

/// Whether a finite value of this type can be too large for the scheme's scales.
pub(super) fn scales_can_overflow(scheme: Scheme, values: DType) -> bool {
    scheme.scale_dtype == DType::F16 && values != DType::F16
}

pub(super) fn check_magnitude(amax: f32, scheme: Scheme) -> Result<()> {
    if scheme.scale_dtype == DType::F16 && narrowcast_scalar::overflows_scale(amax, scheme) {
        return Err(Error::ValueTooLarge {
            what: format!("the magnitude {amax}"),
            format: "a scale of float16",
            instead: "a scale_dtype of bfloat16 or float32",
        });
    }
    Ok(())
}

/// The tensor's scale, if the options settle it.
pub(super) fn given_tensor_scale(scheme: Scheme, options: QuantizeOptions) -> Result<Option<f32>> {
    let (QuantizeOptions { tensor_amax, tensor_scale, .. }, fits) = (options, scheme.has_tensor_scale());
    match (tensor_amax, tensor_scale) {
        (None, None) => Ok(None),
        (Some(amax), None) if fits && (0.0..=f32::MAX).contains(&amax) => {
            Ok(Some(with_default_float_env(|| narrowcast_scalar::tensor_scale(scheme, amax))))
        }
        (Some(_), None) => Err(invalid(
            "tensor_amax",
            tensor_amax,
            "a finite magnitude, and only for the two-level rule of nvfp4",
        )),
        (None, Some(scale)) if fits && scale.is_normal() && scale > 0.0 => Ok(tensor_scale),
        _ => Err(invalid(
            "tensor_scale",
            tensor_scale,
            "a positive normal number, only for the two-level rule of nvfp4, and not together with tensor_amax",
        )),
    }
}

pub(super) fn refuse_search(scheme: Scheme, expected: &'static str) -> Result<()> {
    match scheme.scale_rule {
        rule @ ScaleRule::Search => {
            Err(Error::InvalidSetting { name: "scale_rule", value: rule.name().into(), expected })
        }
        _ => Ok(()),
    }
}

pub(super) fn check_tensor_scale(scheme: Scheme, tensor_scale: Option<f32>) -> Result<()> {
    if tensor_scale.is_some() != scheme.has_tensor_scale() {
        return Err(invalid(
            "tensor_scale",
            tensor_scale,
            "one for the two-level rule of nvfp4, and none for others",
        ));
    }
    Ok(())
}

pub(super) fn dequantize_job<'a>(q: &'a QuantizedView<'a>, to: DType) -> Result<Scale<'a>> {
    let &QuantizedView { scheme, ref codes, ref scales, tensor_scale } = q;
    let Blocking { grid, .. } = Blocking::of_parts(codes.describe(), scales.describe(), scheme, to)?;
    check_tensor_scale(scheme, tensor_scale)?;
    let stored = Stored { scales, zeros: None, first: 0, precision: DType::F32, tensor_scale };
    Ok(Scale { operator: "Dequantize", op: Scaling::Dequantize, x: codes, grid, stored })
}

/// What `dequantize` checks, with errors that name the part at fault.
pub fn check_parts(q: &QuantizedView<'_>) -> Result<()> {
    expect_dtype_of("codes", q.scheme.element, q.codes.dtype())?;
    expect_dtype_of("scales", q.scheme.scale_dtype, q.scales.dtype())?;
    dequantize_job(q, DType::F32).map(drop)
}

/// The blocks along `axis` that hold the indices `range`. There are none if all indices share their scales.
pub fn blocks_of_range(
    q: &QuantizedView<'_>,
    axis: i64,
    range: &Range<usize>,
) -> Result<Option<Range<usize>>> {
    check_parts(q)?;
    let rank = q.codes.shape().len();
    // Both count from the end, where the last axis is 1.
    let (cut, blocked) = (rank - resolve_axis(axis, rank)?, rank - resolve_axis(q.scheme.axis, rank)?);
    let len = match (q.scheme.block, cut) {
        (BlockShape::Tensor, _) => return Ok(None),
        (BlockShape::Row, _) if cut == blocked => return Ok(None),
        (BlockShape::Group(len), _) if cut == blocked => len,
        (BlockShape::Tile(_, len), 1) | (BlockShape::Tile(len, _), 2) => len,
        _ => 1,
    };
    let first = range.start / len;
    if range.is_empty() {
        return Ok(Some(first..first));
    }
    let blocks = first..range.end.div_ceil(len);
    if blocks.len() > 1 && !range.start.is_multiple_of(len) {
        return Err(Error::InvalidSetting {
            name: "the range",
            value: format!("{range:?} among blocks of {len}"),
            expected: "one that starts where a block does, or lies within one block",
        });
    }
    Ok(Some(blocks))
}
