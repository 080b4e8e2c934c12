//! Block quantization, by its parts. `narrowcast._quantize` puts those together.

use narrowcast::{DType, QuantizeOptions, QuantizedView, ScaleRule, TensorView, infer};
use narrowcast_checkpoint::layouts::weight::with_divisor;
use pyo3::prelude::*;

use crate::arguments::{Flag, random_bits};
use crate::call::{self, Destination};
use crate::error::OrRaise;
use crate::objects::Object;
use crate::operand::Operand;
use crate::scheme::Scheme;
use crate::{dtype, execute, scheme};

/// NVFP4's scale for the tensor; and if that only stands for the reciprocal of a checkpoint's global scale, the latter.
pub type TensorFactors = (Option<f32>, Option<f32>);

/// Those of a `Quantized`: its scheme, codes, scales and factors.
#[derive(FromPyObject)]
pub struct Parts<'py>(pub Scheme, pub Object<'py>, pub Object<'py>, pub TensorFactors);

impl<'py> Parts<'py> {
    /// The codes and the scales, once they are known to fit each other and the scheme.
    pub fn validated(&self) -> PyResult<[Operand<'py>; 2]> {
        let (Self(Scheme(scheme), .., (tensor_scale, _)), inputs) = (self, self.operands()?);
        execute::fill(self.1.py(), &inputs, (&[], &[]), None, |_, xs, _| {
            view(*scheme, xs, *tensor_scale)?.validate()
        })?;
        Ok(inputs)
    }

    fn operands(&self) -> PyResult<[Operand<'py>; 2]> {
        let Self(Scheme(scheme), codes, scales, _) = self;
        Ok([Operand::input_or(codes, scheme.element)?, Operand::input_or(scales, scheme.scale_dtype)?])
    }
}

fn view<'a>(
    scheme: narrowcast::Scheme,
    xs: &[TensorView<'a>],
    tensor_scale: Option<f32>,
) -> narrowcast::Result<QuantizedView<'a>> {
    Ok(QuantizedView::new(scheme, xs[0].try_clone()?, xs[1].try_clone()?).with_tensor_scale(tensor_scale))
}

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
    let outs = [Destination::new(codes, packed)?, Destination::new(scales, false)?];
    let threaded = execute::search_context(&x, scheme.scale_rule == ScaleRule::Search)?;
    call::run_into_two(
        &x,
        outs,
        |dtype, shape| infer::quantize(dtype, shape, scheme),
        |context, x, codes, scales| match (threaded.as_ref().unwrap_or(context), bits) {
            (context, Some(bits)) => {
                context.quantize_stochastic_into(x, scheme, options, bits, codes, scales)
            }
            (context, None) => context.quantize_into(x, scheme, options, codes, scales),
        },
    )
}

/// The least and the greatest largest magnitude that `tensor_scale` holds well.
#[pyfunction]
pub fn tensor_amax_range(tensor_scale: f32, scheme: Scheme) -> PyResult<(f32, f32)> {
    Ok(narrowcast::tensor_amax_range(tensor_scale, scheme.0).or_raise()?.into_inner())
}

/// The values of the parts that `quantize` gives.
#[pyfunction]
pub fn dequantize<'py>(
    parts: Parts<'py>,
    to: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (inputs, Parts(Scheme(scheme), .., (tensor_scale, global_scale))) = (parts.operands()?, parts);
    let (to, out) = (dtype::parse(to)?, Destination::new(out, false)?);
    call::run(
        &inputs,
        out,
        |xs| infer::dequantize(xs[0], xs[1], scheme, to),
        |context, xs, y| {
            let parts = view(scheme, xs, tensor_scale)?;
            match global_scale {
                Some(divisor) => {
                    with_divisor(context, parts, divisor, |parts| context.dequantize_into(parts, y))
                }
                None => context.dequantize_into(&parts, y),
            }
        },
    )
}

/// The factors are as for `quantize`.
#[pyfunction]
pub fn fake_quantize<'py>(
    x: &Object<'py>,
    scheme: Scheme,
    tensor_factors: (Option<f32>, Option<f32>),
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let options = QuantizeOptions::new().tensor_amax(tensor_factors.0).tensor_scale(tensor_factors.1);
    let (inputs, out) = ([Operand::input_or(x, DType::F32)?], Destination::new(out, false)?);
    let threaded = execute::search_context(&inputs[0], scheme.0.scale_rule == ScaleRule::Search)?;
    call::run(
        &inputs,
        out,
        |xs| infer::fake_quantize(xs[0].0, xs[0].1, scheme.0),
        |context, xs, y| {
            threaded.as_ref().unwrap_or(context).fake_quantize_into(&xs[0], scheme.0, options, y)
        },
    )
}
