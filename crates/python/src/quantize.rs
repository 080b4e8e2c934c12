//! Block quantization, by its parts. `narrowcast._quantize` puts those together.

use narrowcast::{DType, QuantizeOptions, infer};
use narrowcast_foreign::PerOperand;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Flag, random_bits};
use crate::call::{self, Destination};
use crate::error::OrRaise;
use crate::execute;
use crate::objects::Object;
use crate::operand::{Operand, describe};
use crate::scheme::Scheme;

/// `tensor_amax`, `tensor_scale` and `importance`.
#[derive(FromPyObject)]
pub struct Hints<'py>(Option<f32>, Option<f32>, Option<Object<'py>>);

impl<'py> Hints<'py> {
    /// `x` and any importance, and the options.
    fn with(&self, x: &Object<'py>) -> PyResult<(PerOperand<Operand<'py>>, QuantizeOptions)> {
        let inputs = [x].into_iter().chain(&self.2).map(|input| Operand::input_or(input, DType::F32));
        Ok((
            inputs.collect::<PyResult<_>>()?,
            QuantizeOptions::new().tensor_amax(self.0).tensor_scale(self.1),
        ))
    }
}

/// The codes, the scales and the tensor's scale. The rounding is `round_mode`, `seed` and `offset`.
#[pyfunction]
pub fn quantize<'py>(
    x: &Object<'py>,
    scheme: Scheme,
    hints: Hints<'py>,
    rounding: (String, Option<u64>, u64),
    packed: Flag,
    out: Option<(Object<'py>, Object<'py>)>,
) -> PyResult<(Object<'py>, Object<'py>, Option<f32>)> {
    let ((inputs, options), Scheme(scheme)) = (hints.with(x)?, scheme);
    let bits = random_bits(&rounding.0, rounding.1, rounding.2)?;
    if bits.is_some() && inputs.len() > 1 {
        return Err(PyValueError::new_err("importance is only for round_mode='nearest'"));
    }
    let (packed, (codes, scales)) = (packed.0 && out.is_none(), out.unzip());
    let outs = [Destination::new(codes, packed)?, Destination::new(scales, false)?];
    let threaded = execute::search_context(&inputs[0], scheme)?;
    let specs = describe(&inputs, |xs| infer::quantize(xs[0].0, xs[0].1, scheme))?;
    call::run_into_two(&inputs, outs, specs, |context, xs, codes, scales| {
        match (threaded.as_ref().unwrap_or(context), bits) {
            (context, Some(bits)) => {
                context.quantize_stochastic_into(&xs[0], scheme, options, bits, codes, scales)
            }
            (context, None) => {
                context.quantize_weighted_into(&xs[0], scheme, options, xs.get(1), codes, scales)
            }
        }
    })
}

/// The least and the greatest largest magnitude that `tensor_scale` holds well.
#[pyfunction]
pub fn tensor_amax_range(tensor_scale: f32, scheme: Scheme) -> PyResult<(f32, f32)> {
    Ok(narrowcast::tensor_amax_range(tensor_scale, scheme.0).or_raise()?.into_inner())
}

#[pyfunction]
pub fn fake_quantize<'py>(
    x: &Object<'py>,
    scheme: Scheme,
    hints: Hints<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let ((inputs, options), out) = (hints.with(x)?, Destination::new(out, false)?);
    let threaded = execute::search_context(&inputs[0], scheme.0)?;
    call::run(
        &inputs,
        out,
        |xs| infer::fake_quantize(xs[0].0, xs[0].1, scheme.0),
        |context, xs, y| {
            threaded.as_ref().unwrap_or(context).fake_quantize_weighted_into(
                &xs[0],
                scheme.0,
                options,
                xs.get(1),
                y,
            )
        },
    )
}
