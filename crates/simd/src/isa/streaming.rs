//! Stores that bypass the caches.

#[cfg(target_arch = "x86_64")]
use core::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

use super::Isa;

/// Copies `bytes` to `to`, past the caches if they are a multiple of 16.
///
/// # Safety
/// As for [`Isa::stream`], except that any multiple of 16 will do for `to`.
#[inline(always)]
pub unsafe fn stream_in_16s<S: Isa>(_: S, bytes: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    if let (pieces, []) = bytes.as_chunks::<16>() {
        for (index, piece) in pieces.iter().enumerate() {
            let (to, piece) = (to.wrapping_add(16 * index).cast(), bytemuck::cast(*piece));
            // SAFETY: `to` has room, and is a multiple of 16. A token for wider registers proves AVX.
            unsafe { if S::BYTES > 16 { stream_with_avx(to, piece) } else { _mm_stream_si128(to, piece) } }
        }
        return;
    }
    // SAFETY: `to` has room for `bytes`, which it cannot overlap because they are borrowed.
    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
}

/// The standard library spells `_mm_stream_si128` in assembly, as SSE, whatever its caller is compiled for. Amid wide
/// instructions, many of Intel's CPUs would save and restore the registers' upper halves around each such store.
///
/// # Safety
/// As for that, and the CPU has AVX.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn stream_with_avx(to: *mut __m128i, a: __m128i) {
    // SAFETY: as the caller promises.
    unsafe {
        core::arch::asm!("vmovntdq [{}], {}", in(reg) to, in(xmm_reg) a, options(nostack, preserves_flags))
    }
}

/// Orders this thread's streaming stores before whatever it does next.
#[inline]
pub fn finish_streaming() {
    // SAFETY: SSE is part of x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_sfence();
    }
}
