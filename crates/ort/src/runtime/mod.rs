//! Safe handles on the runtime's objects, and the callbacks that it is given.
//!
//! A handle is made only from a pointer that the runtime passed to a callback, and its lifetime ends with that.

mod attributes;
pub mod call;
mod factory;
pub mod graph;
mod kernel;
mod provider;
mod tensor;
mod threads;

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::fmt::{self, Display, Write};

use narrowcast_foreign::{catch_panic, memory};
use ort_sys::{OrtApi, OrtErrorCode, OrtStatusPtr};

use crate::Result;
use crate::layouts::OrtEpApi;

/// What the runtime calls this provider.
const NAME: &CStr = c"NarrowcastExecutionProvider";

/// The runtime's functions. They travel with each object, since a process can hold two runtimes.
#[derive(Clone, Copy)]
struct Api {
    ort: &'static OrtApi,
    plugin: &'static OrtEpApi,
}

impl Api {
    /// # Safety
    /// `status` is null, or is this runtime's and not yet released.
    #[inline]
    unsafe fn check(self, status: OrtStatusPtr) -> Result<()> {
        if status.0.is_null() {
            return Ok(());
        }
        // SAFETY: as the caller promises. The message is copied before it is released.
        unsafe {
            let message =
                memory::message(CStr::from_ptr((self.ort.GetErrorMessage)(status.0)).to_string_lossy());
            (self.ort.ReleaseStatus)(status.0);
            Err(message.into())
        }
    }

    /// Runs the body of a callback, and turns its failure or panic into a status.
    #[inline]
    fn guard(self, body: impl FnOnce() -> Result<()>) -> OrtStatusPtr {
        let (code, message) = match catch_panic(body) {
            Ok(Ok(())) => return OrtStatusPtr::default(),
            Ok(Err(failure)) => (OrtErrorCode::ORT_INVALID_ARGUMENT, failure),
            Err(cause) => (OrtErrorCode::ORT_FAIL, format!("internal error: {cause}").into()),
        };
        let message = c_string(format_args!("narrowcast: {message}"));
        // SAFETY: the runtime copies the message.
        unsafe { (self.ort.CreateStatus)(code, message.as_ptr()) }
    }
}

/// A message for the runtime, with any NUL escaped. There is one even if no memory is left.
fn c_string(text: impl Display) -> Cow<'static, CStr> {
    let text = memory::message(text);
    let escaped = fmt::from_fn(|f| {
        text.chars().try_for_each(|c| if c == '\0' { f.write_str(r"\0") } else { f.write_char(c) })?;
        f.write_char('\0')
    });
    match CString::from_vec_with_nul(memory::message(escaped).into_bytes()) {
        Ok(message) if !message.is_empty() => message.into(),
        _ => c"narrowcast: could not allocate memory".into(),
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::c_char;
    use std::mem::{MaybeUninit, offset_of};

    use ort_sys::OrtStatus;

    use super::*;

    /// A runtime whose statuses are their messages, and whose other functions must not be called.
    fn mock() -> Api {
        unsafe extern "system" fn create_status(_: OrtErrorCode, message: *const c_char) -> OrtStatusPtr {
            // SAFETY: it is given a C string.
            OrtStatusPtr(unsafe { CStr::from_ptr(message) }.to_owned().into_raw().cast::<OrtStatus>())
        }
        extern "system" fn unused() {
            std::process::abort();
        }
        let table =
            vec![MaybeUninit::new(unused as *const ()); size_of::<OrtApi>() / size_of::<usize>()].leak();
        table[offset_of!(OrtApi, CreateStatus) / size_of::<usize>()].write(create_status as *const ());
        // SAFETY: both tables are nothing but pointers to functions, and the first is the longer.
        unsafe { Api { ort: &*table.as_ptr().cast(), plugin: &*table.as_ptr().cast() } }
    }

    #[test]
    fn failures_and_panics_become_statuses() {
        let message = |body: fn() -> Result<()>| {
            let status = mock().guard(body).0;
            // SAFETY: the mock made it from a `CString`.
            (!status.is_null()).then(|| unsafe { CString::from_raw(status.cast()) }.into_string().unwrap())
        };
        assert_eq!(message(|| Ok(())), None);
        assert_eq!(message(|| Err("a\0b".into())).unwrap(), r"narrowcast: a\0b");
        assert_eq!(message(|| panic!("planted")).unwrap(), "narrowcast: internal error: planted");
    }
}
