//! ONNX's Pack, Unpack, BitCast and DequantizePacked.

use narrowcast::{DType, GgufFormat, PackOptions, infer};

use crate::call::run_unary;
use crate::infer::infer_one;
use crate::options::Options;
use crate::status::{Result, guard};
use crate::*;

/// The attributes of Pack and Unpack. Start from `NARROWCAST_PACK_OPTIONS_INIT`, and set either `bits`, or both `radix`
/// and `group_size`.
#[repr(C)]
pub struct narrowcast_pack_options {
    /// The size of this struct in the caller's header.
    pub struct_size: usize,
    /// The bits of a code, from 1 to 8; or 0.
    pub bits: i64,
    /// What every code is below, from 2 to 256; or 0.
    pub radix: i64,
    /// How many codes are stored as the digits of one number; or 0.
    pub group_size: i64,
    /// The axis along which codes are packed. A negative one counts from the end.
    pub axis: i64,
}

impl Options for narrowcast_pack_options {
    type Rust = PackOptions;

    fn convert(&self) -> Result<PackOptions> {
        let [bits, radix, group_size] =
            [self.bits, self.radix, self.group_size].map(|value| (value != 0).then_some(value));
        Ok(PackOptions::new().bits(bits).radix(radix).group_size(group_size).axis(self.axis))
    }
}

/// ONNX's Pack, from `NARROWCAST_UINT8` codes to words of the type of `out`, which is that or `NARROWCAST_UINT32`.
/// A code that does not fit is an error, after which the bytes of `out` are unspecified.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_pack_codes(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_pack_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::require("options", options)?;
        run_unary(context, x, out, |context, x, out| context.pack_codes_into(x, options, out))
    })
}

/// ONNX's Unpack, for as many codes as `out` has along the axis. A group whose number is too large for its digits is an
/// error, after which the bytes of `out` are unspecified.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_unpack_codes(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_pack_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::require("options", options)?;
        run_unary(context, x, out, |context, x, out| context.unpack_codes_into(x, options, out))
    })
}

/// ONNX's BitCast, to the type of `out`, which is as wide as that of `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_bit_cast(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe { run_unary(context, x, out, |context, x, out| context.bit_cast_into(x, out)) })
}

/// ONNX's DequantizePacked: the values of `x`, which is the bytes of blocks in a `narrowcast_gguf_format` along one axis.
/// `out` gives their shape and their type, which may also be `NARROWCAST_DOUBLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dequantize_packed(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    format: u32,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let format = GgufFormat::from_ggml(format)?;
        run_unary(context, x, out, |context, x, out| context.dequantize_packed_into(x, format, out))
    })
}

/// The result of Pack, in words of the `narrowcast_dtype` `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_pack_codes(
    x: *const narrowcast_tensor,
    options: *const narrowcast_pack_options,
    to: i32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        infer_one(x, result, |dtype, shape| {
            let options = Options::require("options", options)?.output_type(DType::from_onnx(to)?);
            Ok(infer::pack_codes(dtype, shape, options)?)
        })
    }
}

/// The result of Unpack, with `count` codes along the axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_unpack_codes(
    x: *const narrowcast_tensor,
    count: usize,
    options: *const narrowcast_pack_options,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe {
        infer_one(x, result, |dtype, shape| {
            Ok(infer::unpack_codes(dtype, shape, count, Options::require("options", options)?)?)
        })
    }
}

/// The result of BitCast to the `narrowcast_dtype` `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_infer_bit_cast(
    x: *const narrowcast_tensor,
    to: i32,
    result: *mut narrowcast_spec,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { infer_one(x, result, |dtype, shape| Ok(infer::bit_cast(dtype, shape, DType::from_onnx(to)?)?)) }
}
