//! The elements after a kernel's last whole block, where it does not load and store them under a mask.
//!
//! The kernel's own loop runs on them too. Compiling each kernel a second time for them would double its size.

use core::mem::MaybeUninit;
use core::slice;

use narrowcast_types::Output;

use super::Reader;
use super::map::{Loop, Mode};
use crate::isa::{MAX_BYTES, copy_in_line};

/// Bytes in the largest block that is ever padded: 64 elements of 32 bits, or 32 of 64 bits.
pub(super) const LARGEST_BLOCK: usize = 4 * MAX_BYTES;

/// Room for a whole block, and for its results.
#[repr(align(64))]
pub(super) struct Padded {
    input: MaybeUninit<[u8; LARGEST_BLOCK]>,
    output: MaybeUninit<[u8; LARGEST_BLOCK]>,
}

impl Padded {
    #[inline(always)]
    pub fn new() -> Self {
        Self { input: MaybeUninit::uninit(), output: MaybeUninit::uninit() }
    }

    /// Returns a block that starts with `bytes`, and the room for its results.
    #[inline(always)]
    pub fn pad(&mut self, bytes: &[u8]) -> (*const u8, *mut u8) {
        let input = self.input.write([0; LARGEST_BLOCK]);
        copy_in_line(bytes, Output::new(input));
        (input.as_ptr(), self.output.as_mut_ptr().cast())
    }

    /// Fills `dst` with the first `bits` of the results.
    ///
    /// # Safety
    /// A kernel has written that many.
    #[inline(always)]
    pub unsafe fn deliver(&self, mut dst: Output<'_>, bits: usize) {
        let len = bits.div_ceil(8);
        // SAFETY: as the caller promises.
        let results = unsafe { slice::from_raw_parts(self.output.as_ptr().cast::<u8>(), len) };
        copy_in_line(results, dst.reborrow());
        if !bits.is_multiple_of(8) {
            // The padding's codes would become the last byte's spare bits.
            dst.write(len - 1, &[results[len - 1] & !(u8::MAX << (bits % 8))]);
        }
    }
}

impl Loop {
    /// Maps any `count` of elements.
    ///
    /// # Safety
    /// As for `run`.
    #[inline(always)]
    pub(super) unsafe fn call(&self, src: *const u8, dst: *mut u8, count: usize, mode: &Mode) {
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
    unsafe fn call_with_tail(&self, src: *const u8, dst: *mut u8, count: usize, mode: &Mode) {
        let stride = |bits: u8, packed| usize::from(if packed { bits } else { bits.max(8) });
        let (in_bits, out_bits) =
            (stride(self.in_bits, mode.packed_in), stride(self.out_bits, mode.packed_out));
        let (block, cached) =
            (usize::from(self.granule), &Mode { reader: Reader::PLAIN, stream: false, ..*mode });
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
            assert!(8 * block <= LARGEST_BLOCK);
            let (read, written) = ((left * in_bits).div_ceil(8), (left * out_bits).div_ceil(8));
            let mut padded = Padded::new();
            let (from, to) = padded.pad(slice::from_raw_parts(src.add(whole / 8 * in_bits), read));
            (self.run)(from, to, block, cached);
            let dst = slice::from_raw_parts_mut(dst.add(whole / 8 * out_bits).cast(), written);
            padded.deliver(Output::uninit(dst), left * out_bits);
        }
    }
}
