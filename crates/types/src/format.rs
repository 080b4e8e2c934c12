//! What the bits of each element type mean, as data.

use crate::DType;

/// How a type's bits stand for a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Sign, exponent and mantissa.
    Float(FloatFormat),
    /// E8M0: an exponent alone.
    PowerOfTwo,
    /// Two's complement.
    Signed,
    /// Plain binary.
    Unsigned,
    /// Zero or not.
    Bool,
    /// Strings and complex numbers, whose bits no kernel looks into.
    Opaque,
}

/// The codes that a float format sets aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// The top magnitude is NaN, with either sign.
    TopIsNan,
    /// The code of -0 is the only NaN.
    NegativeZeroIsNan,
    /// Every code is finite.
    AllFinite,
}

/// A signed float format with subnormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    /// Bits of exponent.
    pub exponent_bits: u32,
    /// Stored bits of mantissa.
    pub mantissa_bits: u32,
    /// The exponent field of 1.0.
    pub bias: i32,
    /// Which codes are not finite.
    pub specials: Specials,
}

impl FloatFormat {
    /// The format of `dtype`, which must be a signed float.
    #[inline(always)]
    pub const fn of(dtype: DType) -> Self {
        match Kind::of(dtype) {
            Kind::Float(format) => format,
            _ => panic!("not a signed float type"),
        }
    }

    /// Bits in a code.
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    /// The sign bit.
    #[inline(always)]
    pub const fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The mantissa field.
    #[inline(always)]
    pub const fn mantissa(self) -> u64 {
        (1 << self.mantissa_bits) - 1
    }

    /// The exponent field. In an IEEE format this is also the code of +Inf.
    #[inline(always)]
    pub const fn exponent(self) -> u64 {
        self.sign() - 1 - self.mantissa()
    }

    /// The code of the largest finite value.
    #[inline(always)]
    pub const fn max_finite(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.exponent() - 1,
            Specials::TopIsNan => self.sign() - 2,
            Specials::NegativeZeroIsNan | Specials::AllFinite => self.sign() - 1,
        }
    }

    /// The code of the largest number: +Inf, or else the largest finite value.
    #[inline(always)]
    pub const fn top(self) -> u64 {
        if matches!(self.specials, Specials::Ieee) { self.exponent() } else { self.max_finite() }
    }

    /// The code that a positive NaN with no payload becomes. Formats with no NaN take -0, as in ONNX.
    #[inline(always)]
    pub const fn nan(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.exponent() | 1 << (self.mantissa_bits - 1),
            Specials::TopIsNan => self.sign() - 1,
            Specials::NegativeZeroIsNan | Specials::AllFinite => self.sign(),
        }
    }
}
