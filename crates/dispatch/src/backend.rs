//! A backend is a value: a name and its kernels, obtainable only where the CPU can run them.

use alloc::vec::Vec;
use core::fmt;

use narrowcast_simd::{TIER_NAMES, Table, Traffic, tier};
use narrowcast_types::{CastOptions, Error, IsInfOptions};

use crate::kernels::{Kernels, Run, Scalar};

/// A set of kernels that runs on this CPU.
#[derive(Clone, Copy)]
pub struct Backend {
    /// What users call it.
    pub name: &'static str,
    /// Its kernels.
    pub kernels: &'static dyn Kernels,
    /// The same kernels, if they are a SIMD table.
    pub(crate) table: Option<&'static Table>,
}

impl Backend {
    /// The reference.
    pub const SCALAR: Self = Self { name: "scalar", kernels: &Scalar, table: None };

    /// The backends that this CPU can run, slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> {
        let tiers = TIER_NAMES
            .into_iter()
            .filter_map(|name| tier(name).map(|table| Self { name, kernels: table, table: Some(table) }));
        [Self::SCALAR].into_iter().chain(tiers)
    }

    /// The fastest backend that this CPU can run.
    pub fn best() -> Self {
        Self::available().next_back().unwrap_or(Self::SCALAR)
    }

    /// [`Kernels::cast`] in line. Where the types are constants, a fused cast is then a lookup and a call.
    #[inline(always)]
    pub fn cast(self, run: Run<'_>, options: CastOptions, traffic: &Traffic) {
        match self.table {
            Some(table) => Kernels::cast(table, run, options, traffic),
            None => self.kernels.cast(run, options, traffic),
        }
    }

    /// [`Kernels::is_inf`] in line.
    #[inline(always)]
    pub fn is_inf(self, run: Run<'_>, options: IsInfOptions, traffic: &Traffic) {
        match self.table {
            Some(table) => Kernels::is_inf(table, run, options, traffic),
            None => self.kernels.is_inf(run, options, traffic),
        }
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
