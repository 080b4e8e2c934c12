//! What this x86 CPU is, and what it can run. It asks the CPU itself, so it works without `std`.

use core::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Something that is true or false of this CPU.
#[derive(Clone, Copy)]
pub enum Fact {
    /// AVX2, F16C and FMA, and an operating system that saves their registers.
    Avx2,
    /// Those and AVX-512 F, BW, DQ and VL, and an operating system that saves their registers.
    Avx512,
    /// Those and VBMI.
    Avx512Vbmi,
    Intel,
    Zen4,
}

/// Whether the `fact` holds. `cpuid` takes microseconds under a hypervisor, so it is asked once.
#[inline(always)]
pub fn holds(fact: Fact) -> bool {
    let known = KNOWN.load(Relaxed);
    (if known == 0 { ask() } else { known }) >> fact as u8 & 1 == 1
}

/// A bit for each [`Fact`]. The top one is set once they are known.
static KNOWN: AtomicU8 = AtomicU8::new(0);

#[cold]
fn ask() -> u8 {
    let all_set = |word: u32, bits: &[u32]| bits.iter().all(|bit| word >> bit & 1 == 1);
    let (vendor, basic) = (__cpuid(0), __cpuid(1));
    // Leaf 0 gives the highest leaf, past which the answers mean nothing.
    let extended = (vendor.eax >= 7).then(|| __cpuid_count(7, 0)).map_or([0; 2], |leaf| [leaf.ebx, leaf.ecx]);
    // SAFETY: bit 27, OSXSAVE, says that `xgetbv` may be used.
    let saved = if all_set(basic.ecx, &[27]) { unsafe { _xgetbv(0) as u32 } } else { 0 };

    // The XMM and YMM registers; FMA, AVX and F16C; AVX2.
    let avx2 = all_set(saved, &[1, 2]) && all_set(basic.ecx, &[12, 28, 29]) && all_set(extended[0], &[5]);
    // The masks and both parts of the ZMM registers; F, DQ, BW and VL.
    let avx512 = avx2 && all_set(saved, &[5, 6, 7]) && all_set(extended[0], &[16, 17, 30, 31]);
    // The family is the sum of two fields, at bits 8 and 20. Zen 4 is the part of family 19h that has AVX-512.
    let family = (basic.eax >> 8 & 0xF) + (basic.eax >> 20 & 0xFF);
    let facts = [
        (Fact::Avx2, avx2),
        (Fact::Avx512, avx512),
        (Fact::Avx512Vbmi, avx512 && all_set(extended[1], &[1])),
        // The middle four letters of "GenuineIntel" tell it from every other vendor.
        (Fact::Intel, vendor.edx == u32::from_le_bytes(*b"ineI")),
        (Fact::Zen4, avx512 && family == 0x19),
    ];
    let known = facts.into_iter().fold(0x80, |known, (fact, holds)| known | u8::from(holds) << fact as u8);
    KNOWN.store(known, Relaxed);
    known
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::is_x86_feature_detected as has;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_library() {
        let avx2 = has!("avx2") && has!("f16c") && has!("fma");
        let avx512 = avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        assert_eq!(
            [Fact::Avx2, Fact::Avx512, Fact::Avx512Vbmi].map(holds),
            [avx2, avx512, avx512 && has!("avx512vbmi")]
        );
    }
}
