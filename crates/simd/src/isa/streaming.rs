//! Stores that bypass the caches. They belong to the architecture's baseline, so they need no token.

#[cfg(target_arch = "x86_64")]
use core::arch::x86_64::{_mm_sfence, _mm_stream_si128};

/// Copies `bytes` to `to`, past the caches if they are a multiple of 16.
///
/// # Safety
/// As for [`super::Isa::stream`], except that any multiple of 16 will do for `to`.
#[inline(always)]
pub unsafe fn stream_in_16s(bytes: &[u8], to: *mut u8) {
    #[cfg(target_arch = "x86_64")]
    if let (pieces, []) = bytes.as_chunks::<16>() {
        for (index, piece) in pieces.iter().enumerate() {
            // SAFETY: `to` has room, and is a multiple of 16.
            unsafe { _mm_stream_si128(to.add(16 * index).cast(), bytemuck::cast(*piece)) }
        }
        return;
    }
    // SAFETY: `to` has room for `bytes`, which it cannot overlap because they are borrowed.
    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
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
