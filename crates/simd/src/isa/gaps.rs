//! Reading across the gaps of a strided tensor, which may belong to another thread.

use super::LINE;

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
