//! The value that says how operators run.

mod backend;
#[cfg(feature = "std")]
mod executor;
#[cfg(feature = "rayon")]
mod pool;
#[cfg(test)]
mod tests;

use core::fmt;

use narrowcast_dispatch::{Policy, float_env_is_default};

pub use self::backend::{Backend, self_test};
#[cfg(feature = "std")]
pub use self::executor::Executor;
#[cfg(feature = "std")]
use self::executor::Threads;
use crate::Result;
use crate::engine::Engine;

#[cfg(not(feature = "std"))]
type Threads<'e> = core::marker::PhantomData<&'e ()>;

/// How operators run: the backend, the threads, and whether calls are checked. Every operator is a method,
/// and is described under [`ScopedContext`].
///
/// It is cheap to clone, and can be shared between threads.
///
/// ```
/// use narrowcast::{Backend, Context};
///
/// for backend in Backend::available() {
///     let context = Context::new()?.with_backend(backend).with_checked(true);
///     assert_eq!(context.reduce_max_slice(&[-2i8, -1])?, -1);
/// }
/// # Ok::<(), narrowcast::Error>(())
/// ```
pub type Context = ScopedContext<'static>;

/// A [`Context`] that may borrow its threads for `'e`. Use this name only where it must.
#[derive(Clone)]
pub struct ScopedContext<'e> {
    backend: Backend,
    checked: bool,
    multiplier: usize,
    policy: Policy,
    threads: Threads<'e>,
}

impl Context {
    /// The best backend, serial and unchecked, unless the environment says otherwise.
    ///
    /// `NARROWCAST_BACKEND` names a backend, and `NARROWCAST_CHECK=1` turns checking on. A value that is
    /// unknown, or that this CPU cannot run, is an error. Without `std` there is no environment.
    ///
    /// # Errors
    ///
    /// If an environment variable is invalid.
    pub fn new() -> Result<Self> {
        let backend =
            variable("NARROWCAST_BACKEND").map_or_else(|| Ok(Backend::best()), |name| name.parse())?;
        let checked = match variable("NARROWCAST_CHECK") {
            None => false,
            Some(value) if value == "0" || value == "1" => value == "1",
            Some(value) => {
                return Err(crate::Error::InvalidSetting {
                    name: "NARROWCAST_CHECK",
                    value,
                    expected: "0 or 1",
                });
            }
        };
        Ok(Self::from(backend).with_checked(checked))
    }

    /// The best backend, serial and unchecked, whatever the environment says.
    ///
    /// A runtime that should not fail because of a variable that its user mistyped starts from this.
    pub fn without_environment() -> Self {
        Backend::best().into()
    }

    /// The context of the free functions: what [`Context::new`] gave at its first use.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new), on every call.
    #[cfg(feature = "std")]
    #[inline]
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: std::sync::OnceLock<Result<Context>> = std::sync::OnceLock::new();
        GLOBAL.get_or_init(Self::new).as_ref().map_err(Clone::clone)
    }
}

impl ScopedContext<'_> {
    /// Runs on `backend`.
    #[must_use]
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// In checked mode every call also runs the scalar reference, and returns the first difference as
    /// [`Error::Mismatch`](crate::Error::Mismatch). That is slow, and allocates the result twice.
    #[must_use]
    pub fn with_checked(self, checked: bool) -> Self {
        Self { checked, ..self }
    }

    /// Not part of the API. Every call chooses its threads, prefetching and streaming as if it moved `multiplier`
    /// times as many bytes, so that tests and fuzzers reach those paths with small tensors.
    #[doc(hidden)]
    #[must_use]
    pub fn with_size_multiplier(self, multiplier: usize) -> Self {
        Self { multiplier, ..self }
    }

    /// Not part of the API. Reads large inputs as another CPU would, for tests and benchmarks.
    #[doc(hidden)]
    #[must_use]
    pub fn with_policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The backend that operators run on.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Whether calls are checked against the scalar reference.
    pub fn is_checked(&self) -> bool {
        self.checked
    }

    /// The same, with no threads.
    pub(crate) fn serial(&self) -> Context {
        let Self { backend, checked, multiplier, policy, .. } = *self;
        Context { backend, checked, multiplier, policy, threads: Threads::default() }
    }

    /// Whether a call on `count` elements needs none of what `run` and the engine provide.
    #[inline(always)]
    pub(crate) fn can_run_directly(&self, count: usize) -> bool {
        // From here on, their cost is lost in that of the kernel.
        const SHORT: usize = 2048;
        count < SHORT && !self.checked && self.multiplier == 1 && float_env_is_default()
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> Engine<'_> {
        #[cfg(feature = "std")]
        let executor = self.threads.executor();
        #[cfg(not(feature = "std"))]
        let executor = None;
        Engine { backend: self.backend.0, executor, multiplier: self.multiplier, policy: self.policy }
    }
}

impl fmt::Debug for ScopedContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Context");
        fields.field("backend", &self.backend).field("checked", &self.checked);
        #[cfg(feature = "std")]
        fields.field("threads", &self.threads.executor().map_or(1, |executor| executor.threads()));
        fields.finish()
    }
}

/// A serial, unchecked context on this backend, whatever the environment says.
impl From<Backend> for Context {
    fn from(backend: Backend) -> Self {
        Self {
            backend,
            checked: false,
            multiplier: 1,
            policy: Policy::of_this_cpu(),
            threads: Threads::default(),
        }
    }
}

/// That of the free functions.
#[cfg(feature = "std")]
#[inline]
pub fn default_context() -> Result<&'static Context> {
    Context::global()
}

#[cfg(not(feature = "std"))]
pub fn default_context() -> Result<Context> {
    Context::new()
}

/// An empty variable counts as unset, as shells and CI systems expect.
#[cfg(feature = "std")]
fn variable(name: &str) -> Option<alloc::string::String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

#[cfg(not(feature = "std"))]
fn variable(_: &str) -> Option<alloc::string::String> {
    None
}
