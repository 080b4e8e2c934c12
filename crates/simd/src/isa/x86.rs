//! What the AVX2 and AVX-512 modules have in common.

use core::arch::x86_64::{__cpuid, __m128i};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Avx512, Isa};

#[inline(always)]
pub fn load_16(bytes: &[u8]) -> __m128i {
    bytemuck::pod_read_unaligned(bytes)
}

/// Within each 16 bytes, puts the even pieces in the lower 8 and the odd ones in the upper 8.
/// Pieces of 4 bytes have better instructions, and those of 8 or more stay as they are.
#[inline(always)]
pub fn evens_then_odds<S: Isa>(isa: S, a: S::Reg, piece: usize) -> S::Reg {
    let order = match piece {
        1 => &[0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15],
        2 => &[0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15],
        _ => return a,
    };
    // Seeing the order, LLVM merges this with the next shuffle into more of them, or slower ones.
    isa.shuffle_within_16(a, isa.opaque(isa.splat_16(order)))
}

/// Zen 4 is the part of AMD's family 19h that has AVX-512.
pub fn is_zen_4() -> bool {
    static SIGNATURE: AtomicU32 = AtomicU32::new(0);
    // A family is the sum of two fields, at bits 8 and 20.
    const FAMILY: u32 = 0xF << 8 | 0xFF << 20;
    const FAMILY_19H: u32 = 0xF << 8 | 0x0A << 20;

    ask_once(&SIGNATURE, || __cpuid(1).eax) & FAMILY == FAMILY_19H && <Avx512>::detect().is_some()
}

/// The middle four letters of "GenuineIntel" tell it from every other vendor.
pub fn is_intel() -> bool {
    static VENDOR: AtomicU32 = AtomicU32::new(0);
    ask_once(&VENDOR, || __cpuid(0).edx) == u32::from_le_bytes(*b"ineI")
}

/// `cpuid` takes microseconds under a hypervisor, so its answer is `kept`, which is 0 before the first call.
fn ask_once(kept: &AtomicU32, ask: impl FnOnce() -> u32) -> u32 {
    if kept.load(Relaxed) == 0 {
        kept.store(ask(), Relaxed);
    }
    kept.load(Relaxed)
}

/// The standard library's feature detection already asks this.
#[cfg(feature = "std")]
#[inline(always)]
pub fn os_saves_registers(_bytes: usize) -> bool {
    true
}

/// Whether the operating system has enabled registers this wide. Without `std`, pulp asks only the CPU.
#[cfg(not(feature = "std"))]
#[inline]
pub fn os_saves_registers(bytes: usize) -> bool {
    use core::arch::x86_64::_xgetbv;
    use core::sync::atomic::AtomicU64;

    /// XCR0, or 0 before the first call: its lowest bit, for x87, is always set.
    static ENABLED: AtomicU64 = AtomicU64::new(0);
    const OSXSAVE: u32 = 1 << 27;
    const SSE_AND_AVX: u64 = 0b110;
    const MASKS_AND_ZMM: u64 = 0b1110_0000;

    if ENABLED.load(Relaxed) == 0 {
        // SAFETY: OSXSAVE says that `xgetbv` may be used.
        ENABLED.store(if __cpuid(1).ecx & OSXSAVE == 0 { 1 } else { unsafe { _xgetbv(0) } }, Relaxed);
    }
    let needed = if bytes == 64 { SSE_AND_AVX | MASKS_AND_ZMM } else { SSE_AND_AVX };
    ENABLED.load(Relaxed) & needed == needed
}
