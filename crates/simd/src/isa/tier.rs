//! The instruction sets of this architecture, which are its *tiers*. This file is the one list of them.

use super::Isa;

/// The names of the tiers of all architectures.
pub const ALL_TIER_NAMES: [&str; 5] = ["baseline", "neon", "avx2", "avx512", "avx512vbmi"];

/// A [`ByTier`] from a call such as `entry::<_, Step>()`, which is made with each tier in place of the `_`.
#[macro_export]
macro_rules! by_tier {
    ($function:ident::<_ $(, $type:ty)*>($($argument:expr),*)) => {
        $crate::isa::ByTier::new([
            $function::<$crate::isa::Baseline $(, $type)*>($($argument),*),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            $function::<$crate::isa::Neon $(, $type)*>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $function::<$crate::isa::Avx2 $(, $type)*>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $function::<$crate::isa::Avx512 $(, $type)*>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $function::<$crate::isa::Avx512Vbmi $(, $type)*>($($argument),*),
        ])
    };
}

/// A reference to a new static that holds [`by_tier!`] of a call. Its kernels are then compiled once, in the crate
/// that declares it, and the linker drops them unless something that is called names that static.
#[macro_export]
macro_rules! static_by_tier {
    ($entry:ty, $($call:tt)*) => {{
        static KERNELS: $crate::isa::ByTier<$entry> = $crate::by_tier!($($call)*);
        &KERNELS
    }};
}

const COUNT: usize = if cfg!(target_arch = "x86_64") {
    4
} else if cfg!(all(target_arch = "aarch64", target_feature = "neon")) {
    2
} else {
    1
};

/// Something for each tier, from the slowest to the fastest.
#[derive(Clone, Copy, Debug)]
pub struct ByTier<T>([T; COUNT]);

impl<T> ByTier<T> {
    /// [`by_tier!`] calls this.
    pub const fn new(entries: [T; COUNT]) -> Self {
        Self(entries)
    }

    #[inline(always)]
    #[allow(clippy::modulo_one, reason = "some architectures have only the baseline")]
    pub const fn get(&self, tier: Tier) -> &T {
        // The index is always in range. The remainder shows that to the compiler for one instruction or none.
        &self.0[tier.0 as usize % COUNT]
    }
}

/// An instruction set that this CPU has. It names no kernel, so holding one makes the linker keep none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tier(u8);

impl Tier {
    /// Every CPU has this one.
    pub const BASELINE: Self = Self(0);

    /// The tiers that this CPU has, slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> {
        fn is_found<S: Isa>() -> bool {
            S::detect().is_some()
        }
        let found = by_tier!(is_found::<_>());
        (0..COUNT as u8).map(Self).filter(move |&tier| *found.get(tier))
    }

    /// The name of its backend.
    pub fn name(self) -> &'static str {
        const fn name<S: Isa>() -> &'static str {
            S::NAME
        }
        const { by_tier!(name::<_>()) }.get(self)
    }
}
