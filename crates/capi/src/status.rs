//! Status codes and messages, and the guard that keeps panics on this side.

use std::cell::RefCell;
use std::ffi::c_char;

use narrowcast::Error;
use narrowcast_foreign::{catch_panic, memory};

use self::narrowcast_status::*;

/// What became of a call. Later versions may add failures, so compare with `NARROWCAST_OK`.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum narrowcast_status {
    /// It worked.
    NARROWCAST_OK = 0,
    /// A pointer is null or misaligned.
    NARROWCAST_BAD_POINTER = 1,
    /// A type is unknown, not taken by the operator, or not that of the result.
    NARROWCAST_BAD_DTYPE = 2,
    /// A shape, a stride or a capacity is wrong, or too large.
    NARROWCAST_BAD_SHAPE = 3,
    /// An axis, a split, an option or a flag is wrong.
    NARROWCAST_BAD_ARGUMENT = 4,
    /// An output shares memory with the input or with another output.
    NARROWCAST_OVERLAP = 5,
    /// A string is not a number that the target can hold.
    NARROWCAST_BAD_STRING = 6,
    /// A backend is unknown, or this CPU cannot run it.
    NARROWCAST_BAD_BACKEND = 7,
    /// Memory or a thread was refused.
    NARROWCAST_OUT_OF_RESOURCES = 8,
    /// A backend disagreed with the scalar reference.
    NARROWCAST_MISMATCH = 9,
    /// A fault in narrowcast. The output may be partly written.
    NARROWCAST_INTERNAL = 10,
}

pub(crate) struct Failure(pub narrowcast_status, pub String);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use Error::*;
        let status = match error {
            UnknownDType { .. }
            | UnsupportedDType { .. }
            | ArgumentDTypeMismatch { .. }
            | PartDTypeMismatch { .. }
            | WidthMismatch { .. }
            | IndexTypeTooNarrow { .. } => NARROWCAST_BAD_DTYPE,
            ShapeMismatch { .. } | LengthMismatch { .. } | InvalidLayout { .. } | OutOfBounds { .. } => {
                NARROWCAST_BAD_SHAPE
            }
            ScaleShapeMismatch { .. }
            | RankTooLarge { .. }
            | SizeOverflow { .. }
            | PartShapeMismatch { .. }
            | ProductShapeMismatch { .. }
            | PartialBlock { .. }
            | EmptyAxis { .. } => NARROWCAST_BAD_SHAPE,
            NotANumber { .. } | NumberOutOfRange { .. } => NARROWCAST_BAD_STRING,
            UnknownBackend { .. } | UnsupportedBackend { .. } => NARROWCAST_BAD_BACKEND,
            OutOfMemory { .. } | ThreadsUnavailable { .. } => NARROWCAST_OUT_OF_RESOURCES,
            Mismatch(_) => NARROWCAST_MISMATCH,
            _ => NARROWCAST_BAD_ARGUMENT,
        };
        Self(status, memory::message(error))
    }
}

thread_local! {
    /// The latest failure's message, with a NUL at its end, unless there was no memory for that.
    static MESSAGE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The body of every function that returns a status.
pub(crate) fn guard(call: impl FnOnce() -> Result<()>) -> narrowcast_status {
    let Failure(status, message) = match catch_panic(call) {
        Ok(Ok(())) => return NARROWCAST_OK,
        Ok(Err(failure)) => failure,
        Err(cause) => Failure(NARROWCAST_INTERNAL, format!("a fault in narrowcast: {cause}")),
    };
    // Messages escape the caller's text, so they hold no NUL. A thread that is exiting has nowhere to keep one.
    let _ = MESSAGE.try_with(|last| last.replace(Some(memory::message(format_args!("{message}\0")))));
    status
}

/// Why this thread's latest failed call failed, naming the values at fault; "" if none has.
/// It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn narrowcast_last_error() -> *const c_char {
    let text = |last: &RefCell<Option<String>>| match &*last.borrow() {
        None => c"".as_ptr(),
        Some(message) if message.len() > 1 && message.ends_with('\0') => message.as_ptr().cast(),
        Some(_) => c"could not allocate memory".as_ptr(),
    };
    MESSAGE.try_with(text).unwrap_or(c"".as_ptr())
}
