//! QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

use narrowcast::{DType, DequantizeLinearOptions, QuantizeLinearOptions, infer};
use narrowcast_foreign::PerOperand;
use pyo3::prelude::*;

use crate::arguments::Flag;
use crate::call::{self, Destination};
use crate::dtype;
use crate::objects::Object;
use crate::operand::Operand;

/// Divides `x` by `scale`, rounds, adds `zero_point` and saturates, as ONNX's QuantizeLinear does.
///
/// `scale` is a scalar, a vector along `axis`, or with a `block_size` has the shape of `x` with that axis cut
/// into blocks. `zero_point` is shaped like it. The codes have the type of `output_dtype`, `zero_point` or `out`,
/// or else uint8. `precision` is the type in which to divide, by default that of `scale`. Python's own numbers
/// count as float32, or for the zero point as codes. `packed` and `out` are as in `cast`.
#[pyfunction]
#[pyo3(
    signature = (
        x, scale, zero_point = None, *, axis = 1, block_size = 0, output_dtype = None, saturate = Flag(true),
        precision = None, packed = Flag(false), out = None
    ),
    text_signature = "(x, scale, zero_point=None, *, axis=1, block_size=0, output_dtype=None, saturate=True, \
                      precision=None, packed=False, out=None)"
)]
#[expect(clippy::too_many_arguments, reason = "ONNX's attributes, as keywords")]
pub fn quantize_linear<'py>(
    x: &Object<'py>,
    scale: &Object<'py>,
    zero_point: Option<&Object<'py>>,
    axis: i64,
    block_size: i64,
    output_dtype: Option<&Object<'py>>,
    saturate: Flag,
    precision: Option<&Object<'py>>,
    packed: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (named, precision) =
        (output_dtype.map(dtype::parse).transpose()?, precision.map(dtype::parse).transpose()?);
    let in_pairs = output_dtype.zip(named).map(|(object, dtype)| dtype::names_torch_pairs(object, dtype));
    let out = Destination::new(out, packed.0)?.in_torch_pairs(in_pairs.transpose()?.unwrap_or(false));
    let codes = out.dtype_or(named)?.unwrap_or(DType::U8);
    let inputs = inputs(Operand::input_or(x, DType::F32)?, scale, zero_point, codes)?;
    let options = QuantizeLinearOptions::new()
        .axis(axis)
        .block_size(block_size)
        .output_dtype(out.dtype_or(named)?)
        .saturate(saturate.0)
        .precision(precision);
    call::run(
        &inputs,
        out,
        |xs| infer::quantize_linear(xs[0], xs[1], xs.get(2).copied(), options),
        |context, xs, y| context.quantize_linear_into(&xs[0], &xs[1], xs.get(2), options, y),
    )
}

/// `(x - zero_point) * scale` in float32, rounded once, as ONNX's DequantizeLinear does.
///
/// The factors are shaped as for `quantize_linear`. The result has the type of `output_dtype`, `out` or `scale`.
#[pyfunction]
#[pyo3(signature = (x, scale, zero_point = None, *, axis = 1, block_size = 0, output_dtype = None, out = None))]
pub fn dequantize_linear<'py>(
    x: &Object<'py>,
    scale: &Object<'py>,
    zero_point: Option<&Object<'py>>,
    axis: i64,
    block_size: i64,
    output_dtype: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Operand::input_or(x, DType::I32)?;
    let codes = x.dtype()?;
    let inputs = inputs(x, scale, zero_point, codes)?;
    let (named, out) = (output_dtype.map(dtype::parse).transpose()?, Destination::new(out, false)?);
    let options =
        DequantizeLinearOptions::new().axis(axis).block_size(block_size).output_dtype(out.dtype_or(named)?);
    call::run(
        &inputs,
        out,
        |xs| infer::dequantize_linear(xs[0], xs[1], xs.get(2).copied(), options),
        |context, xs, y| context.dequantize_linear_into(&xs[0], &xs[1], xs.get(2), options, y),
    )
}

/// Quantizes `x` to uint8 over its own range, as ONNX's DynamicQuantizeLinear does.
///
/// Returns the codes, which are `out` if it is given, and the scale and the zero point as Python's own numbers.
#[pyfunction]
#[pyo3(signature = (x, *, out = None))]
pub fn dynamic_quantize_linear<'py>(
    x: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<(Object<'py>, f32, u8)> {
    let (x, out, mut factors) = (Operand::input_or(x, DType::F32)?, Destination::new(out, false)?, (1.0, 0));
    let codes = call::map(&x, out, infer::dynamic_quantize_linear, |context, x, y| {
        factors = context.dynamic_quantize_linear_into(x, y)?;
        Ok(())
    })?;
    Ok((codes, factors.0, factors.1))
}

/// `codes` is the type of a zero point that is given as Python's own numbers.
fn inputs<'py>(
    x: Operand<'py>,
    scale: &Object<'py>,
    zero_point: Option<&Object<'py>>,
    codes: DType,
) -> PyResult<PerOperand<Operand<'py>>> {
    let zero_point = zero_point.map(|zero_point| Operand::input_or(zero_point, codes));
    [Ok(x), Operand::input_or(scale, DType::F32)].into_iter().chain(zero_point).collect()
}
