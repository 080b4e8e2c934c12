//! ONNX's Pack, Unpack, BitCast and DequantizePacked.

use std::slice;

use narrowcast::{Context, DType, GgufFormat, PackOptions, infer};
use pyo3::prelude::*;

use crate::arguments::{self, Integers};
use crate::call::{self, Destination};
use crate::dtype;
use crate::error::OrRaise;
use crate::objects::Object;
use crate::operand::Operand;

/// Lays the uint8 codes of `x` end to end along `axis`, lowest bits first, as ONNX's Pack does.
///
/// Give either `bits`, from 1 to 8, or both `radix` and `group_size`. The words are uint8 or uint32: by default the type
/// of `out`, or else uint8. A code that does not fit is a `ValueError`, after which the bytes of `out` are unspecified.
#[pyfunction]
#[pyo3(
    signature = (x, bits = None, *, radix = None, group_size = None, axis = -1, output_type = None, out = None),
    text_signature = "(x, bits=None, *, radix=None, group_size=None, axis=-1, output_type=None, out=None)"
)]
pub fn pack_codes<'py>(
    x: &Object<'py>,
    bits: Option<i64>,
    radix: Option<i64>,
    group_size: Option<i64>,
    axis: i64,
    output_type: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, out) = (Operand::input_or(x, DType::U8)?, Destination::new(out, false)?);
    let words = out.dtype_or(output_type.as_ref().map(dtype::parse).transpose()?)?.unwrap_or(DType::U8);
    let options =
        PackOptions::new().bits(bits).radix(radix).group_size(group_size).axis(axis).output_type(words);
    call::run(
        slice::from_ref(&x),
        out,
        |xs| infer::pack_codes(xs[0].0, xs[0].1, options),
        |context, xs, y| context.pack_codes_into(&xs[0], options, y),
    )
}

/// The inverse of `pack_codes`, as ONNX's Unpack is. It gives `count` codes along `axis`, from uint8 or uint32 words.
#[pyfunction]
#[pyo3(
    signature = (x, count, bits = None, *, radix = None, group_size = None, axis = -1, out = None),
    text_signature = "(x, count, bits=None, *, radix=None, group_size=None, axis=-1, out=None)"
)]
pub fn unpack_codes<'py>(
    x: &Object<'py>,
    count: &Object<'py>,
    bits: Option<i64>,
    radix: Option<i64>,
    group_size: Option<i64>,
    axis: i64,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, out) = (Operand::input_or(x, DType::U8)?, Destination::new(out, false)?);
    let count = arguments::count("count", count)?;
    let options = PackOptions::new().bits(bits).radix(radix).group_size(group_size).axis(axis);
    call::run(
        slice::from_ref(&x),
        out,
        |xs| infer::unpack_codes(xs[0].0, xs[0].1, count, options),
        |context, xs, y| context.unpack_codes_into(&xs[0], options, y),
    )
}

/// Copies the bits of each element of `x` into one of the type `to`, which has the same width, as ONNX's BitCast does.
#[pyfunction]
#[pyo3(signature = (x, to, *, out = None))]
pub fn bit_cast<'py>(x: &Object<'py>, to: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    let (x, to) = (Operand::input(x)?, dtype::parse(to)?);
    call::map(
        &x,
        Destination::like(&x, out)?,
        |dtype, shape| infer::bit_cast(dtype, shape, to),
        Context::bit_cast_into,
    )
}

/// The values of the blocks `x`, which are a vector of uint8, as a tensor of that `shape`: ONNX's DequantizePacked.
///
/// `format` is a name such as "gguf:q4_k". The result is float32, float16, bfloat16 or float64: by default the type of
/// `out`, or else float32.
#[pyfunction]
#[pyo3(signature = (x, format, shape, *, output_dtype = None, out = None))]
pub fn dequantize_packed<'py>(
    x: &Object<'py>,
    format: &str,
    shape: Integers,
    output_dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, out) = (Operand::input_or(x, DType::U8)?, Destination::new(out, false)?);
    let to = out.dtype_or(output_dtype.as_ref().map(dtype::parse).transpose()?)?.unwrap_or(DType::F32);
    let format: GgufFormat = format.strip_prefix("gguf:").unwrap_or(format).parse().or_raise()?;
    let shape = narrowcast_onnx::lengths(&shape.values).or_raise()?;
    call::run(
        slice::from_ref(&x),
        out,
        |xs| infer::dequantize_packed(xs[0], format, &shape, to),
        |context, xs, y| context.dequantize_packed_into(&xs[0], format, y),
    )
}
