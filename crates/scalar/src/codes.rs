//! Codes in memory: little-endian words, or for packed elements a bit stream that starts at the lowest bit.

use narrowcast_types::{Output, Storage};

/// The bits of element `index`, for elements of up to 64 bits.
#[inline(always)]
pub fn read_code(bytes: &[u8], storage: Storage, index: usize) -> u64 {
    match storage.bits() {
        8 => bytes[index].into(),
        16 => u16::from_le_bytes(bytes.as_chunks().0[index]).into(),
        32 => u32::from_le_bytes(bytes.as_chunks().0[index]).into(),
        64 => u64::from_le_bytes(bytes.as_chunks().0[index]),
        bits => {
            // Eight elements fill whole bytes. Counting from there keeps bit positions small.
            let bit = index % 8 * bits;
            let (first, skipped) = (index / 8 * bits + bit / 8, bit % 8);
            let second = if skipped + bits > 8 { bytes[first + 1] } else { 0 };
            u64::from(u16::from_le_bytes([bytes[first], second]) >> skipped) & ((1 << bits) - 1)
        }
    }
}

/// Writes `codes` from the start of `out`. Spare bits of the last byte are zero.
#[inline(always)]
pub fn write_codes(codes: impl Iterator<Item = u64>, storage: Storage, mut out: Output<'_>) {
    // Packed bits that do not fill a byte yet.
    let (mut pending, mut pending_bits) = (0, 0);
    let mut append = |bytes: &[u8]| out.take_front(bytes.len()).write(0, bytes);
    for code in codes {
        match storage.bits() {
            8 => append(&[code as u8]),
            16 => append(&(code as u16).to_le_bytes()),
            32 => append(&(code as u32).to_le_bytes()),
            64 => append(&code.to_le_bytes()),
            bits => {
                (pending, pending_bits) = (pending | code << pending_bits, pending_bits + bits);
                if pending_bits >= 8 {
                    append(&[pending as u8]);
                    (pending, pending_bits) = (pending >> 8, pending_bits - 8);
                }
            }
        }
    }
    if pending_bits > 0 {
        append(&[pending as u8]);
    }
}
