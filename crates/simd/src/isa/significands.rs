//! [`Isa::round_significands`] by lookups in tables of 128 entries, each of which VBMI does in one instruction.

use super::Isa;
use crate::vector::Vector;

/// `significand / 2^shift`, to nearest even.
const fn rounded(significand: usize, shift: usize) -> u8 {
    ((significand + (significand >> shift & 1) + (1 << (shift - 1)) - 1) >> shift) as u8
}

/// The tables for one length of mantissa.
struct Tables {
    /// By the seven bits of a mantissa, the result where there is no gap.
    normal: [u8; 128],
    /// By three bits of gap and four of [`SHORTENED`], the result where there is one.
    subnormal: [u8; 128],
}

impl Tables {
    const fn new(mantissa_bits: usize) -> Self {
        let shift = 7 - mantissa_bits;
        Self {
            normal: byte_table!(128, |mantissa| rounded(0x80 | mantissa, shift)),
            subnormal: byte_table!(128, |index| rounded(0x80 | (index % 16) << 3, shift + index / 16)),
        }
    }
}

static TABLES: [Tables; 3] = [Tables::new(1), Tables::new(2), Tables::new(3)];
/// A mantissa rounded to odd at four bits. Under a gap at most two are kept, so that changes no result.
static SHORTENED: [u8; 128] = byte_table!(128, |mantissa| (mantissa >> 3) as u8 | (mantissa % 8 != 0) as u8);

#[inline(always)]
pub fn round_by_lookup<S: Isa>(x: Vector<S, u8>, mantissa_bits: u32, gaps: Vector<S, u8>) -> Vector<S, u8> {
    let Tables { normal, subnormal } = &TABLES[mantissa_bits.clamp(1, 3) as usize - 1];
    // From a gap of 5 on, everything rounds to zero. Bytes so small can shift in pairs.
    let rows = (gaps.min(7).cast::<u16>() << 4).cast::<u8>();
    let shortened = rows | x.lookup_long(&SHORTENED, 128);
    gaps.eq(0).select(x.lookup_long(normal, 128), shortened.lookup_long(subnormal, 128))
}
