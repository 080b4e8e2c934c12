//! Codes in a little-endian bit stream, which covers packed and whole-byte elements alike.

use narrowcast_types::{Output, Storage};

/// The bits of element `index`, for elements of up to 64 bits.
#[inline]
pub fn read_code(bytes: &[u8], storage: Storage, index: usize) -> u64 {
    let bits = storage.bits();
    // Eight elements fill whole bytes. Counting from there keeps bit positions small.
    let bit = index % 8 * bits;
    let first = index / 8 * bits + bit / 8;
    let touched = &bytes[first..first + (bit % 8 + bits).div_ceil(8)];
    let word = touched.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    (word >> (bit % 8)) & (u64::MAX >> (64 - bits))
}

/// Writes `codes` from the start of `out`. Spare bits of the last byte are zero.
#[inline]
pub fn write_codes(codes: impl Iterator<Item = u64>, storage: Storage, mut out: Output<'_>) {
    let (mut pending, mut pending_bits, mut written) = (0u64, 0, 0);
    for code in codes {
        // Only packed codes leave bits pending, so this never holds more than 64.
        pending |= code << pending_bits;
        pending_bits += storage.bits();
        while pending_bits >= 8 {
            out.write(written, &[pending as u8]);
            (pending, pending_bits, written) = (pending >> 8, pending_bits - 8, written + 1);
        }
    }
    if pending_bits > 0 {
        out.write(written, &[pending as u8]);
    }
}
