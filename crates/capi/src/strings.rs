//! Tensors of strings.

use std::ffi::{c_char, c_void};

use narrowcast::{CastOptions, Context, DType, Split, SplitOptions, TensorView};
use narrowcast_foreign::memory::List;

use crate::call::run;
use crate::narrowcast_status::{NARROWCAST_BAD_POINTER, NARROWCAST_BAD_STRING};
use crate::status::{Failure, Result, guard};
use crate::*;

/// An element of a `NARROWCAST_STRING` tensor: UTF-8 that need not end in NUL. A split copies these
/// two fields, and not the text.
#[repr(C)]
pub struct narrowcast_string {
    /// The text.
    pub data: *const c_char,
    /// Its bytes.
    pub len: usize,
}

/// Receives the string with row-major `index`. `text` ends in NUL, and lasts only for the call.
/// It must not throw.
pub type narrowcast_string_sink =
    Option<unsafe extern "C" fn(user_data: *mut c_void, index: usize, text: *const c_char, len: usize)>;

/// The texts behind a view of `narrowcast_string`, in row-major order.
///
/// # Safety
/// Each element points to its text, which lasts for `'a`.
pub(crate) unsafe fn texts<'a>(context: &Context, handles: &TensorView<'_>) -> Result<Vec<&'a str>> {
    // A split into one part is the copy that takes any type. A scalar needs no copy.
    let copy;
    let dense = if handles.is_contiguous() {
        handles.as_bytes()?
    } else {
        copy = context.split_to_sequence_owned(handles, Split::Every(i64::MAX), SplitOptions::new())?;
        copy[0].as_bytes()
    };
    let mut texts = Vec::new();
    texts.make_room(handles.len())?;
    for (index, handle) in dense.chunks_exact(size_of::<narrowcast_string>()).enumerate() {
        // SAFETY: the chunk is one handle, and the caller promises its text.
        let bytes = unsafe {
            let narrowcast_string { data, len } =
                handle.as_ptr().cast::<narrowcast_string>().read_unaligned();
            pointers::many("a string's data", data.cast::<u8>(), len)?
        };
        let not_text =
            |_| Failure(NARROWCAST_BAD_STRING, format!("the string at index {index} is not UTF-8"));
        texts.push(str::from_utf8(bytes).map_err(not_text)?);
    }
    Ok(texts)
}

/// Cast to `NARROWCAST_STRING`: hands each result to `sink`, in order, so that the caller owns the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_cast_to_strings(
    context: *const narrowcast_context,
    x: *const narrowcast_tensor,
    sink: narrowcast_string_sink,
    user_data: *mut c_void,
) -> narrowcast_status {
    // SAFETY: the caller's pointers are what they say.
    guard(|| unsafe {
        let sink = sink.ok_or_else(|| Failure(NARROWCAST_BAD_POINTER, "`sink` is null".into()))?;
        let y = run(context, &[("x", x)], &[], |context, xs, _| {
            context.cast(&xs[0], DType::String, CastOptions::new())
        })?;
        // The room is made first, so that a failure comes before the sink has had anything.
        let (texts, mut terminated) = (y.as_strings()?, Vec::new());
        terminated.make_room(texts.iter().map(String::len).max().unwrap_or(0) + 1)?;
        for (index, text) in texts.iter().enumerate() {
            terminated.clear();
            terminated.extend_from_slice(text.as_bytes());
            terminated.push(0);
            sink(user_data, index, terminated.as_ptr().cast(), text.len());
        }
        Ok(())
    })
}
