//! Block quantization, by its parts. `narrowcast._quantize` puts those together.

use narrowcast::{DType, QuantizeOptions, QuantizedView, infer};
use pyo3::prelude::*;

use crate::arguments::{Flag, Object};
use crate::error::OrRaise;
use crate::operand::Operand;
use crate::{dtype, execute, scheme};

/// The codes, the scales and the tensor's scale.
#[pyfunction]
pub fn quantize<'py>(
    x: &Object<'py>,
    scheme: &Object<'py>,
    tensor_amax: Option<f32>,
    packed: Flag,
    out: Option<(Object<'py>, Object<'py>)>,
) -> PyResult<(Object<'py>, Object<'py>, Option<f32>)> {
    let (py, inputs, scheme) = (x.py(), [Operand::input_or(x, DType::F32)?], scheme::parse(scheme)?);
    let (codes_spec, scales_spec) = infer::quantize(inputs[0].dtype, inputs[0].shape(), scheme).or_raise()?;
    let outs = [
        Operand::place(py, out.as_ref().map(|out| &out.0), &codes_spec, packed.0 && out.is_none())?,
        Operand::place(py, out.as_ref().map(|out| &out.1), &scales_spec, false)?,
    ];
    let tensor_scale = execute::fill_all(&inputs, (&outs, &[codes_spec, scales_spec]), |context, xs, ys| {
        let [codes, scales] = ys else { unreachable!("there are two outputs") };
        context.quantize_into(&xs[0], scheme, QuantizeOptions::new().tensor_amax(tensor_amax), codes, scales)
    })?;
    let (codes, scales) = match (out, outs) {
        (Some(out), _) => out,
        (None, [codes, scales]) => (codes.into_result_of(&inputs)?, scales.into_result_of(&inputs)?),
    };
    Ok((codes, scales, tensor_scale))
}

/// The values of the parts that `quantize` gives.
#[pyfunction]
pub fn dequantize<'py>(
    scheme: &Object<'py>,
    codes: &Object<'py>,
    scales: &Object<'py>,
    tensor_scale: Option<f32>,
    to: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let scheme = scheme::parse(scheme)?;
    let inputs = [Operand::input_or(codes, scheme.element)?, Operand::input_or(scales, scheme.scale_dtype)?];
    let spec = infer::dequantize(inputs[0].describe(), inputs[1].describe(), scheme, dtype::parse(to)?)
        .or_raise()?;
    let y = Operand::place(to.py(), out.as_ref(), &spec, false)?;
    execute::fill_all(&inputs, (std::slice::from_ref(&y), &[spec]), |context, xs, ys| {
        let parts = QuantizedView::new(scheme, xs[0].clone(), xs[1].clone()).with_tensor_scale(tensor_scale);
        context.dequantize_into(&parts, &mut ys[0])
    })?;
    out.map_or_else(|| y.into_result_of(&inputs), Ok)
}
