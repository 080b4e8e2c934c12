//! Block quantization, by its parts. `narrowcast._quantize` puts those together.

use narrowcast::{DType, QuantizeOptions, QuantizedView, infer};
use pyo3::prelude::*;

use crate::arguments::{Flag, random_bits};
use crate::call::{self, Destination};
use crate::objects::Object;
use crate::operand::Operand;
use crate::{dtype, scheme};

/// The codes, the scales and the tensor's scale. The factors are `tensor_amax` and `tensor_scale`, and the rounding is
/// `round_mode`, `seed` and `offset`.
#[pyfunction]
pub fn quantize<'py>(
    x: &Object<'py>,
    scheme: &Object<'py>,
    tensor_factors: (Option<f32>, Option<f32>),
    rounding: (String, Option<u64>, u64),
    packed: Flag,
    out: Option<(Object<'py>, Object<'py>)>,
) -> PyResult<(Object<'py>, Object<'py>, Option<f32>)> {
    let (x, scheme, bits) = (
        Operand::input_or(x, DType::F32)?,
        scheme::parse(scheme)?,
        random_bits(&rounding.0, rounding.1, rounding.2)?,
    );
    let (packed, (codes, scales)) = (packed.0 && out.is_none(), out.unzip());
    let options = QuantizeOptions::new().tensor_amax(tensor_factors.0).tensor_scale(tensor_factors.1);
    call::run_into_two(
        &x,
        [Destination::new(codes, packed)?, Destination::new(scales, false)?],
        |dtype, shape| infer::quantize(dtype, shape, scheme),
        |context, x, codes, scales| match bits {
            Some(bits) => context.quantize_stochastic_into(x, scheme, options, bits, codes, scales),
            None => context.quantize_into(x, scheme, options, codes, scales),
        },
    )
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
