//! bf16 taken apart into registers of bytes, in which each later instruction does twice as many values.

use crate::isa::Isa;
use crate::vector::Vector;

/// The fields of as many bf16 as a register has bytes.
#[derive(Clone, Copy)]
pub struct Planes<S: Isa> {
    /// In the top bit. The other bits are rubbish.
    pub signs: Vector<S, u8>,
    pub exponents: Vector<S, u8>,
    /// The mantissas under a leading one. Zeros and subnormals get that too, but are too small for it to matter.
    pub significands: Vector<S, u8>,
}

impl<S: Isa> Planes<S> {
    /// From the low and the high byte of each value.
    #[inline(always)]
    pub fn new([low, high]: [Vector<S, u8>; 2]) -> Self {
        // Doubling drops the sign, and makes room for the exponent's last bit, which is the top one of the low byte.
        // Knowing the zero, LLVM takes a shift and a mask for the comparison.
        let exponents = (high + high).increment_where(low.signed().lt(Vector::splat(low.isa, 0).opaque()));
        Self { signs: high, exponents, significands: low | 0x80 }
    }

    /// The nearest codes of a small float, whose smallest normal value has the exponent `lowest_normal` in bf16.
    /// They have no sign, and a value beyond the format's range gets a code beyond its codes.
    #[inline(always)]
    pub fn magnitudes(self, lowest_normal: Vector<S, u8>, mantissa_bits: u32) -> Vector<S, u8> {
        let (isa, gaps) = (self.signs.isa, lowest_normal.saturating_sub(self.exponents));
        // The leading one counts as the first normal binade, so a carry out of the mantissa needs no work.
        let steps = isa.round_significands(self.significands.reg, mantissa_bits, gaps.reg);
        // The limit keeps the sum within its byte, and lets bytes shift in pairs.
        let binades = self.exponents.saturating_sub(lowest_normal).min(128 >> mantissa_bits);
        (binades.cast::<u16>() << mantissa_bits).cast::<u8>() + Vector::new(isa, steps)
    }
}
