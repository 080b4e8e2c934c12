//! QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
//!
//! ```
//! use narrowcast::QuantizeLinearOptions;
//!
//! let (x, scale, zero) = ([-1.0f32, 0.3, 900.0], [0.5f32], [10u8]);
//! let codes = narrowcast::quantize_linear(&x[..].into(), &scale[..].into(), Some(&zero[..].into()), QuantizeLinearOptions::new())?;
//! assert_eq!(codes.as_slice::<u8>()?, [8, 11, 255]);
//! # Ok::<(), narrowcast::Error>(())
//! ```

mod dynamic;

use alloc::string::ToString;

use narrowcast_types::{Encoding, Storage};

pub use self::dynamic::*;
use super::{Described, expect_scale_shape, is_value, require};
use crate::engine::scale::{Grid, Scale, Scaling, Stored};
use crate::tensor::layout::check_dtype;
use crate::tensor::layout::{element_count, per_axis, resolve_axis};
use crate::{
    DType, DequantizeLinearOptions, Error, QuantizeLinearOptions, Result, ScopedContext, Tensor, TensorView,
    TensorViewMut,
};

const CODES: &str = "codes of signed float8, FP6, FP4, or integers of up to 16 bits";

/// Either operator's arguments, checked and resolved.
pub(crate) struct Linear {
    op: Scaling,
    grid: Grid,
    pub output: DType,
}

impl Linear {
    pub fn quantize(
        x: Described<'_>,
        scale: Described<'_>,
        zero: Option<Described<'_>>,
        options: QuantizeLinearOptions,
    ) -> Result<Self> {
        const NAME: &str = "QuantizeLinear";
        require(
            is_value(x.0) || x.0 == DType::I32,
            NAME,
            x.0,
            "inputs of float32, float16, bfloat16 or int32",
        )?;
        let fits = is_value(scale.0) || matches!(scale.0, DType::I32 | DType::F8E8M0);
        require(fits, NAME, scale.0, "scales of float32, float16, bfloat16, int32 or float8_e8m0fnu")?;
        let output = options.output_dtype.or(zero.map(|zero| zero.0)).unwrap_or(DType::U8);
        require(output.is_quantized(), NAME, output, CODES)?;
        let precision = options.precision.unwrap_or(if is_value(scale.0) { scale.0 } else { DType::F32 });
        require(is_value(precision), NAME, precision, "a precision of float32, float16 or bfloat16")?;
        check_zero_point(zero, output, scale.1)?;
        let op = Scaling::Quantize(Encoding {
            precision,
            saturate: options.saturate,
            nan_is_zero: false,
            is_bounded: false,
        });
        Ok(Self { op, grid: grid(x.1, scale.1, options.axis, options.block_size)?, output })
    }

    pub fn dequantize(
        x: Described<'_>,
        scale: Described<'_>,
        zero: Option<Described<'_>>,
        options: DequantizeLinearOptions,
    ) -> Result<Self> {
        const NAME: &str = "DequantizeLinear";
        let expected = "codes of signed float8, FP6, FP4, integers of up to 16 bits, or int32";
        require(x.0.is_quantized() || x.0 == DType::I32, NAME, x.0, expected)?;
        match options.output_dtype {
            None => require(
                is_value(scale.0),
                NAME,
                scale.0,
                "scales of float32, float16 or bfloat16; or float8_e8m0fnu with an output_dtype",
            )?,
            Some(_) => require(
                is_value(scale.0) || scale.0 == DType::F8E8M0,
                NAME,
                scale.0,
                "scales of float32, float16, bfloat16 or float8_e8m0fnu",
            )?,
        }
        let output = options.output_dtype.unwrap_or(scale.0);
        require(is_value(output), NAME, output, "an output_dtype of float32, float16 or bfloat16")?;
        check_zero_point(zero, x.0, scale.1)?;
        Ok(Self {
            op: Scaling::Dequantize,
            grid: grid(x.1, scale.1, options.axis, options.block_size)?,
            output,
        })
    }

