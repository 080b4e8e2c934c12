//! What pulp does not tell of a CPU: who made it, whether its wide registers are saved, and AVX-VNNI.

#[cfg(target_arch = "x86_64")]
pub use self::x86::*;

/// The cores whose ways of reading memory have been measured.
#[derive(Clone, Copy, Debug)]
pub enum Core {
    Zen3,
    Zen5,
    EmeraldRapids,
}

impl Core {
    #[inline]
    pub fn of_this_cpu() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        return [(ZEN_3, Self::Zen3), (ZEN_5, Self::Zen5), (EMERALD_RAPIDS, Self::EmeraldRapids)]
            .into_iter()
            .find(|core| holds(core.0))
            .map(|core| core.1);
        #[cfg(not(target_arch = "x86_64"))]
        None
    }
}

/// Whether `memcpy`, which uses `rep movsb`, beats a vector loop at moving `len` bytes by such a `distance`.
///
/// On Intel it is up to 40% faster, once the row repays the call. On Zen 5 it is as much faster for rows beyond the first
/// cache, unless the target lies less than a line further into its page than the source. On earlier AMD cores it is twenty
/// times slower at some distances.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefers_memcpy(len: usize, distance: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        const REPAYS_CALL: usize = 2 << 10;
        const BEYOND_FIRST_CACHE: usize = 32 << 10;
        let suits_zen_5 = len >= BEYOND_FIRST_CACHE && !(1..super::LINE).contains(&(distance % super::PAGE));
        len >= REPAYS_CALL && (holds(INTEL) || suits_zen_5 && holds(ZEN_5))
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use core::arch::x86_64::_xgetbv;
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

    use raw_cpuid::CpuId;

    /// The operating system saves the YMM registers.
    pub const YMM: u8 = 1;
    /// It saves the ZMM and mask registers too.
    pub const ZMM: u8 = 2;
    pub const AVX_VNNI: u8 = 4;
    pub(super) const INTEL: u8 = 8;
    pub(super) const ZEN_3: u8 = 16;
    pub(super) const ZEN_5: u8 = 32;
    pub(super) const EMERALD_RAPIDS: u8 = 64;
    const ASKED: u8 = 128;

    /// With `std`, pulp's detection covers this. Without, it asks only the CPU.
    #[inline(always)]
    pub fn saves(registers: u8) -> bool {
        cfg!(feature = "std") || holds(registers)
    }

    /// `cpuid` takes microseconds under a hypervisor, so it is asked once.
    #[inline(always)]
    pub fn holds(fact: u8) -> bool {
        let known = KNOWN.load(Relaxed);
        (if known == 0 { ask() } else { known }) & fact != 0
    }

    static KNOWN: AtomicU8 = AtomicU8::new(0);

    #[cold]
    fn ask() -> u8 {
        let cpu = CpuId::new();
        let (basic, extended) = (cpu.get_feature_info(), cpu.get_extended_feature_info());
        // SAFETY: OSXSAVE says that `xgetbv` may be used.
        let saved = basic.as_ref().filter(|basic| basic.has_oxsave()).map_or(0, |_| unsafe { _xgetbv(0) });
        let has_avx512 = extended.as_ref().is_some_and(|extended| extended.has_avx512f());
        let (family, model) = basic.map_or((0, 0), |basic| (basic.family_id(), basic.model_id()));
        let is_intel = cpu.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "GenuineIntel");
        let facts = [
            // Bits 1 and 2 are XMM and YMM, and bits 5 to 7 the masks and both parts of ZMM.
            (YMM, saved & 0x06 == 0x06),
            (ZMM, saved & 0xE6 == 0xE6),
            (AVX_VNNI, extended.is_some_and(|extended| extended.has_avx_vnni())),
            (INTEL, is_intel),
            (EMERALD_RAPIDS, is_intel && (family, model) == (6, 0xCF)),
            // Zen 4 has the same family, and AVX-512.
            (ZEN_3, !has_avx512 && family == 0x19),
            // Zen 6 has the same family.
            (ZEN_5, family == 0x1A && matches!(model, 0x00..=0x2F | 0x40..=0x4F | 0x60..=0x7F)),
        ];
        let known = facts.into_iter().filter(|fact| fact.1).fold(ASKED, |known, fact| known | fact.0);
        KNOWN.store(known, Relaxed);
        known
    }

    #[test]
    fn it_agrees_with_the_standard_library() {
        extern crate std;
        use std::is_x86_feature_detected as has;

        assert_eq!([YMM, ZMM, AVX_VNNI].map(holds), [has!("avx"), has!("avx512f"), has!("avxvnni")]);
    }
}
