//! Listing, choosing and testing backends.

use core::fmt;
use core::hash::{Hash, Hasher};
use core::str::FromStr;

use narrowcast_dispatch as dispatch;

use crate::{Error, Result};

/// The kernels for one instruction set. All backends give the same bits.
///
/// A value exists only for a backend that this CPU can run. The names are `scalar`, `baseline`, `neon`,
/// `avx2`, `avx512` and `avx512vbmi`.
///
/// ```
/// use narrowcast::Backend;
///
/// let baseline: Backend = "baseline".parse()?;
/// assert!(Backend::available().any(|backend| backend == baseline));
/// assert!("avx9000".parse::<Backend>().is_err());
/// # Ok::<(), narrowcast::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Backend(pub(crate) dispatch::Backend);

impl Backend {
    /// The reference that the others are checked against. It is slow.
    pub const SCALAR: Self = Self(dispatch::Backend::SCALAR);

    /// The backends that this CPU can run, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        dispatch::Backend::available().map(Self)
    }

    /// The fastest backend that this CPU can run.
    pub fn best() -> Self {
        Self(dispatch::Backend::best())
    }

    /// The backend's name.
    pub fn name(self) -> &'static str {
        self.0.name()
    }
}

/// Fails for a name that is unknown, or that this CPU cannot run.
impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        dispatch::Backend::named(name).map(Self)
    }
}

impl PartialEq for Backend {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Backend {}

impl Hash for Backend {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Checks every kernel of every backend that this CPU can run against the scalar reference.
///
/// It covers the families of operators that were compiled, and so links all of their kernels.
/// It takes a fraction of a second, and returns the first difference as [`Error::Mismatch`].
///
/// ```
/// narrowcast::self_test()?;
/// # Ok::<(), narrowcast::Error>(())
/// ```
///
/// # Errors
///
/// If a backend differs from the reference.
pub fn self_test() -> Result<()> {
    Backend::available()
        .filter(|&backend| backend != Backend::SCALAR)
        .try_for_each(|backend| dispatch::self_test(backend.0))
}
