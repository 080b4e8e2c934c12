//! Dot products of bytes. The instructions for those do not follow the ladder of tiers: a CPU may have VNNI with AVX2
//! alone, or AVX-512 without it. So each has a token of its own, which includes that of its tier.

use super::{Isa, Tier};
use crate::sealed::Sealed;

/// An instruction set, with some way to multiply bytes and add them up. A value proves that this CPU has both.
///
/// All ways give the same sums. A kernel is generic over this trait, and [`by_dot!`](crate::by_dot) compiles it.
pub trait Dot: Copy + Sealed + 'static {
    type Isa: Isa;
    const NAME: &str;
    /// Whether a running sum is two i16 that wrap, for the first two products and for the last two. Otherwise it is an i32.
    const SUMS_IN_PAIRS: bool = false;
    /// 128 for an instruction that takes one side as unsigned, and otherwise 0.
    const BIAS: u8 = 0;

    fn detect() -> Option<Self>;
    fn isa(self) -> Self::Isa;

    /// Like [`Isa::vectorize`], with this trait's instructions too.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;

    /// Adds to each running sum the four products of its bytes in `small`, which are from 0 to 63, and in `signed`.
    ///
    /// x86 takes one side as unsigned and Arm as signed, and in that range the two agree. [`BIAS`](Self::BIAS) will do too.
    fn dot(self, sums: Reg<Self>, small: Reg<Self>, signed: Reg<Self>) -> Reg<Self>;

    /// Running sums as i32.
    #[inline(always)]
    fn total(self, sums: Reg<Self>) -> Reg<Self> {
        sums
    }

    /// Adds to each i32 the four products of its signed bytes in `a`, plus [`BIAS`](Self::BIAS), and in `b`, which are
    /// above -128.
    #[inline(always)]
    fn dot_signed(self, sums: Reg<Self>, a: Reg<Self>, b: Reg<Self>) -> Reg<Self> {
        let isa = self.isa();
        self.dot(sums, isa.xor(a, isa.splat(Self::BIAS)), b)
    }
}

type Reg<D> = <<D as Dot>::Isa as Isa>::Reg;

/// What every CPU of the instruction set `S` can do.
#[derive(Clone, Copy)]
pub struct Plain<S>(S);

impl<S> Sealed for Plain<S> {}

impl<S: Isa> Dot for Plain<S> {
    type Isa = S;
    const NAME: &str = S::NAME;
    const SUMS_IN_PAIRS: bool = S::SUMS_IN_PAIRS;

    #[inline(always)]
    fn detect() -> Option<Self> {
        S::detect().map(Self)
    }

    #[inline(always)]
    fn isa(self) -> S {
        self.0
    }

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        self.0.vectorize(kernel)
    }

    #[inline(always)]
    fn dot(self, sums: S::Reg, small: S::Reg, signed: S::Reg) -> S::Reg {
        self.0.dot_small(sums, small, signed)
    }

    #[inline(always)]
    fn total(self, sums: S::Reg) -> S::Reg {
        self.0.dot_total(sums)
    }

    #[inline(always)]
    fn dot_signed(self, sums: S::Reg, a: S::Reg, b: S::Reg) -> S::Reg {
        self.0.dot_bytes(sums, a, b)
    }
}

