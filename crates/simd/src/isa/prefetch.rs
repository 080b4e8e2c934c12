//! Asking for a line before it is needed. That belongs to the architecture's baseline, so it needs no token.

#[cfg(target_arch = "x86_64")]
use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

/// Bytes in a cache line.
pub const LINE: usize = 64;
/// The unit in which the hardware follows streams, and in which the first cache's sets repeat.
pub const PAGE: usize = 4096;

/// Asks for the line at `address`, which need not be valid, to be brought into the core's own caches.
///
/// On x86 that is the first. If Zen 5 leaves the line in the second, a loop with much to compute loses up to a third.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// [`prefetch`] of as many lines as `len` bytes fill.
#[inline(always)]
pub fn prefetch_lines(address: *const u8, len: usize) {
    for line in 0..len.div_ceil(LINE) {
        prefetch(address.wrapping_add(line * LINE));
    }
}
