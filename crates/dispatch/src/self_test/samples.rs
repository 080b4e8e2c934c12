//! The inputs of the self-test.

use alloc::vec::Vec;

use narrowcast_types::{DType, Kind, Storage};

/// Every byte, and a tail on every register width.
pub const COUNT: usize = 256 + 13;

/// `COUNT` elements: all codes of a small type, or the edges of a wide one and a spread between them.
pub fn samples(dtype: DType) -> Vec<u8> {
    let storage = Storage::onnx(dtype);
    if dtype.bits() <= 8 {
        // An odd multiplier visits every byte, out of order.
        return (0..storage.bytes(COUNT)).map(|index| (index * 167) as u8).collect();
    }
    let codes = (0..COUNT as u64).map(|index| {
        // 2^64 over the golden ratio, whose multiples spread evenly.
        let noise = (index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - dtype.bits());
        let Kind::Float(format) = Kind::of(dtype) else { return noise >> (index % dtype.bits() as u64) };
        let sign = noise & format.sign();
        let edges = [0, 1, format.mantissa(), format.max_finite(), format.exponent(), format.exponent() + 1];
        // The binades from 2^-14 to 2^15, where the narrow formats round, underflow and overflow.
        let binade = (format.bias as u64 - 14 + index % 30) << format.mantissa_bits;
        // Keeping four mantissa bits makes many ties.
        let short = noise & format.mantissa() & !(format.mantissa() >> 4);
        match (COUNT as u64 - 1 - index) as usize {
            last @ ..12 => (index % 2 * format.sign()) | edges[last / 2],
            12..40 => noise,
            _ if index % 7 < 3 => sign | binade | short,
            _ => sign | binade | noise & format.mantissa(),
        }
    });
    codes.flat_map(|code| code.to_le_bytes().into_iter().take(storage.size())).collect()
}

/// The same, with a byte for each sub-byte element.
#[cfg(feature = "reduce")]
pub fn unpacked(dtype: DType) -> Vec<u8> {
    samples(if dtype.is_sub_byte() { DType::U8 } else { dtype })
}
