//! Calls that cross the boundary to C, which a panic must not cross.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs the body of a function that C calls. A panic comes back as its message.
#[inline]
pub fn catch_panic<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().copied().unwrap_or("unknown").into(),
    })
}

/// One job of a parallel loop, as a pool written in C calls it.
pub type CJob = unsafe extern "C" fn(data: *mut c_void, index: usize);

/// Gives `run_loop` an executor's `job` as a C function and its data. Any thread may call the one with the
/// other until `run_loop` returns.
///
/// The library catches a panic inside each job that it gives an executor, so none unwinds into the pool.
pub fn with_c_job<T>(job: &(dyn Fn(usize) + Sync), run_loop: impl FnOnce(CJob, *mut c_void) -> T) -> T {
    unsafe extern "C" fn call(data: *mut c_void, index: usize) {
        // SAFETY: the caller passes the address of `job`, while `run_loop` runs. It is only read, and is `Sync`.
        unsafe { (*data.cast::<&(dyn Fn(usize) + Sync)>())(index) }
    }
    run_loop(call, (&raw const job).cast_mut().cast())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_comes_back_as_its_message() {
        assert_eq!(catch_panic(|| 7), Ok(7));
        assert_eq!(catch_panic(|| panic!("plain")), Err::<(), _>("plain".into()));
        assert_eq!(
            catch_panic(|| std::panic::panic_any(String::from("owned"))),
            Err::<(), _>("owned".into())
        );
        assert_eq!(catch_panic(|| std::panic::panic_any(7)), Err::<(), _>("unknown".into()));
    }
}
