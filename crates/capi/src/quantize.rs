//! Block quantization.

use narrowcast::{Context, QuantizeOptions, RandomBits, Scheme, TensorView, TensorViewMut};

use crate::call::run;
use crate::options::Options;
use crate::quantized::or_no_scales;
use crate::status::guard;
use crate::*;

/// Finds a scale for each block of `x`, and the nearest code for each element. The outputs are as inference
/// gives them. `tensor_scale` gets NVFP4's factor of all the scales; for other schemes it gets 1, or may be null.
/// A GGUF format has no scales apart from its codes, so there `scales` may be null.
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
    unsafe {
        narrowcast_quantize_weighted(
            context,
            x,
            scheme,
            options,
            std::ptr::null(),
            codes,
            scales,
            tensor_scale,
        )
    }
}

/// Like `narrowcast_quantize`. `importance` is null; or for a GGUF format, a float for each column that says how much the
/// error there matters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_weighted(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    scheme: *const narrowcast_scheme,
    options: *const narrowcast_quantize_options,
    importance: *const narrowcast_tensor,
    codes: *const narrowcast_output,
    scales: *const narrowcast_output,
    tensor_scale: *mut f32,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        quantize(
            context,
            [x, importance],
            (scheme, options),
            (codes, scales, tensor_scale),
            |context, xs, scheme, options, codes, scales| {
                context.quantize_weighted_into(&xs[0], scheme, options, xs.get(1), codes, scales)
            },
        )
    }
}

/// The values that quantizing and then dequantizing would give. `out` has the type and the shape of `x`, and the other
/// arguments are those of `narrowcast_quantize_weighted`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_fake_quantize(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    scheme: *const narrowcast_scheme,
    options: *const narrowcast_quantize_options,
    importance: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let (scheme, options) = (Options::require("scheme", scheme)?, Options::read(options)?);
        let inputs = &[("x", x), ("importance", importance)][..1 + usize::from(!importance.is_null())];
        run(context, inputs, &[("out", out)], |context, xs, ys| {
            context.fake_quantize_weighted_into(&xs[0], scheme, options, xs.get(1), &mut ys[0])
        })
    })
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
            [x, std::ptr::null()],
            (scheme, options),
            (codes, scales, tensor_scale),
            |context, xs, scheme, options, codes, scales| {
                context.quantize_stochastic_into(&xs[0], scheme, options, bits, codes, scales)
            },
        )
    }
}

/// # Safety
/// The pointers are null, or what their types say.
unsafe fn quantize(
    context: *const narrowcast_context,
    [x, importance]: [*const narrowcast_tensor; 2],
    (scheme, options): (*const narrowcast_scheme, *const narrowcast_quantize_options),
    (codes, scales, tensor_scale): (*const narrowcast_output, *const narrowcast_output, *mut f32),
    operator: impl FnOnce(
        &Context,
        &[TensorView<'_>],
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
        let inputs = &[("x", x), ("importance", importance)][..1 + usize::from(!importance.is_null())];
        let found = run(
            context,
            inputs,
            &[("codes", codes), ("scales", or_no_scales(scales, scheme, &narrowcast_output::NO_SCALES))],
            |context, xs, ys| {
                let [codes, scales] = ys else { unreachable!("there are two outputs") };
                operator(context, xs, scheme, options, codes, scales)
            },
        )?;
        if !tensor_scale.is_null() {
            tensor_scale.write(found.unwrap_or(1.0));
        }
        Ok(())
    })
}
