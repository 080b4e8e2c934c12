//! The exact value of a code.

use narrowcast_types::{DType, FloatFormat, Kind, Specials};

/// A number of any numeric type, with nothing rounded.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub negative: bool,
    pub magnitude: Magnitude,
}

#[derive(Clone, Copy, Debug)]
pub enum Magnitude {
    /// `significand` × 2^`exponent`.
    Finite {
        significand: u64,
        exponent: i32,
    },
    Infinite,
    /// The payload is the mantissa field, moved to the top of the 64 bits.
    Nan {
        payload: u64,
    },
}

impl Value {
    /// What `code` means in `dtype`. Bits above the type's width must be zero.
    #[inline(always)]
    pub fn of(code: u64, dtype: DType) -> Self {
        match Kind::of(dtype) {
            Kind::Float(format) => Self::of_float(code, format),
            Kind::PowerOfTwo if code == 0xFF => Self::plain_nan(false),
            Kind::PowerOfTwo => Self::finite(false, 1, code as i32 - 127),
            Kind::Signed => {
                let unused = 64 - dtype.bits();
                let value = (code << unused) as i64 >> unused;
                Self::finite(value < 0, value.unsigned_abs(), 0)
            }
            Kind::Unsigned => Self::finite(false, code, 0),
            Kind::Bool => Self::finite(false, u64::from(code != 0), 0),
            Kind::Opaque => panic!("{dtype} is not numeric"),
        }
    }

    #[inline(always)]
    fn of_float(code: u64, format: FloatFormat) -> Self {
        let negative = code & format.sign() != 0;
        let unsigned = code & !format.sign();
        let mantissa = code & format.mantissa();
        let field = (unsigned >> format.mantissa_bits) as i32;
        let last_place = field.max(1) - format.bias - format.mantissa_bits as i32;
        match format.specials {
            Specials::Ieee if unsigned == format.exponent() => {
                Self { negative, magnitude: Magnitude::Infinite }
            }
            // Only the wide floats have payloads.
            Specials::Ieee if unsigned > format.exponent() && format.bits() > 8 => {
                let payload = mantissa << (64 - format.mantissa_bits);
                Self { negative, magnitude: Magnitude::Nan { payload } }
            }
            Specials::Ieee | Specials::TopIsNan if unsigned > format.max_finite() => {
                Self::plain_nan(negative)
            }
            Specials::NegativeZeroIsNan if code == format.sign() => Self::plain_nan(true),
            _ if field == 0 => Self::finite(negative, mantissa, last_place),
            _ => Self::finite(negative, mantissa + (1 << format.mantissa_bits), last_place),
        }
    }

    fn finite(negative: bool, significand: u64, exponent: i32) -> Self {
        Self { negative, magnitude: Magnitude::Finite { significand, exponent } }
    }

    pub fn plain_nan(negative: bool) -> Self {
        Self { negative, magnitude: Magnitude::Nan { payload: 0 } }
    }

    pub fn is_nan(self) -> bool {
        matches!(self.magnitude, Magnitude::Nan { .. })
    }

    pub fn is_zero(self) -> bool {
        matches!(self.magnitude, Magnitude::Finite { significand: 0, .. })
    }
}
