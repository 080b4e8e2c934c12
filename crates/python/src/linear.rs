//! QuantizeLinear and DequantizeLinear.

use narrowcast::{
    Context, DType, DequantizeLinearOptions, QuantizeLinearOptions, Result, TensorSpec, TensorView,
    TensorViewMut, infer,
};
use pyo3::prelude::*;

use crate::arguments::{Flag, Object};
use crate::dtype;
use crate::error::OrRaise;
use crate::execute;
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
    let output = output_type(output_dtype, out.as_ref())?;
    let inputs = inputs(Operand::input_or(x, DType::F32)?, scale, zero_point, output.unwrap_or(DType::U8))?;
    let options = QuantizeLinearOptions::new()
        .axis(axis)
        .block_size(block_size)
        .output_dtype(output)
        .saturate(saturate.0)
        .precision(precision.map(dtype::parse).transpose()?);
    let spec = infer::quantize_linear(
        inputs[0].describe(),
        inputs[1].describe(),
        inputs.get(2).map(Operand::describe),
        options,
    );
    run(&inputs, spec.or_raise()?, packed.0, out, |context, xs, y| {
        context.quantize_linear_into(&xs[0], &xs[1], xs.get(2), options, y)
    })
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
    let inputs = inputs(x.clone(), scale, zero_point, x.dtype)?;
    let options = DequantizeLinearOptions::new()
        .axis(axis)
        .block_size(block_size)
        .output_dtype(output_type(output_dtype, out.as_ref())?);
    let spec = infer::dequantize_linear(
        inputs[0].describe(),
        inputs[1].describe(),
        inputs.get(2).map(Operand::describe),
        options,
    );
    run(&inputs, spec.or_raise()?, false, out, |context, xs, y| {
        context.dequantize_linear_into(&xs[0], &xs[1], xs.get(2), options, y)
    })
}

fn output_type(named: Option<&Object<'_>>, out: Option<&Object<'_>>) -> PyResult<Option<DType>> {
    match named {
        Some(named) => dtype::parse(named).map(Some),
        None => out.map(|out| Ok(Operand::input(out)?.dtype)).transpose(),
    }
}

fn inputs<'py>(
    x: Operand<'py>,
    scale: &Object<'py>,
    zero_point: Option<&Object<'py>>,
    codes: DType,
) -> PyResult<Vec<Operand<'py>>> {
    let zero_point = zero_point.map(|zero_point| Operand::input_or(zero_point, codes));
    [Ok(x), Operand::input_or(scale, DType::F32)].into_iter().chain(zero_point).collect()
}

fn run<'py>(
    inputs: &[Operand<'py>],
    spec: TensorSpec,
    packed: bool,
    out: Option<Object<'py>>,
    work: impl FnOnce(&Context, &[TensorView<'_>], &mut TensorViewMut<'_>) -> Result<()> + Send,
) -> PyResult<Object<'py>> {
    let y = Operand::place(inputs[0].array.py(), out.as_ref(), &spec, packed)?;
    execute::fill_all(inputs, (std::slice::from_ref(&y), &[spec]), |context, xs, ys| {
        work(context, xs, &mut ys[0])
    })?;
    out.map_or_else(|| y.into_result_of(inputs), Ok)
}
