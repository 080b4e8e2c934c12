//! ArgMax, ArgMin and TopK.

use crate::call::{run, run_unary};
use crate::options::Options;
use crate::status::guard;
use crate::*;

/// ArgMax: `out` is as inference gives it. Its type is any integer of 8 to 64 bits that holds the indices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_arg_max(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_arg_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run_unary(context, x, out, |context, x, out| context.arg_max_into(x, options, out))
    })
}

/// ArgMin, with the arguments of ArgMax.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_arg_min(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    options: *const narrowcast_arg_options,
    out: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run_unary(context, x, out, |context, x, out| context.arg_min_into(x, options, out))
    })
}

/// TopK, always sorted: both outputs have the shape of `x`, with `k` along the axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_top_k(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    k: usize,
    options: *const narrowcast_top_k_options,
    values: *const narrowcast_output,
    indices: *const narrowcast_output,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let options = Options::read(options)?;
        run(context, &[("x", x)], &[("values", values), ("indices", indices)], |context, xs, ys| {
            let [values, indices] = ys else { unreachable!("there are two outputs") };
            context.top_k_into(&xs[0], k, options, values, indices)
        })
    })
}
