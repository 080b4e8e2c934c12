//! The operators with one input and one output.

use std::mem::MaybeUninit;

use narrowcast::{CastOptions, Context, DType, Error, RandomBits, ReduceOptions, TensorView, TensorViewMut};
use narrowcast_foreign::{Operands, PerAxis, RawTensor, memory};

use crate::call::{locate_numbers, refuse_overlap, run_unary};
use crate::context::or_default;
use crate::narrowcast_status::NARROWCAST_BAD_ARGUMENT;
use crate::options::Options;
use crate::status::{Failure, Result, guard};
use crate::*;

/// Cast and CastLike: casts `x` to the type of `out`, which has its shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_cast(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_cast_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run_unary(context, x, out, |context, x, out| context.cast_into(x, options, out))
    })
}

/// Like `narrowcast_cast`, to a signed float of at most 16 bits, but it rounds stochastically. An element's random bits
/// follow from `seed`, and from `offset` plus its row-major index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_cast_stochastic(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_cast_options,
    seed: u64,
    offset: u64,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let (options, bits) = (Options::read(options)?, RandomBits::new(seed).skip(offset));
        run_unary(context, x, out, |context, x, out| context.cast_stochastic_into(x, options, bits, out))
    })
}

/// # Safety
/// The pointers are null, or what their types say.
unsafe fn repack(
    operation: &'static str,
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
    flags: [u32; 2],
) -> narrowcast_status {
    // SAFETY: as the caller promises.
    guard(|| unsafe {
        let found = [pointers::one("x", x)?.flags, pointers::one("out", out)?.flags & !NARROWCAST_STRIDED];
        if found != flags {
            let message =
                format!("{operation} needs the flags of `x` and `out` to be {flags:?}, not {found:?}");
            return Err(Failure(NARROWCAST_BAD_ARGUMENT, message));
        }
        run_unary(context, x, out, |context, x, out| match x.dtype() {
            dtype if !dtype.is_sub_byte() => {
                Err(Error::UnsupportedDType { operation, dtype, expected: "the 6-, 4- and 2-bit types" })
            }
            dtype if dtype != out.dtype() => {
                Err(Error::ArgumentDTypeMismatch { argument: "out", expected: dtype, actual: out.dtype() })
            }
            _ => context.cast_into(x, CastOptions::new(), out),
        })
    })
}

/// Packs `x`, which is `NARROWCAST_UNPACKED`, into ONNX's layout. `out` has its type and shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_pack(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { repack("pack", context, x, out, [NARROWCAST_UNPACKED, 0]) }
}

/// Unpacks `x` into `out`, which is `NARROWCAST_UNPACKED` and has its type and shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_unpack(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { repack("unpack", context, x, out, [0, NARROWCAST_UNPACKED]) }
}

/// IsInf: `out` is `NARROWCAST_BOOL`, with the shape of `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_is_inf(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_is_inf_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run_unary(context, x, out, |context, x, out| context.is_inf_into(x, options, out))
    })
}

/// IsInf with one bit an element, lowest bit first. It writes `(count + 7) / 8` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_is_inf_mask(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_is_inf_options,
    mask: *mut u8,
    capacity: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run_mask(context, x, (mask, capacity), |context, x, mask| {
            context.is_inf_mask_into(x, options, mask).map(drop)
        })
    })
}

/// IsNaN: `out` is `NARROWCAST_BOOL`, with the shape of `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_is_nan(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe { run_unary(context, x, out, Context::is_nan_into) })
}

/// IsNaN with one bit an element, lowest bit first. It writes `(count + 7) / 8` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_is_nan_mask(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    mask: *mut u8,
    capacity: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        run_mask(context, x, (mask, capacity), |context, x, mask| context.is_nan_mask_into(x, mask).map(drop))
    })
}

/// # Safety
/// The pointers are null, or what their types say.
unsafe fn run_mask(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    (mask, capacity): (*mut u8, usize),
    test: impl FnOnce(&Context, &TensorView<'_>, &mut [MaybeUninit<u8>]) -> narrowcast::Result<()>,
) -> Result<()> {
    // SAFETY: as the caller promises, and the mask has room for `len` bytes.
    unsafe {
        let (context, inputs) = (or_default(context)?, [locate_numbers("x", pointers::one("x", x)?)?]);
        let len = inputs[0].count().div_ceil(8);
        pointers::check_capacity("mask", len, capacity)?;
        if len > 0 {
            pointers::check("mask", mask, len)?;
        }
        let outputs = [RawTensor::new(mask, DType::U8, false, &[len], None)?];
        let operands =
            refuse_overlap(Operands::new(&inputs, &outputs)?, |index| ["`x`", "`mask`"][index].into())?;
        Ok(operands.run_into_bytes(|x, mask| test(context, x, mask))?)
    }
}

/// ReduceMax along `axes`, or over everything if there are none. `out` is as inference gives it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_reduce_max(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    axes: *const i64,
    axis_count: usize,
    options: *const narrowcast_reduce_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { reduce(Context::reduce_max_into, context, x, (axes, axis_count), options, out) }
}

/// ReduceMin, with the arguments of ReduceMax.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_reduce_min(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    axes: *const i64,
    axis_count: usize,
    options: *const narrowcast_reduce_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { reduce(Context::reduce_min_into, context, x, (axes, axis_count), options, out) }
}

/// ReduceMax of the magnitudes of a float tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_reduce_max_abs(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    axes: *const i64,
    axis_count: usize,
    options: *const narrowcast_reduce_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    unsafe { reduce(Context::reduce_max_abs_into, context, x, (axes, axis_count), options, out) }
}

/// # Safety
/// The pointers are null, or what their types say.
unsafe fn reduce(
    operator: fn(
        &Context,
        &TensorView<'_>,
        &[i64],
        ReduceOptions,
        &mut TensorViewMut<'_>,
    ) -> narrowcast::Result<()>,
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    (axes, axis_count): (*const i64, usize),
    options: *const narrowcast_reduce_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: as the caller promises.
    guard(|| unsafe {
        // Any axes past the largest rank are already an error, so they need not be copied.
        let axes = pointers::many("axes", axes, axis_count.min(narrowcast::MAX_RANK + 1))?;
        let axes: PerAxis<i64> = memory::collect(axes.iter().copied())?;
        let options = Options::read(options)?;
        run_unary(context, x, out, |context, x, out| operator(context, x, &axes, options, out))
    })
}