    fn job<'a>(
        &self,
        x: &'a TensorView<'a>,
        scales: &'a TensorView<'a>,
        zeros: Option<&'a TensorView<'a>>,
    ) -> Scale<'a> {
        let (operator, precision) = match self.op {
            Scaling::Quantize(encoding) => ("QuantizeLinear", encoding.precision),
            _ => ("DequantizeLinear", DType::F32),
        };
        let stored = Stored { scales, zeros, first: 0, precision, tensor_scale: None };
        Scale { operator, op: self.op, x, grid: self.grid, stored }
    }
}

fn is_per_tensor(shape: &[usize]) -> bool {
    matches!(shape, [] | [1])
}

fn check_zero_point(zero: Option<Described<'_>>, codes: DType, scale: &[usize]) -> Result<()> {
    let Some((dtype, shape)) = zero else { return Ok(()) };
    check_dtype("zero_point", codes, dtype)?;
    if is_per_tensor(shape) && is_per_tensor(scale) {
        return Ok(());
    }
    expect_scale_shape("zero point", scale, shape, "which is that of the scale")
}

fn grid(shape: &[usize], scale: &[usize], axis: i64, block_size: i64) -> Result<Grid> {
    let len = element_count(shape)?;
    if block_size < 0 {
        let expected = "a positive length, or 0 for scales per tensor or per axis";
        return Err(Error::InvalidSetting { name: "block_size", value: block_size.to_string(), expected });
    }
    if is_per_tensor(scale) {
        return Ok(Grid::whole(len));
    }
    let axis = resolve_axis(axis, shape.len())?;
    let (outer, along, inner): (usize, _, usize) =
        (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product());
    if block_size == 0 {
        let reason = "one for each index along the axis; or a scalar; or give a block_size";
        expect_scale_shape("scale", &[along], scale, reason)?;
        return Ok(Grid::new(1, [outer, along * inner], [outer, inner]));
    }
    let (block, mut blocks) = (usize::try_from(block_size).unwrap_or(usize::MAX), per_axis(shape)?);
    blocks[axis] = along.div_ceil(block);
    expect_scale_shape("scale", &blocks, scale, "one for each block of block_size along the axis")?;
    Ok(Grid::along(shape, axis, block))
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Divides `x` by `scale`, rounds, adds `zero_point` and saturates. A sub-byte result is packed.
    ///
    /// One scale serves the whole tensor, a vector of them runs along the axis, and with a `block_size` they
    /// have the shape of `x` with that axis cut into blocks. The zero point is shaped like the scale.
    ///
    /// ```
    /// use narrowcast::{QuantizeLinearOptions, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::new(&[0.0f32, 3.0, 1000.0, -254.0], &[4])?;
    /// let (scale, zero) = (TensorView::new(&[2.0f32], &[])?, TensorView::new(&[128u8], &[])?);
    /// let codes = context.quantize_linear(&x, &scale, Some(&zero), QuantizeLinearOptions::new())?;
    /// assert_eq!(codes.as_slice::<u8>()?, [128, 130, 255, 1]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the operator does not take a type, the axis or the block size is out of range, the scale or the zero point does
    /// not have the shape that those call for, or the zero point does not have the type of the codes.
    pub fn quantize_linear(
        &self,
        x: &TensorView<'_>,
        scale: &TensorView<'_>,
        zero_point: Option<&TensorView<'_>>,
        options: QuantizeLinearOptions,
    ) -> Result<Tensor> {
        let linear =
            Linear::quantize(x.describe(), scale.describe(), zero_point.map(TensorView::describe), options)?;
        self.run_into_tensor(&linear.job(x, scale, zero_point), Storage::onnx(linear.output), x.shape())
    }

    /// Like [`quantize_linear`](Self::quantize_linear), into a tensor of the same shape, whose type stands for
    /// an absent `output_dtype`.
    ///
    /// # Errors
    ///
    /// As for [`quantize_linear`](Self::quantize_linear), or if an output has the wrong type or shape.
    pub fn quantize_linear_into(
        &self,
        x: &TensorView<'_>,
        scale: &TensorView<'_>,
        zero_point: Option<&TensorView<'_>>,
        mut options: QuantizeLinearOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        options.output_dtype.get_or_insert(zero_point.map_or(out.dtype(), TensorView::dtype));
        let linear =
            Linear::quantize(x.describe(), scale.describe(), zero_point.map(TensorView::describe), options)?;
        out.expect("out", linear.output, x.shape())?;
        self.run_into(&linear.job(x, scale, zero_point), out)
    }

    /// `(x - zero_point) * scale` in f32, rounded once to the output's type. The factors are shaped as for
    /// [`quantize_linear`](Self::quantize_linear).
    ///
    /// ```
    /// use narrowcast::{DequantizeLinearOptions, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let (codes, scales) = (TensorView::new(&[1i8, 2, 3, 4], &[2, 2])?, TensorView::new(&[0.5f32, 10.0], &[2])?);
    /// let values = context.dequantize_linear(&codes, &scales, None, DequantizeLinearOptions::new().axis(0))?;
    /// assert_eq!(values.as_slice::<f32>()?, [0.5, 1.0, 30.0, 40.0]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the operator does not take a type, the axis or the block size is out of range, the scale or the zero point does
    /// not have the shape that those call for, or the zero point does not have the type of the codes.
    pub fn dequantize_linear(
        &self,
        x: &TensorView<'_>,
        scale: &TensorView<'_>,
        zero_point: Option<&TensorView<'_>>,
        options: DequantizeLinearOptions,
    ) -> Result<Tensor> {
        let linear = Linear::dequantize(
            x.describe(),
            scale.describe(),
            zero_point.map(TensorView::describe),
            options,
        )?;
        self.run_into_tensor(&linear.job(x, scale, zero_point), Storage::onnx(linear.output), x.shape())
    }

    /// Like [`dequantize_linear`](Self::dequantize_linear), into a tensor of the same shape, whose type stands
    /// for an absent `output_dtype`.
    ///
    /// # Errors
    ///
    /// As for [`dequantize_linear`](Self::dequantize_linear), or if an output has the wrong type or shape.
    pub fn dequantize_linear_into(
        &self,
        x: &TensorView<'_>,
        scale: &TensorView<'_>,
        zero_point: Option<&TensorView<'_>>,
        mut options: DequantizeLinearOptions,
        out: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        options.output_dtype.get_or_insert(out.dtype());
        let linear = Linear::dequantize(
            x.describe(),
            scale.describe(),
            zero_point.map(TensorView::describe),
            options,
        )?;
        out.expect("out", linear.output, x.shape())?;
        self.run_into(&linear.job(x, scale, zero_point), out)
    }
}

pub(crate) mod infer {
    pub use super::dynamic::infer::dynamic_quantize_linear;
    use super::*;
    use crate::TensorSpec;

    /// The result of QuantizeLinear. Each input is a type and a shape.
    ///
    /// # Errors
    ///
    /// As for [`quantize_linear`](crate::quantize_linear), except for what depends on the elements.
    pub fn quantize_linear(
        x: (DType, &[usize]),
        scale: (DType, &[usize]),
        zero_point: Option<(DType, &[usize])>,
        options: QuantizeLinearOptions,
    ) -> Result<TensorSpec> {
        TensorSpec::new(Linear::quantize(x, scale, zero_point, options)?.output, x.1)
    }

    /// The result of DequantizeLinear. Each input is a type and a shape.
    ///
    /// # Errors
    ///
    /// As for [`dequantize_linear`](crate::dequantize_linear), except for what depends on the elements.
    pub fn dequantize_linear(
        x: (DType, &[usize]),
        scale: (DType, &[usize]),
        zero_point: Option<(DType, &[usize])>,
        options: DequantizeLinearOptions,
    ) -> Result<TensorSpec> {
        TensorSpec::new(Linear::dequantize(x, scale, zero_point, options)?.output, x.1)
    }
}
