//! Quantizing and dequantizing.

use narrowcast::{Context, DType, QuantizedView, ScaleRule, TensorView, TensorViewMut};
use narrowcast_foreign::{PerAxis, RawTensor};

use crate::context::or_default;
use crate::narrowcast_status::NARROWCAST_BAD_DTYPE;
use crate::operators::overlap;
use crate::options::Options;
use crate::status::{Failure, Result, guard};
use crate::*;

/// Runs an operator on several tensors of numbers, each with its name for messages.
///
/// # Safety
/// The pointers are null, or what their types say.
unsafe fn run<R>(
    context: *const narrowcast_context,
    inputs: &[(&str, *const narrowcast_tensor)],
    outs: &[(&str, *const narrowcast_output)],
    operator: impl FnOnce(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> narrowcast::Result<R>,
) -> Result<R> {
    let refuse_strings = |name, dtype| match dtype == DType::String.to_onnx() {
        true => Err(Failure(NARROWCAST_BAD_DTYPE, format!("`{name}` holds strings; expected numbers"))),
        false => Ok(()),
    };
    // SAFETY: as the caller promises; and the outputs are borrowed only once they are known to be apart.
    unsafe {
        let mut places = PerAxis::<(&str, RawTensor)>::new();
        for &(name, input) in inputs {
            let input = pointers::one(name, input)?;
            refuse_strings(name, input.dtype)?;
            places.push((name, input.locate()?));
        }
        for &(name, out) in outs {
            let out = pointers::one(name, out)?;
            refuse_strings(name, out.dtype)?;
            let place = out.locate()?;
            if let Some((other, _)) = places.iter().find(|(_, other)| other.overlaps(&place)) {
                return Err(overlap(&format!("`{other}`"), &format!("`{name}`")));
            }
            places.push((name, place));
        }
        let (xs, ys) = places.split_at(inputs.len());
        let xs: PerAxis<_> = xs.iter().map(|(_, x)| x.view()).collect::<narrowcast::Result<_>>()?;
        let mut ys: PerAxis<_> = ys.iter().map(|(_, y)| y.view_mut()).collect::<narrowcast::Result<_>>()?;
        Ok(operator(or_default(context)?, &xs, &mut ys)?)
    }
}

/// QuantizeLinear: `out` has the shape of `x`. `zero_point` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_linear(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    scale: *const narrowcast_tensor,
    zero_point: *const narrowcast_tensor,
    options: *const narrowcast_quantize_linear_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run(context, &linear_inputs(x, scale, zero_point), &[("out", out)], |context, xs, ys| {
            context.quantize_linear_into(&xs[0], &xs[1], xs.get(2), options, &mut ys[0])
        })
    })
}

/// DequantizeLinear: `out` has the shape of `x`. `zero_point` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dequantize_linear(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    scale: *const narrowcast_tensor,
    zero_point: *const narrowcast_tensor,
    options: *const narrowcast_dequantize_linear_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run(context, &linear_inputs(x, scale, zero_point), &[("out", out)], |context, xs, ys| {
            context.dequantize_linear_into(&xs[0], &xs[1], xs.get(2), options, &mut ys[0])
        })
    })
}

fn linear_inputs(
    x: *const narrowcast_tensor,
    scale: *const narrowcast_tensor,
    zero_point: *const narrowcast_tensor,
) -> PerAxis<(&'static str, *const narrowcast_tensor)> {
    [("x", x), ("scale", scale)]
        .into_iter()
        .chain((!zero_point.is_null()).then_some(("zero_point", zero_point)))
        .collect()
}

/// Finds a scale for each block of `x`, and the nearest code for each element. The outputs are as inference
/// gives them. `tensor_scale` gets NVFP4's factor of all the scales; for other schemes it gets 1, or may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    scheme: *const narrowcast_scheme,
    options: *const narrowcast_quantize_options,
    codes: *const narrowcast_output,
    scales: *const narrowcast_output,
    tensor_scale: *mut f32,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The tensors are done with before `tensor_scale` is written.
    guard(|| unsafe {
        let (scheme, options) = (Options::require("scheme", scheme)?, Options::read(options)?);
        if scheme.scale_rule == ScaleRule::TwoLevel || !tensor_scale.is_null() {
            pointers::check("tensor_scale", tensor_scale, 1)?;
        }
        let found = run(context, &[("x", x)], &[("codes", codes), ("scales", scales)], |context, xs, ys| {
            let [codes, scales] = ys else { unreachable!("there are two outputs") };
            context.quantize_into(&xs[0], scheme, options, codes, scales)
        })?;
        if !tensor_scale.is_null() {
            tensor_scale.write(found.unwrap_or(1.0));
        }
        Ok(())
    })
}

/// The values of what `narrowcast_quantize` gave, in the type of `out`, which has the shape of `codes`.
/// `tensor_scale` is 1 for a scheme that has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dequantize(
    context: *const narrowcast_context,
    scheme: *const narrowcast_scheme,
    codes: *const narrowcast_tensor,
    scales: *const narrowcast_tensor,
    tensor_scale: f32,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let scheme = Options::require("scheme", scheme)?;
        let tensor_scale =
            (scheme.scale_rule == ScaleRule::TwoLevel || tensor_scale != 1.0).then_some(tensor_scale);
        run(context, &[("codes", codes), ("scales", scales)], &[("out", out)], |context, xs, ys| {
            let parts = QuantizedView::new(scheme, xs[0].clone(), xs[1].clone());
            context.dequantize_into(&parts.with_tensor_scale(tensor_scale), &mut ys[0])
        })
    })
}
