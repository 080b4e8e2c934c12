//! Block quantization, by its parts. `narrowcast._quantize` puts those together.

use narrowcast::{DType, QuantizeOptions, QuantizedView, infer};
use pyo3::prelude::*;

use crate::arguments::Flag;
use crate::call::{self, Destination};
use crate::objects::Object;
use crate::operand::{Operand, describe};
use crate::{dtype, execute, scheme};

/// The codes, the scales and the tensor's scale.
#[pyfunction]
pub fn quantize<'py>(
    x: &Object<'py>,
    scheme: &Object<'py>,
    tensor_amax: Option<f32>,
    tensor_scale: Option<f32>,
    packed: Flag,
    out: Option<(Object<'py>, Object<'py>)>,
) -> PyResult<(Object<'py>, Object<'py>, Option<f32>)> {
    let (py, inputs, scheme) = (x.py(), [Operand::input_or(x, DType::F32)?], scheme::parse(scheme)?);
    let (packed, (codes, scales)) = (packed.0 && out.is_none(), out.unzip());
    let (codes, scales) = (Destination::new(codes, packed)?, Destination::new(scales, false)?);
    let specs: [_; 2] = describe(&inputs, |xs| infer::quantize(xs[0].0, xs[0].1, scheme))?.into();
    let places = [codes.place(py, &specs[0], None)?, scales.place(py, &specs[1], None)?];
    let options = QuantizeOptions::new().tensor_amax(tensor_amax).tensor_scale(tensor_scale);
    let tensor_scale = execute::fill(py, &inputs, (&places, &specs), None, |context, xs, ys| {
        let [codes, scales] = ys else { unreachable!("there are two outputs") };
        context.quantize_into(&xs[0], scheme, options, codes, scales)
    })?;
    let [codes_place, scales_place] = places;
    Ok((codes.into_result(codes_place, &inputs)?, scales.into_result(scales_place, &inputs)?, tensor_scale))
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
    let (to, out) = (dtype::parse(to)?, Destination::new(out, false)?);
    call::run(
        &inputs,
        out,
        |xs| infer::dequantize(xs[0], xs[1], scheme, to),
        |context, xs, y| {
            let parts = QuantizedView::new(scheme, xs[0].try_clone()?, xs[1].try_clone()?)
                .with_tensor_scale(tensor_scale);
            context.dequantize_into(&parts, y)
        },
    )
}
