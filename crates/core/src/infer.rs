//! Type and shape inference: what an operator would give, without any data.
//!
//! Each function checks its arguments as the operator does, and fails with the same error.
//!
//! ```
//! use narrowcast::{DType, infer};
//!
//! let packed = infer::cast(DType::F32, &[3, 5], DType::I4)?;
//! assert_eq!((packed.shape(), packed.byte_len()), (&[3, 5][..], 8));
//! # Ok::<(), narrowcast::Error>(())
//! ```

use alloc::vec::Vec;

use narrowcast_types::Extremum;

#[cfg(feature = "reduce")]
use crate::ops::reduce::Reduction;
#[cfg(feature = "select")]
use crate::ops::select::Selection;
#[cfg(feature = "quantize")]
use crate::ops::{linear::Linear, quantize::Blocking};
use crate::*;

/// The result of Cast or CastLike.
///
/// # Errors
///
/// As for [`Context::cast`], except for what depends on the elements.
#[cfg(feature = "cast")]
#[inline]
pub fn cast(dtype: DType, shape: &[usize], to: DType) -> Result<TensorSpec> {
    ops::cast::check_types(dtype, to)?;
    TensorSpec::new(to, shape)
}

/// The result of a stochastic cast.
///
/// # Errors
///
/// As for [`Context::cast_stochastic`], except for what depends on the elements.
#[cfg(feature = "stochastic")]
pub fn cast_stochastic(dtype: DType, shape: &[usize], to: DType) -> Result<TensorSpec> {
    ops::stochastic::check_types(dtype, to)?;
    TensorSpec::new(to, shape)
}

/// The result of IsInf. The bit mask has [`TensorSpec::len`] bits.
///
/// # Errors
///
/// As for [`Context::is_inf`], except for what depends on the elements.
#[cfg(feature = "predicates")]
#[inline]
pub fn is_inf(dtype: DType, shape: &[usize]) -> Result<TensorSpec> {
    ops::predicates::check_type("IsInf", dtype)?;
    TensorSpec::new(DType::Bool, shape)
}

/// The result of IsNaN. The bit mask has [`TensorSpec::len`] bits.
///
/// # Errors
///
/// As for [`Context::is_nan`], except for what depends on the elements.
#[cfg(feature = "predicates")]
#[inline]
pub fn is_nan(dtype: DType, shape: &[usize]) -> Result<TensorSpec> {
    ops::predicates::check_type("IsNaN", dtype)?;
    TensorSpec::new(DType::Bool, shape)
}

/// The result of ReduceMax.
///
/// # Errors
///
/// As for [`Context::reduce_max`], except for what depends on the elements.
#[cfg(feature = "reduce")]
pub fn reduce_max(dtype: DType, shape: &[usize], axes: &[i64], options: ReduceOptions) -> Result<TensorSpec> {
    TensorSpec::new(dtype, &Reduction::new(Extremum::Max.of(dtype), shape, axes, options)?.shape)
}

/// The result of ReduceMin.
///
/// # Errors
///
/// As for [`Context::reduce_min`], except for what depends on the elements.
#[cfg(feature = "reduce")]
pub fn reduce_min(dtype: DType, shape: &[usize], axes: &[i64], options: ReduceOptions) -> Result<TensorSpec> {
    TensorSpec::new(dtype, &Reduction::new(Extremum::Min.of(dtype), shape, axes, options)?.shape)
}

/// The largest magnitudes.
///
/// # Errors
///
/// As for [`Context::reduce_max_abs`], except for what depends on the elements.
#[cfg(feature = "reduce")]
pub fn reduce_max_abs(
    dtype: DType,
    shape: &[usize],
    axes: &[i64],
    options: ReduceOptions,
) -> Result<TensorSpec> {
    TensorSpec::new(dtype, &Reduction::new(Extremum::MaxAbs.of(dtype), shape, axes, options)?.shape)
}

/// The result of ArgMax.
///
/// # Errors
///
/// As for [`Context::arg_max`], except for what depends on the elements.
#[cfg(feature = "select")]
pub fn arg_max(dtype: DType, shape: &[usize], options: ArgOptions) -> Result<TensorSpec> {
    let selection = Selection::of_extremes(Extremum::Max, (dtype, shape), options)?;
    TensorSpec::new(selection.index_dtype, &selection.shape)
}

/// The result of ArgMin.
///
/// # Errors
///
/// As for [`Context::arg_min`], except for what depends on the elements.
#[cfg(feature = "select")]
pub fn arg_min(dtype: DType, shape: &[usize], options: ArgOptions) -> Result<TensorSpec> {
    let selection = Selection::of_extremes(Extremum::Min, (dtype, shape), options)?;
    TensorSpec::new(selection.index_dtype, &selection.shape)
}

