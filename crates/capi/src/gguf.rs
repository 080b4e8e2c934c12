//! GGUF's block formats.

use narrowcast::{DType, GgufFormat, infer};

use crate::call::{run, run_unary};
use crate::infer::infer_one;
use crate::status::guard;
use crate::*;

/// GGUF's block formats, by their numbers in `ggml_type`.
#[repr(C)]
#[expect(missing_docs, reason = "the manual describes them")]
pub enum narrowcast_gguf_format {
    NARROWCAST_GGUF_Q4_0 = 2,
    NARROWCAST_GGUF_Q4_1 = 3,
    NARROWCAST_GGUF_Q5_0 = 6,
    NARROWCAST_GGUF_Q5_1 = 7,
    NARROWCAST_GGUF_Q8_0 = 8,
    NARROWCAST_GGUF_Q2_K = 10,
    NARROWCAST_GGUF_Q3_K = 11,
    NARROWCAST_GGUF_Q4_K = 12,
    NARROWCAST_GGUF_Q5_K = 13,
    NARROWCAST_GGUF_Q6_K = 14,
    NARROWCAST_GGUF_IQ4_NL = 20,
    NARROWCAST_GGUF_IQ4_XS = 23,
    NARROWCAST_GGUF_MXFP4 = 39,
    NARROWCAST_GGUF_NVFP4 = 40,
    NARROWCAST_GGUF_Q8_1 = 9,
    NARROWCAST_GGUF_Q8_K = 15,
    NARROWCAST_GGUF_Q1_0 = 41,
    NARROWCAST_GGUF_Q2_0 = 42,
    NARROWCAST_GGUF_TQ1_0 = 34,
    NARROWCAST_GGUF_TQ2_0 = 35,
    NARROWCAST_GGUF_IQ1_S = 19,
    NARROWCAST_GGUF_IQ1_M = 29,
    NARROWCAST_GGUF_IQ2_XXS = 16,
    NARROWCAST_GGUF_IQ2_XS = 17,
    NARROWCAST_GGUF_IQ2_S = 22,
    NARROWCAST_GGUF_IQ3_XXS = 18,
    NARROWCAST_GGUF_IQ3_S = 21,
    NARROWCAST_GGUF_F8_E4M3 = 43,
}

/// Quantizes each row of `x` to a `narrowcast_gguf_format`, with the bytes that ggml gives. `out` is as inference gives
/// it. `importance` is a float for each column, or null. A value that the format cannot hold is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_gguf(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    format: u32,
    importance: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let (format, inputs) = (GgufFormat::from_ggml(format)?, [("x", x), ("importance", importance)]);
        run(context, &inputs[..1 + usize::from(!importance.is_null())], &[("out", out)], |context, xs, ys| {
            context.quantize_gguf_into(&xs[0], format, xs.get(1), &mut ys[0])
        })
    })
}

/// The values of the blocks `x`, which are `NARROWCAST_UINT8`, in the type of `out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dequantize_gguf(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    format: u32,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let format = GgufFormat::from_ggml(format)?;
        run_unary(context, x, out, |context, x, out| context.dequantize_gguf_into(x, format, out))
    })
}

/// The bytes of `x` in a `narrowcast_gguf_format`. They have its shape, with the bytes of a row as the last axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_quantize_gguf(
    x: *const narrowcast_tensor,
    format: u32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        infer_one(x, result, |dtype, shape| {
            Ok(infer::quantize_gguf(dtype, shape, GgufFormat::from_ggml(format)?)?)
        })
    }
}

/// The values of the blocks `x`, in the `narrowcast_dtype` `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_dequantize_gguf(
    x: *const narrowcast_tensor,
    format: u32,
    to: i32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        infer_one(x, result, |dtype, shape| {
            Ok(infer::dequantize_gguf(dtype, shape, GgufFormat::from_ggml(format)?, DType::from_onnx(to)?)?)
        })
    }
}
