//! QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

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
