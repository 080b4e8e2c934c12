//! Products with weights that stay packed.

use narrowcast::{Activations, DType, LinearOptions, Prepared, infer};
use narrowcast_foreign::memory;

use crate::call::run;
use crate::context::or_default;
use crate::narrowcast_status::NARROWCAST_BAD_ARGUMENT;
use crate::options::Options;
use crate::quantized::Parts;
use crate::status::{Failure, Result, guard};
use crate::*;

/// A matrix of weights, still packed, in the order in which `narrowcast_linear` reads it. It holds its own copy, works
/// with every context, and may be used by several threads at once.
pub struct narrowcast_prepared(Prepared);

/// What a product does to the values of `x`.
#[repr(C)]
pub enum narrowcast_activations {
    /// They stay as they are.
    NARROWCAST_ACTIVATIONS_FLOAT = 0,
    /// Each 32 neighbours in a row are rounded to integers from -127 to 127 under one scale, which is much faster.
    NARROWCAST_ACTIVATIONS_INT8 = 1,
}

/// The options of `narrowcast_linear`. Start from `NARROWCAST_LINEAR_OPTIONS_INIT`.
#[repr(C)]
pub struct narrowcast_linear_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// A `narrowcast_activations`.
    pub activations: i64,
}

impl Options for narrowcast_linear_options {
    type Rust = LinearOptions;

    fn convert(&self) -> Result<LinearOptions> {
        Ok(LinearOptions::new().activations(match self.activations {
            0 => Activations::Float,
            1 => Activations::Int8,
            other => {
                return Err(Failure(
                    NARROWCAST_BAD_ARGUMENT,
                    format!("`activations` is {other}; expected 0 or 1"),
                ));
            }
        }))
    }
}

/// # Safety
/// `slot` is null, or has room for a pointer.
unsafe fn hand_over(made: Prepared, slot: *mut *mut narrowcast_prepared) -> Result<()> {
    // SAFETY: as the caller promises.
    let slot = &mut unsafe { pointers::room("prepared", slot, 1) }?[0];
    slot.write(Box::into_raw(memory::boxed(narrowcast_prepared(made))?));
    Ok(())
}

/// Prepares a quantized matrix, which has a row for each output. Free the result with `narrowcast_prepared_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_prepare(
    context: *const narrowcast_context,
    q: *const narrowcast_quantized,
    prepared: *mut *mut narrowcast_prepared,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The input is done with before the result is written.
    guard(|| unsafe {
        let made = or_default(context)?.prepare(&Parts::read(q)?.borrow()?)?;
        hand_over(made, prepared)
    })
}

/// Like `narrowcast_prepare`, for a matrix of f32, f16 or bf16.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_prepare_plain(
    context: *const narrowcast_context,
    w: *const narrowcast_tensor,
    prepared: *mut *mut narrowcast_prepared,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The input is done with before the result is written.
    guard(|| unsafe {
        let made = run(context, &[("w", w)], &[], |context, xs, _| context.prepare_plain(&xs[0]))?;
        hand_over(made, prepared)
    })
}

/// Frees prepared weights. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_prepared_free(w: *mut narrowcast_prepared) {
    if !w.is_null() {
        // SAFETY: it came from `hand_over`, and the caller is done with it.
        drop(unsafe { Box::from_raw(w) });
    }
}

/// What `narrowcast_prepared_describe` tells.
#[repr(C)]
pub struct narrowcast_prepared_description {
    /// The rows of the weights, one for each output.
    pub rows: usize,
    /// Their columns, one for each input.
    pub columns: usize,
    /// The bytes that they hold.
    pub nbytes: usize,
    /// A `narrowcast_activations`: int8 if they take those, and otherwise float.
    pub fastest_activations: i64,
}

/// The shape and the size of prepared weights, and the activations that they take.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_prepared_describe(
    w: *const narrowcast_prepared,
    result: *mut narrowcast_prepared_description,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let w = &pointers::one("w", w)?.0;
        let ([rows, columns], fastest_activations) = (w.shape(), w.takes(Activations::Int8).into());
        let description =
            narrowcast_prepared_description { rows, columns, nbytes: w.nbytes(), fastest_activations };
        pointers::room("result", result, 1)?[0].write(description);
        Ok(())
    })
}

/// `x` times the transpose of `w`, plus `bias`, which may be null. It is summed in f32, and rounded once to the type of
/// `out`. That has the shape of `x`, except that its last axis has an element for each row of `w`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_linear(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    w: *const narrowcast_prepared,
    bias: *const narrowcast_tensor,
    options: *const narrowcast_linear_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say, and `w` is the library's own memory.
    guard(|| unsafe {
        let (w, options) = (&pointers::one("w", w)?.0, Options::read(options)?);
        let inputs = &[("x", x), ("bias", bias)][..1 + usize::from(!bias.is_null())];
        run(context, inputs, &[("out", out)], |context, xs, ys| {
            context.linear_into(&xs[0], w, xs.get(1), options, &mut ys[0])
        })
    })
}

/// That result, in the type of `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_linear(
    x: *const narrowcast_tensor,
    w: *const narrowcast_prepared,
    bias: *const narrowcast_tensor,
    options: *const narrowcast_linear_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the result is borrowed.
    guard(|| unsafe {
        let (dtype, shape) = pointers::one("x", x)?.describe()?;
        let bias = pointers::optional("bias", bias)?.map(|bias| bias.describe()).transpose()?;
        let bias = bias.as_ref().map(|(dtype, shape)| (*dtype, &shape[..]));
        let spec = infer::linear((dtype, &shape), &pointers::one("w", w)?.0, bias, Options::read(options)?)?;
        pointers::room("result", result, 1)?[0].write((&spec).into());
        Ok(())
    })
}

/// Like `narrowcast_gather`, from prepared weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_gather_prepared(
    context: *const narrowcast_context,
    w: *const narrowcast_prepared,
    ids: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say, and `w` is the library's own memory.
    guard(|| unsafe {
        let w = &pointers::one("w", w)?.0;
        run(context, &[("ids", ids)], &[("out", out)], |context, xs, ys| {
            context.gather_prepared_into(w, &xs[0], &mut ys[0])
        })
    })
}

/// Those rows in the `narrowcast_dtype` `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_gather_prepared(
    w: *const narrowcast_prepared,
    ids: *const narrowcast_tensor,
    to: i32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the result is borrowed.
    guard(|| unsafe {
        let (dtype, shape) = pointers::one("ids", ids)?.describe()?;
        let spec = infer::gather_prepared(&pointers::one("w", w)?.0, (dtype, &shape), DType::from_onnx(to)?)?;
        pointers::room("result", result, 1)?[0].write((&spec).into());
        Ok(())
    })
}