/// The values and the indices of TopK.
///
/// # Errors
///
/// As for [`Context::top_k`], except for what depends on the elements.
#[cfg(feature = "select")]
pub fn top_k(
    dtype: DType,
    shape: &[usize],
    k: usize,
    options: TopKOptions,
) -> Result<(TensorSpec, TensorSpec)> {
    let selection = Selection::of_top((dtype, shape), k, options)?;
    Ok((TensorSpec::new(dtype, &selection.shape)?, TensorSpec::new(selection.index_dtype, &selection.shape)?))
}

/// The result of Concat or ConcatFromSequence. Each part is a type and a shape.
///
/// # Errors
///
/// As for [`Context::concat`], except for what depends on the elements.
#[cfg(feature = "split")]
pub fn concat(parts: &[(DType, &[usize])], options: ConcatOptions) -> Result<TensorSpec> {
    Ok(ops::concat::resolve(parts.iter().copied(), options)?.0)
}

/// The parts that Split or SplitToSequence gives.
///
/// # Errors
///
/// As for [`Context::split_to_sequence_owned`], except for what depends on the elements.
#[cfg(feature = "split")]
pub fn split_to_sequence(
    dtype: DType,
    shape: &[usize],
    split: Split<'_>,
    options: SplitOptions,
) -> Result<Vec<TensorSpec>> {
    let cuts = ops::split::Cuts::new(shape, split, options)?;
    allocate::collect(cuts.ranges().map(|range| TensorSpec::new(dtype, &cuts.part_shape(shape, range.len()))))
}

/// The result of QuantizeLinear. Each input is a type and a shape.
///
/// # Errors
///
/// As for [`Context::quantize_linear`], except for what depends on the elements.
#[cfg(feature = "quantize")]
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
/// As for [`Context::dequantize_linear`], except for what depends on the elements.
#[cfg(feature = "quantize")]
pub fn dequantize_linear(
    x: (DType, &[usize]),
    scale: (DType, &[usize]),
    zero_point: Option<(DType, &[usize])>,
    options: DequantizeLinearOptions,
) -> Result<TensorSpec> {
    TensorSpec::new(Linear::dequantize(x, scale, zero_point, options)?.output, x.1)
}

/// The codes of DynamicQuantizeLinear.
///
/// # Errors
///
/// As for [`Context::dynamic_quantize_linear`], except for what depends on the elements.
#[cfg(feature = "quantize")]
pub fn dynamic_quantize_linear(dtype: DType, shape: &[usize]) -> Result<TensorSpec> {
    ops::dynamic::check_type(dtype)?;
    TensorSpec::new(DType::U8, shape)
}

/// The codes and the scales of block quantization.
///
/// # Errors
///
/// As for [`Context::quantize`], except for what depends on the elements.
#[cfg(feature = "quantize")]
pub fn quantize(dtype: DType, shape: &[usize], scheme: Scheme) -> Result<(TensorSpec, TensorSpec)> {
    let scale_shape = Blocking::new("Quantize", dtype, shape, scheme)?.scale_shape;
    Ok((TensorSpec::new(scheme.element, shape)?, TensorSpec::new(scheme.scale_dtype, &scale_shape)?))
}

/// The result of quantizing and dequantizing in one call, which has the type and the shape of the input.
///
/// # Errors
///
/// As for [`Context::fake_quantize`], except for what depends on the options.
#[cfg(feature = "quantize")]
pub fn fake_quantize(dtype: DType, shape: &[usize], scheme: Scheme) -> Result<TensorSpec> {
    Blocking::new("FakeQuantize", dtype, shape, scheme)?;
    TensorSpec::new(dtype, shape)
}

/// The values of block-quantized codes and scales, each given as a type and a shape.
///
/// # Errors
///
/// As for [`Context::dequantize`], except for what depends on the elements.
#[cfg(feature = "quantize")]
pub fn dequantize(
    codes: (DType, &[usize]),
    scales: (DType, &[usize]),
    scheme: Scheme,
    to: DType,
) -> Result<TensorSpec> {
    Blocking::of_parts(codes, scales, scheme, to)?;
    TensorSpec::new(to, codes.1)
}

/// The bytes of a tensor that is quantized to one of GGUF's block formats.
///
/// # Errors
///
/// As for [`Context::quantize_gguf`], except for what depends on the elements.
#[cfg(feature = "gguf")]
pub fn quantize_gguf(dtype: DType, shape: &[usize], format: crate::GgufFormat) -> Result<TensorSpec> {
    ops::gguf::blocks_of((dtype, shape), format)
}

/// The values of GGUF blocks, whose bytes have this type and shape.
///
/// # Errors
///
/// As for [`Context::dequantize_gguf`], except for what depends on the elements.
#[cfg(feature = "gguf")]
pub fn dequantize_gguf(
    dtype: DType,
    shape: &[usize],
    format: crate::GgufFormat,
    to: DType,
) -> Result<TensorSpec> {
    ops::gguf::values_of((dtype, shape), format, to)
}
