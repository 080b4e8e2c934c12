//! Quantizing and dequantizing.

use narrowcast::{Context, QuantizeOptions, QuantizedView, RandomBits, Scheme, TensorView, TensorViewMut};
use narrowcast_foreign::PerOperand;

use crate::call::{Named, run};
use crate::options::Options;
use crate::status::guard;
use crate::*;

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

/// DynamicQuantizeLinear: `out` is `NARROWCAST_UINT8`, with the shape of `x`. It also sets `scale` and `zero_point`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dynamic_quantize_linear(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
    scale: *mut f32,
    zero_point: *mut u8,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The tensors are done with before the factors are written.
    guard(|| unsafe {
        pointers::check("scale", scale, 1)?;
        pointers::check("zero_point", zero_point, 1)?;
        let found = run(context, &[("x", x)], &[("out", out)], |context, xs, ys| {
            context.dynamic_quantize_linear_into(&xs[0], &mut ys[0])
        })?;
        scale.write(found.0);
        zero_point.write(found.1);
        Ok(())
    })
}

fn linear_inputs(
    x: *const narrowcast_tensor,
    scale: *const narrowcast_tensor,
    zero_point: *const narrowcast_tensor,
) -> PerOperand<Named<narrowcast_tensor>> {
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
    // SAFETY: the caller's pointers are what they say.
    unsafe { quantize(context, x, (scheme, options), (codes, scales, tensor_scale), Context::quantize_into) }
}

/// Like `narrowcast_quantize`, with the same scales, but it rounds as `narrowcast_cast_stochastic` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_stochastic(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    scheme: *const narrowcast_scheme,
    options: *const narrowcast_quantize_options,
    seed: u64,
    offset: u64,
    codes: *const narrowcast_output,
    scales: *const narrowcast_output,
    tensor_scale: *mut f32,
) -> narrowcast_status {
    let bits = RandomBits::new(seed).skip(offset);
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        quantize(
            context,
            x,
            (scheme, options),
            (codes, scales, tensor_scale),
            |context, x, scheme, options, codes, scales| {
                context.quantize_stochastic_into(x, scheme, options, bits, codes, scales)
            },
        )
    }
}

/// # Safety
/// The pointers are null, or what their types say.
unsafe fn quantize(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    (scheme, options): (*const narrowcast_scheme, *const narrowcast_quantize_options),
    (codes, scales, tensor_scale): (*const narrowcast_output, *const narrowcast_output, *mut f32),
    operator: impl FnOnce(
        &Context,
        &TensorView<'_>,
        Scheme,
        QuantizeOptions,
        &mut TensorViewMut<'_>,
        &mut TensorViewMut<'_>,
    ) -> narrowcast::Result<Option<f32>>,
) -> narrowcast_status {
    // SAFETY: as the caller promises. The tensors are done with before `tensor_scale` is written.
    guard(|| unsafe {
        let (scheme, options) = (Options::require("scheme", scheme)?, Options::read(options)?);
        if scheme.has_tensor_scale() || !tensor_scale.is_null() {
            pointers::check("tensor_scale", tensor_scale, 1)?;
        }
        let found = run(context, &[("x", x)], &[("codes", codes), ("scales", scales)], |context, xs, ys| {
            let [codes, scales] = ys else { unreachable!("there are two outputs") };
            operator(context, &xs[0], scheme, options, codes, scales)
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
        let tensor_scale = (scheme.has_tensor_scale() || tensor_scale != 1.0).then_some(tensor_scale);
        run(context, &[("codes", codes), ("scales", scales)], &[("out", out)], |context, xs, ys| {
            let parts = QuantizedView::new(scheme, xs[0].try_clone()?, xs[1].try_clone()?);
            context.dequantize_into(&parts.with_tensor_scale(tensor_scale), &mut ys[0])
        })
    })
}
