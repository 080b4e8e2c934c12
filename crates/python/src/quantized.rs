//! What takes a `Quantized`, which arrives as its parts.

use narrowcast::{ConcatOptions, DType, QuantizedView, TensorView, infer};
use narrowcast_checkpoint::save::Quantization;
use narrowcast_foreign::memory;
use pyo3::prelude::*;

use crate::arguments::Flag;
use crate::call::{self, Destination};
use crate::objects::Object;
use crate::operand::Operand;
use crate::scheme::Scheme;
use crate::{dtype, execute};

/// NVFP4's scale for the tensor; or else a checkpoint's global scale, which divides.
pub type TensorFactors = (Option<f32>, Option<f32>);

/// Those of a `Quantized`: its scheme, codes, scales and factors.
#[derive(FromPyObject)]
pub struct Parts<'py>(Scheme, Object<'py>, Object<'py>, TensorFactors);

impl<'py> Parts<'py> {
    /// The codes and the scales, once they are known to fit each other and the scheme.
    pub fn validated(&self) -> PyResult<[Operand<'py>; 2]> {
        let (inputs, own) = (self.operands()?, self.quantization());
        execute::fill(self.1.py(), &inputs, (&[], &[]), None, |_, xs, _| view(own, xs)?.validate())?;
        Ok(inputs)
    }

    /// All but the tensors.
    pub fn quantization(&self) -> Quantization {
        let Self(Scheme(scheme), _, _, (tensor_scale, global_scale)) = *self;
        Quantization { scheme, tensor_scale, global_scale }
    }

    pub fn operands(&self) -> PyResult<[Operand<'py>; 2]> {
        let Self(Scheme(scheme), codes, scales, _) = self;
        Ok([Operand::input_or(codes, scheme.element)?, Operand::input_or(scales, scheme.scale_dtype)?])
    }
}

pub fn view<'a>(own: Quantization, xs: &[TensorView<'a>]) -> narrowcast::Result<QuantizedView<'a>> {
    let q = QuantizedView::new(own.scheme, xs[0].try_clone()?, xs[1].try_clone()?);
    Ok(q.with_tensor_scale(own.tensor_scale).with_global_scale(own.global_scale))
}

/// Without `to`, the type is that of `out`, or else float32.
#[pyfunction]
pub fn dequantize<'py>(
    parts: Parts<'py>,
    to: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (inputs, own, to) = (parts.operands()?, parts.quantization(), to.map(dtype::parse).transpose()?);
    let out = Destination::new(out, false)?;
    let to = out.dtype_or(to)?.unwrap_or(DType::F32);
    call::run(
        &inputs,
        out,
        |xs| infer::dequantize(xs[0], xs[1], own.scheme, to),
        |context, xs, y| context.dequantize_into(&view(own, xs)?, y),
    )
}

#[pyfunction]
pub fn gather<'py>(
    parts: Parts<'py>,
    ids: &Object<'py>,
    to: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let ([codes, scales], own, to) = (parts.operands()?, parts.quantization(), dtype::parse(to)?);
    call::run(
        &[codes, scales, Operand::input_or(ids, DType::I64)?],
        Destination::new(out, false)?,
        |xs| infer::gather(xs[0], xs[1], own.scheme, xs[2], to),
        |context, xs, y| context.gather_into(&view(own, xs)?, &xs[2], y),
    )
}

/// The codes, the scales and the scheme of at least one part, joined.
#[pyfunction]
pub fn concat_quantized<'py>(
    py: Python<'py>,
    parts: Vec<Parts<'py>>,
    axis: i64,
    new_axis: Flag,
    out: Option<(Object<'py>, Object<'py>)>,
) -> PyResult<(Object<'py>, Object<'py>, Scheme)> {
    let inputs = parts.iter().map(Parts::operands).collect::<PyResult<Vec<_>>>()?.into_flattened();
    let (all, options) = (
        Vec::from_iter(parts.iter().map(Parts::quantization)),
        ConcatOptions::new().axis(axis).new_axis(new_axis.0),
    );
    let (codes, scales) = out.unzip();
    let is_packed = codes.is_none() && inputs.first().is_some_and(|first| first.packed.is_some());
    let outs = [Destination::new(codes, is_packed)?, Destination::new(scales, false)?];
    let (scheme, codes, scales) = execute::fill(py, &inputs, (&[], &[]), None, |_, xs, _| {
        infer::concat_quantized(&views(&all, xs)?, options)
    })?;
    call::run_into_two(&inputs, outs, (codes, scales), |context, xs, codes, scales| {
        context.concat_quantized_into(&views(&all, xs)?, options, codes, scales).map(|()| Scheme(scheme))
    })
}

fn views<'a>(all: &[Quantization], xs: &[TensorView<'a>]) -> narrowcast::Result<Vec<QuantizedView<'a>>> {
    memory::try_collect(all.iter().zip(xs.chunks(2)).map(|(&own, xs)| view(own, xs)))
}
