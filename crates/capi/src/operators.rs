//! The operators.

use narrowcast::{CastOptions, Context, DType, Error, TensorView, TensorViewMut};
use narrowcast_foreign::{PerAxis, RawTensor, find_overlap};

use crate::context::or_default;
use crate::narrowcast_status::{NARROWCAST_BAD_ARGUMENT, NARROWCAST_BAD_DTYPE, NARROWCAST_OVERLAP};
use crate::options::{Options, SplitInput};
use crate::status::{Failure, Result, guard};
use crate::*;

/// Calls `operator` on `x`, which lies at `place`, with strings as their texts.
///
/// # Safety
/// The tensor is readable, and nothing writes to it meanwhile.
pub(crate) unsafe fn with_input<R>(
    context: &Context,
    x: &narrowcast_tensor,
    place: &RawTensor,
    operator: impl FnOnce(&TensorView<'_>) -> Result<R>,
) -> Result<R> {
    // SAFETY: as the caller promises.
    unsafe {
        let view = place.view()?;
        if !x.holds_strings() {
            return operator(&view);
        }
        operator(&TensorView::from_strs(&strings::texts(context, &view)?, view.shape())?)
    }
}

fn overlap(first: &str, second: &str) -> Failure {
    Failure(NARROWCAST_OVERLAP, format!("{first} and {second} overlap in memory"))
}

/// Runs an operator with one output. Whatever else it needs was read before, so nothing aliases that output.
///
/// # Safety
/// The pointers are null, or what their types say.
unsafe fn run(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    out: *const narrowcast_output,
    operator: impl FnOnce(&Context, &TensorView<'_>, &mut TensorViewMut<'_>) -> narrowcast::Result<()>,
) -> Result<()> {
    // SAFETY: as the caller promises; and the output is borrowed only once it is known to be apart.
    unsafe {
        let (context, x, out) = (or_default(context)?, *pointers::one("x", x)?, pointers::one("out", out)?);
        if out.dtype == DType::String.to_onnx() {
            let message = "`out` cannot hold strings; narrowcast_cast_to_strings makes them";
            return Err(Failure(NARROWCAST_BAD_DTYPE, message.into()));
        }
        let (input, output) = (x.locate()?, out.locate()?);
        if input.overlaps(&output) {
            return Err(overlap("`x`", "`out`"));
        }
        with_input(context, &x, &input, |view| {
            let texts = view.strings().into_iter().flatten().map(|text| text.as_bytes().as_ptr_range());
            let extent = output.extent();
            match texts
                .into_iter()
                .position(|text| text.start.addr().max(extent.start) < text.end.addr().min(extent.end))
            {
                Some(index) => Err(overlap(&format!("string {index}"), "`out`")),
                None => Ok(operator(context, view, &mut output.view_mut()?)?),
            }
        })
    }
}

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
        run(context, x, out, |context, x, out| context.cast_into(x, options, out))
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
        let found = [pointers::one("x", x)?.flags, pointers::one("out", out)?.flags];
        if found != flags {
            let message =
                format!("{operation} needs the flags of `x` and `out` to be {flags:?}, not {found:?}");
            return Err(Failure(NARROWCAST_BAD_ARGUMENT, message));
        }
        run(context, x, out, |context, x, out| match x.dtype() {
            dtype if !dtype.is_sub_byte() => {
                Err(Error::UnsupportedDType { operation, dtype, expected: "the 6-, 4- and 2-bit types" })
            }
            dtype if dtype != out.dtype() => {
                Err(Error::DTypeMismatch { expected: dtype, actual: out.dtype() })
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
        run(context, x, out, |context, x, out| context.is_inf_into(x, options, out))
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
    // SAFETY: the caller's pointers are what they say; `mask` is borrowed once it is known to be apart.
    guard(|| unsafe {
        let (context, x, options) = (or_default(context)?, pointers::one("x", x)?, Options::read(options)?);
        let (dtype, shape) = x.describe()?;
        let (len, input) = (narrowcast::infer::is_inf(dtype, &shape)?.len().div_ceil(8), x.locate()?);
        pointers::check_capacity("mask", len, capacity)?;
        if !mask.is_null() && input.overlaps(&RawTensor::new(mask, DType::U8, false, &[len], None)?) {
            return Err(overlap("`x`", "`mask`"));
        }
        context.is_inf_mask_into(&input.view()?, options, pointers::room("mask", mask, len)?)?;
        Ok(())
    })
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
    guard(|| unsafe {
        // Any axes past the largest rank are already an error, so they need not be copied.
        let axes: PerAxis<i64> =
            pointers::many("axes", axes, axis_count.min(narrowcast::MAX_RANK + 1))?.into();
        let options = Options::read(options)?;
        run(context, x, out, |context, x, out| context.reduce_max_into(x, &axes, options, out))
    })
}

/// SplitToSequence without copying: fills `parts` with views into `x`.
///
/// `split` is ONNX's input: null, or a scalar or list of int32 or int64. `count` is the number of parts, as
/// inference gives it. Their shapes and strides are kept in `dims`, which needs `2 * x->rank * count` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_split_to_sequence_views(
    x: *const narrowcast_tensor,
    split: *const narrowcast_tensor,
    options: *const narrowcast_split_options,
    parts: *mut narrowcast_tensor,
    count: usize,
    dims: *mut i64,
    dims_capacity: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say. The inputs are done with before the results are borrowed.
    guard(|| unsafe {
        let (x, split, options) =
            (*pointers::one("x", x)?, SplitInput::read(split)?, Options::read(options)?);
        let input = x.locate()?;
        let views = Context::from(narrowcast::Backend::SCALAR).split_to_sequence(
            &input.view()?,
            split.get(),
            options,
        )?;
        if views.len() != count {
            return Err(Error::LengthMismatch { what: "parts", expected: views.len(), actual: count }.into());
        }
        pointers::check_capacity("dims", 2 * x.rank * count, dims_capacity)?;
        let (parts, entries) =
            (pointers::room("parts", parts, count)?, pointers::room("dims", dims, 2 * x.rank * count)?);
        for (index, (part, view)) in parts.iter_mut().zip(&views).enumerate() {
            let (rank, first) = (view.shape().len(), 2 * x.rank * index);
            let numbers = view
                .shape()
                .iter()
                .map(|&len| len as i64)
                .chain(view.strides().iter().map(|&step| step as i64));
            entries[first..].iter_mut().zip(numbers).for_each(|(entry, number)| _ = entry.write(number));
            let data = if view.is_empty() { x.data } else { input.address_of(view).cast() };
            part.write(narrowcast_tensor {
                data,
                rank,
                shape: dims.add(first),
                strides: dims.add(first + rank),
                ..x
            });
        }
        Ok(())
    })
}

/// SplitToSequence: copies the parts into the `count` outputs, which are as inference gives them.
///
/// `split` is ONNX's input: null, or a scalar or list of int32 or int64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_split_to_sequence_into(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    split: *const narrowcast_tensor,
    options: *const narrowcast_split_options,
    outs: *const narrowcast_output,
    count: usize,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say; the outputs are borrowed once they are known to be apart.
    guard(|| unsafe {
        let (context, x) = (or_default(context)?, pointers::one("x", x)?);
        let (input, split, options) = (x.locate()?, SplitInput::read(split)?, Options::read(options)?);
        let locate =
            |out: &narrowcast_output| match (DType::from_onnx(x.dtype)?, DType::from_onnx(out.dtype)?) {
                (expected, actual) if expected != actual => {
                    Err(Error::DTypeMismatch { expected, actual }.into())
                }
                _ => out.locate(),
            };
        let outputs: Vec<RawTensor> =
            pointers::many("outs", outs, count)?.iter().map(locate).collect::<Result<_>>()?;
        if let Some(pair) = find_overlap(outputs.iter().chain([&input])) {
            let [a, b] =
                pair.map(|index| if index == count { "`x`".into() } else { format!("output {index}") });
            return Err(overlap(&a, &b));
        }
        let mut outs: Vec<_> = outputs.iter().map(|out| out.view_mut()).collect::<narrowcast::Result<_>>()?;
        Ok(context.split_to_sequence_into(&input.view()?, split.get(), options, &mut outs)?)
    })
}
