//! Hints to the memory system. They belong to the architecture's baseline, so they need no token.

#[cfg(target_arch = "x86_64")]
use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm_stream_si128};

#[cfg(target_arch = "x86_64")]
use super::cpuid::{Fact, holds};

/// Bytes in a cache line.
pub const LINE: usize = 64;

/// Asks for the line at `address`, which need not be valid, to be brought to the second-level cache.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// Whether the CPU reads one forward stream faster than several. Zen 4 does, by about a quarter; Zen 3 and 5 do not.
#[inline]
pub fn prefers_one_stream() -> bool {
    #[cfg(target_arch = "x86_64")]
    return holds(Fact::Zen4);
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether `memcpy` beats a vector loop on long runs. It uses `rep movsb`, which is up to 40% faster on Intel, but
/// on AMD twenty times slower at some distances between its buffers.
#[inline]
pub fn prefers_memcpy() -> bool {
    #[cfg(target_arch = "x86_64")]
    return holds(Fact::Intel);
    #[cfg(not(target_arch = "x86_64"))]
    false
}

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

/// Copies `out.len()` bytes, at least a line, among which another thread may be writing some. Those get any value.
///
/// A plain load of such bytes would be a data race. Assembly has no such rule: to the compiler it reads the
/// bytes that are ours, and makes up the rest. Returns false, having done nothing, where there is none for it.
///
/// # Safety
/// The bytes at `src` are mapped for reading.
#[inline]
pub unsafe fn copy_with_gaps(src: *const u8, out: &mut [u8]) -> bool {
    assert!(out.len() >= LINE);
    let (len, to) = (out.len(), out.as_mut_ptr());
    // SAFETY: each line lies within the bytes that the caller promises, and within those that are borrowed.
    unsafe {
        (0..len / LINE).for_each(|line| copy_line(src.add(line * LINE), to.add(line * LINE)));
        copy_line(src.add(len - LINE), to.add(len - LINE));
    }
    cfg!(any(target_arch = "x86_64", target_arch = "aarch64"))
}

/// # Safety
/// A line at `from` is mapped for reading, and one at `to` can be written.
#[inline(always)]
unsafe fn copy_line(from: *const u8, to: *mut u8) {
    // SAFETY: as the caller promises.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!(
            ".irp offset, 0, 16, 32, 48",
            r"movups {bytes}, [{from} + \offset]",
            r"movups [{to} + \offset], {bytes}",
            ".endr",
            from = in(reg) from, to = in(reg) to, bytes = out(xmm_reg) _, options(nostack, preserves_flags),
        );
    }
    // SAFETY: as the caller promises.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!(
            ".irp offset, 0, 16, 32, 48",
            r"ldp {low}, {high}, [{from}, \offset]",
            r"stp {low}, {high}, [{to}, \offset]",
            ".endr",
            from = in(reg) from, to = in(reg) to, low = out(reg) _, high = out(reg) _,
            options(nostack, preserves_flags),
        );
    }
    let _ = (from, to);
}
