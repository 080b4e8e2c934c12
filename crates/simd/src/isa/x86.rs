//! What the AVX2 and AVX-512 modules have in common.

use core::arch::x86_64::__m128i;

use super::Isa;

#[inline(always)]
pub fn load_16(bytes: &[u8]) -> __m128i {
    bytemuck::pod_read_unaligned(bytes)
}

/// Within each 16 bytes, puts the even pieces in the lower 8 and the odd ones in the upper 8.
/// Pieces of 4 bytes have better instructions, and those of 8 or more stay as they are.
#[inline(always)]
pub fn evens_then_odds<S: Isa>(isa: S, a: S::Reg, piece: usize) -> S::Reg {
    let order = match piece {
        1 => &[0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15],
        2 => &[0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15],
        _ => return a,
    };
    // Seeing the order, LLVM merges this with the next shuffle into more of them, or slower ones.
    isa.shuffle_within_16(a, isa.opaque(isa.splat_16(order)))
}
