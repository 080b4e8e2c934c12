//! The elements after a kernel's last whole block, where the instruction set cannot load and store under a mask.
//!
//! The kernel's own loop runs on them too. Compiling each kernel a second time for them would double its size.

use super::map::{Loop, Mode};
use crate::isa::MAX_BYTES;

impl Loop {
    /// Maps any `count` of elements.
    ///
    /// # Safety
    /// As for `run`.
    #[inline(always)]
    pub(super) unsafe fn call(&self, src: *const u8, dst: *mut u8, count: usize, mode: Mode) {
        // SAFETY: as the caller promises.
        unsafe {
            if count & (usize::from(self.granule) - 1) == 0 {
                (self.run)(src, dst, count, mode);
            } else {
                self.call_with_tail(src, dst, count, mode);
            }
        }
    }

    /// # Safety
    /// As for `run`.
    #[inline(never)]
    unsafe fn call_with_tail(&self, src: *const u8, dst: *mut u8, count: usize, mode: Mode) {
        let stride = |bits: u8, packed| usize::from(if packed { bits } else { bits.max(8) });
        let (in_bits, out_bits) =
            (stride(self.in_bits, mode.packed_in), stride(self.out_bits, mode.packed_out));
        let (block, cached) = (usize::from(self.granule), Mode { takes_turns: false, stream: false, ..mode });
        let (whole, left) = (count & !(block - 1), count & (block - 1));
        // SAFETY: each call takes whole blocks, of the caller's elements or of the two buffers, which have room for
        // a block of any type. Blocks start on a byte. The copies are of the remaining elements.
        unsafe {
            if whole > 0 {
                (self.run)(src, dst, whole, mode);
                // A whole block that overlaps the last one is cheaper than a padded one.
                if in_bits >= 8 && out_bits >= 8 && !mode.stream {
                    let start = count - block;
                    return (self.run)(
                        src.add(start * (in_bits / 8)),
                        dst.add(start * (out_bits / 8)),
                        block,
                        cached,
                    );
                }
            }
            let [mut padded, mut result] = [[0u8; 8 * MAX_BYTES / 2]; 2];
            assert!(8 * block <= padded.len());
            let (read, written) = ((left * in_bits).div_ceil(8), (left * out_bits).div_ceil(8));
            padded.as_mut_ptr().copy_from_nonoverlapping(src.add(whole / 8 * in_bits), read);
            (self.run)(padded.as_ptr(), result.as_mut_ptr(), block, cached);
            // The padding's codes would become the last byte's spare bits.
            result[written - 1] &= u8::MAX >> (8 * written - left * out_bits);
            dst.add(whole / 8 * out_bits).copy_from_nonoverlapping(result.as_ptr(), written);
        }
    }
}
