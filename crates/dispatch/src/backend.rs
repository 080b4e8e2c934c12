//! A backend is a value: a name and its kernels, obtainable only where the CPU can run them.

use alloc::vec::Vec;
use core::fmt;

use narrowcast_simd::{TIER_NAMES, tier};
use narrowcast_types::Error;

use crate::kernels::{Kernels, Scalar};

/// A set of kernels that runs on this CPU.
#[derive(Clone, Copy)]
pub struct Backend {
    /// What users call it.
    pub name: &'static str,
    /// Its kernels.
    pub kernels: &'static dyn Kernels,
}

impl Backend {
    /// The reference.
    pub const SCALAR: Self = Self { name: "scalar", kernels: &Scalar };

    /// The backends that this CPU can run, slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> {
        let tiers = TIER_NAMES.into_iter().filter_map(|name| Some(Self { name, kernels: tier(name)? }));
        [Self::SCALAR].into_iter().chain(tiers)
    }

    /// The fastest backend that this CPU can run.
    pub fn best() -> Self {
        Self::available().next_back().unwrap_or(Self::SCALAR)
    }

    /// The backend of this name, or why there is none.
    pub fn named(name: &str) -> Result<Self, Error> {
        Self::available().find(|backend| backend.name == name).ok_or_else(|| {
            let available: Vec<_> = Self::available().map(|backend| backend.name).collect();
            if TIER_NAMES.contains(&name) {
                Error::UnsupportedBackend { name: name.into(), available }
            } else {
                Error::UnknownBackend { name: name.into(), available }
            }
        })
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