/// Declares the token for an `$instruction` that needs the target's `$features`, and that is there if `$is_found`.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
macro_rules! extension {
    ($token:ident($isa:ty), $name:literal, $run:ident, $features:literal, $is_found:expr, $instruction:path) => {
        #[derive(Clone, Copy)]
        pub struct $token($isa);

        impl $token {
            #[inline(never)]
            #[target_feature(enable = $features)]
            fn $run<R>(self, kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
        }

        impl Sealed for $token {}

        impl Dot for $token {
            type Isa = $isa;
            const NAME: &str = $name;
            const BIAS: u8 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

            #[inline(always)]
            fn detect() -> Option<Self> {
                <$isa>::detect().filter(|_| $is_found).map(Self)
            }

            #[inline(always)]
            fn isa(self) -> $isa {
                self.0
            }

            #[inline(always)]
            fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
                // SAFETY: `self` proves that the CPU has these instructions.
                unsafe { self.$run(kernel) }
            }

            #[inline(always)]
            fn dot(self, sums: Reg<Self>, small: Reg<Self>, signed: Reg<Self>) -> Reg<Self> {
                // SAFETY: `self` proves that the CPU has this instruction.
                unsafe { $instruction(sums, small, signed) }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub use self::x86::*;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use core::arch::x86_64::{_mm256_dpbusd_avx_epi32, _mm512_dpbusd_epi32};

    use super::*;
    use crate::isa::{Avx2, Avx512, cpu};

    extension!(
        AvxVnni(Avx2),
        "avxvnni",
        run_avxvnni,
        "avx2,f16c,fma,avxvnni",
        cpu::holds(cpu::AVX_VNNI),
        _mm256_dpbusd_avx_epi32
    );
    extension!(
        Avx512Vnni(Avx512),
        "avx512vnni",
        run_avx512vnni,
        "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni",
        pulp::core_arch::x86::Avx512vnni::is_available(),
        _mm512_dpbusd_epi32
    );
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub use self::arm::*;

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod arm {
    use core::arch::aarch64::uint8x16_t;
    use core::arch::asm;

    use super::*;
    use crate::isa::Neon;

    extension!(
        NeonDot(Neon),
        "dotprod",
        run_dotprod,
        "dotprod",
        pulp::core_arch::aarch64::Dotprod::is_available(),
        sdot
    );

    /// Its intrinsic is not stable.
    #[inline]
    #[target_feature(enable = "dotprod")]
    fn sdot(mut sums: uint8x16_t, a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
        // SAFETY: it touches only these registers.
        unsafe {
            asm!(
                "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags),
            );
        }
        sums
    }
}

/// A [`ByDot`] from a call such as `entry::<_, Format>()`, which is made with each [`Dot`] in place of the `_`.
#[macro_export]
macro_rules! by_dot {
    ($function:ident::<_ $(, $type:ty)*>($($argument:expr),*)) => {
        $crate::isa::ByDot::new([
            $function::<$crate::isa::Plain<$crate::isa::Baseline> $(, $type)*>($($argument),*),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            $function::<$crate::isa::Plain<$crate::isa::Neon> $(, $type)*>($($argument),*),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            $function::<$crate::isa::NeonDot $(, $type)*>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $function::<$crate::isa::Plain<$crate::isa::Avx2> $(, $type)*>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $function::<$crate::isa::AvxVnni $(, $type)*>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $function::<$crate::isa::Plain<$crate::isa::Avx512> $(, $type)*>($($argument),*),
            #[cfg(target_arch = "x86_64")]
            $function::<$crate::isa::Avx512Vnni $(, $type)*>($($argument),*),
        ])
    };
}

/// Like [`static_by_tier!`](crate::static_by_tier), for [`by_dot!`].
#[macro_export]
macro_rules! static_by_dot {
    ($entry:ty, $($call:tt)*) => {{
        static KERNELS: $crate::isa::ByDot<$entry> = $crate::by_dot!($($call)*);
        &KERNELS
    }};
}

const COUNT: usize = if cfg!(target_arch = "x86_64") {
    5
} else if cfg!(all(target_arch = "aarch64", target_feature = "neon")) {
    3
} else {
    1
};

/// Something for each [`Dot`].
#[derive(Clone, Copy, Debug)]
pub struct ByDot<T>([T; COUNT]);

impl<T> ByDot<T> {
    /// [`by_dot!`] calls this.
    pub const fn new(entries: [T; COUNT]) -> Self {
        Self(entries)
    }

    /// The entries that this CPU can run with the registers of `tier`, slowest first. There is at least one.
    pub fn available(&self, tier: Tier) -> impl DoubleEndedIterator<Item = &T> {
        fn parent<S: Isa>() -> &'static str {
            S::Parent::NAME
        }
        fn suits<D: Dot>(parent: &str) -> bool {
            D::Isa::NAME == parent && D::detect().is_some()
        }
        let parent = *crate::by_tier!(parent::<_>()).get(tier);
        self.0.iter().zip(by_dot!(suits::<_>(parent)).0).filter_map(|(entry, suits)| suits.then_some(entry))
    }
}
