//! A backend is a value, obtainable only where the CPU can run it. It holds a tier and names no kernel.

use alloc::vec::Vec;
use core::fmt;

use narrowcast_simd::isa::{ALL_TIER_NAMES, Tier};
use narrowcast_types::Error;

/// The scalar reference, or the kernels of an instruction set that this CPU has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Backend {
    /// `None` for the reference.
    pub(crate) tier: Option<Tier>,
    #[cfg(feature = "faulty")]
    fault: Option<&'static str>,
}

impl Backend {
    /// The reference.
    pub const SCALAR: Self = Self::of(None);

    const fn of(tier: Option<Tier>) -> Self {
        Self {
            tier,
            #[cfg(feature = "faulty")]
            fault: None,
        }
    }

    /// The backends that this CPU can run, slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> {
        [None].into_iter().chain(Tier::available().map(Some)).map(Self::of)
    }

    /// The fastest backend that this CPU can run.
    pub fn best() -> Self {
        Self::of(Tier::available().next_back())
    }

    /// The backend of this name, or why there is none.
    pub fn named(name: &str) -> Result<Self, Error> {
        Self::available().find(|backend| backend.name() == name).ok_or_else(|| {
            let available: Vec<_> = Self::available().map(Self::name).collect();
            if ALL_TIER_NAMES.contains(&name) {
                Error::UnsupportedBackend { name: name.into(), available }
            } else {
                Error::UnknownBackend { name: name.into(), available }
            }
        })
    }

    /// What users call it.
    pub fn name(self) -> &'static str {
        self.tier.map_or("scalar", Tier::name)
    }

    /// The same backend, with the deliberate mistake of this name, which proves that the checks can fail.
    #[cfg(feature = "faulty")]
    pub fn with_fault(self, fault: &'static str) -> Self {
        Self { fault: Some(fault), ..self }
    }

    /// Always false, except in the builds that test the checks.
    #[inline(always)]
    pub(crate) fn has_fault(self, _fault: &str) -> bool {
        #[cfg(feature = "faulty")]
        return self.fault == Some(_fault);
        #[cfg(not(feature = "faulty"))]
        false
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
