//! The one context of the process: its backend, checked mode and threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

use narrowcast::{Backend, Context};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::Flag;
use crate::error::OrRaise;

struct Settings {
    backend: Backend,
    checked: bool,
    /// `None` until it is set: one for each available core.
    threads: Option<usize>,
    /// Whether the pool stays awake between calls.
    awake: bool,
    /// A context that owns a pool, and the process in which the pool's threads live.
    pool: Option<(Context, u32)>,
}

/// Locked only with the GIL held, and never while Python code runs, so a `fork` cannot find it locked.
static SETTINGS: Mutex<Settings> = Mutex::new(Settings {
    backend: Backend::SCALAR,
    checked: false,
    threads: None,
    awake: false,
    pool: None,
});

fn settings() -> MutexGuard<'static, Settings> {
    SETTINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Settings {
    /// A forked child has the pool's memory but none of its threads, so it must not even drop it.
    fn abandon_inherited_pool(&mut self) {
        std::mem::forget(self.pool.take_if(|(_, process)| *process != std::process::id()));
    }

    fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or(cores, |limit| limit.min(cores))
    }
}

/// Takes the environment's backend and checked mode.
pub fn init() -> PyResult<()> {
    let (context, mut settings) = (Context::new().or_raise()?, settings());
    (settings.backend, settings.checked) = (context.backend(), context.is_checked());
    Ok(())
}

/// The context for a call. The pool is made by the first call that is large enough to want it.
pub fn context(is_large: bool) -> PyResult<Context> {
    let mut settings = settings();
    let mut context = Context::from(settings.backend);
    if (is_large || settings.awake) && settings.threads != Some(1) {
        settings.abandon_inherited_pool();
        context = match &settings.pool {
            Some((pool, _)) => pool.clone(),
            None => {
                let with_pool =
                    if settings.awake { Context::with_awake_threads } else { Context::with_threads };
                let pool = with_pool(context, settings.threads()).or_raise()?;
                settings.pool.insert((pool, std::process::id())).0.clone()
            }
        };
    }
    Ok(context.with_backend(settings.backend).with_checked(settings.checked))
}

/// The names of the backends that this CPU can run, slowest first.
#[pyfunction]
pub fn backends() -> Vec<&'static str> {
    Backend::available().map(Backend::name).collect()
}

/// The name of the backend in use: the fastest, unless NARROWCAST_BACKEND or `set_backend` chose another.
#[pyfunction]
pub fn backend() -> &'static str {
    settings().backend.name()
}

/// Runs all later calls on the backend `name`, which must be one of `backends()`.
#[pyfunction]
pub fn set_backend(name: &str) -> PyResult<()> {
    settings().backend = name.parse().or_raise()?;
    Ok(())
}

/// Whether calls are checked against the scalar reference.
#[pyfunction]
pub fn is_checked() -> bool {
    settings().checked
}

/// In checked mode every call also runs the scalar reference, and raises `MismatchError` if they differ.
#[pyfunction]
pub fn set_checked(on: Flag) {
    settings().checked = on.0;
}

/// The most threads that a call will use: the available cores, or fewer if `set_num_threads` said so.
#[pyfunction]
pub fn num_threads() -> usize {
    settings().threads()
}

/// Lets a call use at most `n` threads. Small inputs use one, and results never depend on the number.
///
/// With `awake`, the threads spin for about a millisecond after each call, so that runs of short calls can use them.
#[pyfunction]
#[pyo3(signature = (n, *, awake = Flag(false)), text_signature = "(n, *, awake=False)")]
pub fn set_num_threads(n: i64, awake: Flag) -> PyResult<()> {
    let limit = usize::try_from(n).ok().filter(|&n| n > 0);
    let limit = limit
        .ok_or_else(|| PyValueError::new_err(format!("the number of threads must be positive, not {n}")))?;
    let mut settings = settings();
    if (settings.threads, settings.awake) != (Some(limit), awake.0) {
        (settings.threads, settings.awake) = (Some(limit), awake.0);
        settings.abandon_inherited_pool();
        settings.pool = None;
    }
    Ok(())
}

/// Checks every backend against the scalar reference, and raises `MismatchError` at the first difference.
#[pyfunction]
pub fn self_test(py: Python<'_>) -> PyResult<()> {
    py.detach(narrowcast::self_test).or_raise()
}
