//! The context handle, backends, threads and the version.

use std::ffi::{CString, c_char, c_void};
use std::sync::{Arc, LazyLock};

use narrowcast::{Backend, Context, Executor};
use narrowcast_foreign::{memory, with_c_job};

use crate::narrowcast_status::{self, NARROWCAST_BAD_POINTER};
use crate::pointers;
use crate::status::{Failure, Result, guard};

/// How operators run: the backend, checked mode and threads. Any number of threads may run operators on
/// one context at once, but not while a setter changes it.
pub struct narrowcast_context(Context);

/// One job of a parallel loop.
pub type narrowcast_job = Option<unsafe extern "C" fn(job_data: *mut c_void, index: usize)>;

/// Calls `job(job_data, index)` for each index below `count`, on any threads, and returns when all those
/// calls have returned. It must not throw.
pub type narrowcast_parallel_for = Option<
    unsafe extern "C" fn(user_data: *mut c_void, count: usize, job: narrowcast_job, job_data: *mut c_void),
>;

/// # Safety
/// `context` is null or alive.
pub(crate) unsafe fn or_default<'a>(context: *const narrowcast_context) -> Result<&'a Context> {
    // SAFETY: as the caller promises.
    Ok(if context.is_null() { Context::global()? } else { &unsafe { pointers::one("context", context) }?.0 })
}

/// # Safety
/// `context` is null, or points to room for a pointer.
unsafe fn create(
    context: *mut *mut narrowcast_context,
    make: impl FnOnce() -> narrowcast::Result<Context>,
) -> narrowcast_status {
    guard(|| {
        // SAFETY: as the caller promises.
        let slot = &mut unsafe { pointers::room("context", context, 1) }?[0];
        slot.write(Box::into_raw(memory::boxed(narrowcast_context(make()?))?));
        Ok(())
    })
}

/// # Safety
/// `context` is null, or alive and not in use.
unsafe fn update(
    context: *mut narrowcast_context,
    change: impl FnOnce(Context) -> Result<Context>,
) -> narrowcast_status {
    guard(|| {
        pointers::check("context", context, 1)?;
        // SAFETY: checked above, and promised by the caller.
        let context = unsafe { &mut (*context).0 };
        *context = change(context.clone())?;
        Ok(())
    })
}

static BACKEND_NAMES: LazyLock<Vec<CString>> =
    LazyLock::new(|| Backend::available().filter_map(|backend| CString::new(backend.name()).ok()).collect());

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn narrowcast_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The name of a backend that this CPU can run, from the slowest at index 0; null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn narrowcast_backend_name(index: usize) -> *const c_char {
    BACKEND_NAMES.get(index).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// Checks every backend that this CPU can run against the scalar reference, in a fraction of a second.
#[unsafe(no_mangle)]
pub extern "C" fn narrowcast_self_test() -> narrowcast_status {
    guard(|| Ok(narrowcast::self_test()?))
}

/// Makes a context like the default one: serial, unchecked and on the best backend, unless the variables
/// `NARROWCAST_BACKEND` or `NARROWCAST_CHECK` say otherwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_new(context: *mut *mut narrowcast_context) -> narrowcast_status {
    // SAFETY: the caller passes room for a pointer.
    unsafe { create(context, Context::new) }
}

/// Makes a context that is serial, unchecked and on the best backend, whatever `NARROWCAST_BACKEND` and
/// `NARROWCAST_CHECK` say. A host that passes it to every call cannot be failed by a mistyped variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_new_without_environment(
    context: *mut *mut narrowcast_context,
) -> narrowcast_status {
    // SAFETY: the caller passes room for a pointer.
    unsafe { create(context, || Ok(Context::without_environment())) }
}

/// Frees a context. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_free(context: *mut narrowcast_context) {
    if !context.is_null() {
        // SAFETY: it came from `create`, and the caller is done with it.
        drop(unsafe { Box::from_raw(context) });
    }
}

/// The name of the context's backend; null if the default context cannot be made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_backend(context: *const narrowcast_context) -> *const c_char {
    let mut name = std::ptr::null();
    guard(|| {
        // SAFETY: the caller passes null or a live context.
        let backend = unsafe { or_default(context) }?.backend();
        name = narrowcast_backend_name(Backend::available().take_while(|&other| other != backend).count());
        Ok(())
    });
    name
}

/// Chooses the backend by name. `context` must not be null here, or in the other setters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_set_backend(
    context: *mut narrowcast_context,
    name: *const c_char,
) -> narrowcast_status {
    // SAFETY: the caller passes a context that is not in use, and a C string.
    unsafe { update(context, |context| Ok(context.with_backend(pointers::name(name)?.parse()?))) }
}

/// In checked mode every call also runs the scalar reference, and fails with `NARROWCAST_MISMATCH` if
/// they differ.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_set_checked(
    context: *mut narrowcast_context,
    checked: i32,
) -> narrowcast_status {
    // SAFETY: the caller passes a context that is not in use.
    unsafe { update(context, |context| Ok(context.with_checked(checked != 0))) }
}

/// Lets large calls use up to `threads` threads: the caller's, and a pool that the context owns.
/// 1 is serial, and 0 is one for each available core. The pool does not survive `fork`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_set_threads(
    context: *mut narrowcast_context,
    threads: usize,
) -> narrowcast_status {
    // SAFETY: the caller passes a context that is not in use.
    unsafe { update(context, |context| Ok(context.with_threads(threads)?)) }
}

/// Like `narrowcast_context_set_threads`, for runs of short calls. The pool's threads spin for about a millisecond
/// after each call, so that calls from about 8 microseconds can use them. Then they sleep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_set_awake_threads(
    context: *mut narrowcast_context,
    threads: usize,
) -> narrowcast_status {
    // SAFETY: the caller passes a context that is not in use.
    unsafe { update(context, |context| Ok(context.with_awake_threads(threads)?)) }
}

/// Lets large calls run up to `threads` jobs on the caller's own pool; fewer than 2 is serial.
/// `parallel_for` and `user_data` must
/// stay usable, from any thread that runs operators, until the context is freed or given other threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn narrowcast_context_set_executor(
    context: *mut narrowcast_context,
    threads: usize,
    parallel_for: narrowcast_parallel_for,
    user_data: *mut c_void,
) -> narrowcast_status {
    let lend = |context: Context| match parallel_for {
        None => Err(Failure(NARROWCAST_BAD_POINTER, "`parallel_for` is null".into())),
        Some(parallel_for) => {
            Ok(context.with_executor(Arc::new(LentPool { threads, parallel_for, user_data })))
        }
    };
    // SAFETY: the caller passes a context that is not in use.
    unsafe { update(context, lend) }
}

struct LentPool {
    threads: usize,
    parallel_for: unsafe extern "C" fn(*mut c_void, usize, narrowcast_job, *mut c_void),
    user_data: *mut c_void,
}

// SAFETY: `narrowcast_context_set_executor` asks that the pool be usable from any thread.
unsafe impl Send for LentPool {}
// SAFETY: as for `Send`.
unsafe impl Sync for LentPool {}

impl Executor for LentPool {
    fn threads(&self) -> usize {
        self.threads
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        // SAFETY: the pool was promised to be usable, and returns only after all its calls of the job have.
        with_c_job(job, |job, data| unsafe { (self.parallel_for)(self.user_data, count, Some(job), data) });
    }
}
