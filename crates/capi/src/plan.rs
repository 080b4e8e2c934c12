//! Block quantization that is prepared once, for short calls.

use std::ffi::c_void;
use std::ops::Range;

use narrowcast::{DType, QuantizePlan};
use narrowcast_foreign::memory;

use crate::call::overlap;
use crate::context::or_default;
use crate::options::Options;
use crate::status::{Result, guard};
use crate::*;

/// A scheme, prepared for rows of one length and one type of value. A call on it gives the bytes that
/// `narrowcast_quantize` or `narrowcast_dequantize` gives for its rows as a matrix. It runs on the calling thread,
/// and allocates nothing unless the context was checked. Any number of threads can share a plan.
pub struct narrowcast_quantize_plan(QuantizePlan);

/// Prepares `scheme` for rows of `row_len` values, whose `narrowcast_dtype` is `values`. For NVFP4, `options` must
/// give the tensor's scale or its largest magnitude. The plan does not refer to `context` afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_plan_new(
    context: *const narrowcast_context,
    scheme: *const narrowcast_scheme,
    values: i32,
    row_len: usize,
    options: *const narrowcast_quantize_options,
    plan: *mut *mut narrowcast_quantize_plan,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let (scheme, options) = (Options::require("scheme", scheme)?, Options::read(options)?);
        let made = or_default(context)?.plan_quantize(scheme, DType::from_onnx(values)?, row_len, options)?;
        let slot = &mut pointers::room("plan", plan, 1)?[0];
        slot.write(Box::into_raw(memory::boxed(narrowcast_quantize_plan(made))?));
        Ok(())
    })
}

/// Frees a plan. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_plan_free(plan: *mut narrowcast_quantize_plan) {
    if !plan.is_null() {
        // SAFETY: it came from `narrowcast_quantize_plan_new`, and the caller is done with it.
        drop(unsafe { Box::from_raw(plan) });
    }
}

/// The bytes that the codes of so many rows take, and those that their scales take.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_plan_sizes(
    plan: *const narrowcast_quantize_plan,
    rows: usize,
    codes_size: *mut usize,
    scales_size: *mut usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let (codes, scales) = pointers::one("plan", plan)?.0.byte_lens(rows)?;
        pointers::check("scales_size", scales_size, 1)?;
        pointers::room("codes_size", codes_size, 1)?[0].write(codes);
        scales_size.write(scales);
        Ok(())
    })
}

/// Quantizes whole rows. Each size is the exact number of bytes in its buffer, which needs no alignment.
/// Codes of under a byte are packed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_quantize_rows(
    plan: *const narrowcast_quantize_plan,
    values: *const c_void,
    values_size: usize,
    codes: *mut c_void,
    codes_size: usize,
    scales: *mut c_void,
    scales_size: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say, and no output overlaps another buffer.
    guard(|| unsafe {
        let buffers =
            [("values", values, values_size), ("codes", codes, codes_size), ("scales", scales, scales_size)];
        refuse_overlap(buffers, 1)?;
        let values: &[u8] = pointers::many("values", values.cast(), values_size)?;
        let codes = pointers::room::<u8>("codes", codes.cast(), codes_size)?;
        let scales = pointers::room::<u8>("scales", scales.cast(), scales_size)?;
        Ok(pointers::one("plan", plan)?.0.quantize(values, codes, scales).map(drop)?)
    })
}

/// The inverse of `narrowcast_quantize_rows`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_dequantize_rows(
    plan: *const narrowcast_quantize_plan,
    codes: *const c_void,
    codes_size: usize,
    scales: *const c_void,
    scales_size: usize,
    values: *mut c_void,
    values_size: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say, and the output overlaps no other buffer.
    guard(|| unsafe {
        let buffers =
            [("codes", codes, codes_size), ("scales", scales, scales_size), ("values", values, values_size)];
        refuse_overlap(buffers, 2)?;
        let codes: &[u8] = pointers::many("codes", codes.cast(), codes_size)?;
        let scales: &[u8] = pointers::many("scales", scales.cast(), scales_size)?;
        let values = pointers::room::<u8>("values", values.cast(), values_size)?;
        Ok(pointers::one("plan", plan)?.0.dequantize(codes, scales, values).map(drop)?)
    })
}

/// Takes the name, the start and the size of each buffer. All but the first `inputs` are outputs.
#[inline]
fn refuse_overlap(buffers: [(&str, *const c_void, usize); 3], inputs: usize) -> Result<()> {
    let extents = buffers.map(|(_, start, size)| start.addr()..start.addr().saturating_add(size));
    let share = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
    for output in inputs..buffers.len() {
        if let Some(other) = extents[..output].iter().position(|other| share(other, &extents[output])) {
            return Err(overlap(&format!("`{}`", buffers[other].0), &format!("`{}`", buffers[output].0)));
        }
    }
    Ok(())
}
