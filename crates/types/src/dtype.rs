//! The one table of element types. Everything else that is known about a type is derived from its row.

use alloc::string::ToString;
use core::fmt;
use core::str::FromStr;

use crate::Kind::{self, Bool, Opaque, PowerOfTwo, Signed, Unsigned};
use crate::Specials::{self, AllFinite, Ieee, NegativeZeroIsNan, TopIsNan};
use crate::{Error, FloatFormat};

macro_rules! dtypes {
    ($($(#[$doc:meta])* $dtype:ident = $number:literal: $name:literal, $onnx:literal, $bits:literal, $kind:expr;)*) => {
        /// The type of a tensor's elements. The discriminants are ONNX's `TensorProto.DataType` numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum DType {
            $($(#[$doc])* $dtype = $number,)*
        }

        /// Every type, in the order of ONNX's numbers, which run from 1 without a gap.
        pub const DTYPES: &[DType] = &[$(DType::$dtype),*];
        const NAMES: &[[&str; 2]] = &[$([$name, $onnx]),*];
        const BITS: &[u8] = &[$($bits),*];

        impl Kind {
            /// The kind of `dtype`.
            #[inline]
            pub const fn of(dtype: DType) -> Self {
                match dtype {
                    $(DType::$dtype => $kind,)*
                }
            }
        }
    };
}

#[inline]
const fn float(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Kind {
    Kind::Float(FloatFormat { exponent_bits, mantissa_bits, bias, specials })
}

// A row has ONNX's number, NumPy's name, ONNX's name, the width in bits, and what the bits mean.
dtypes! {
    /// IEEE 754 binary32.
    F32 = 1: "float32", "FLOAT", 32, float(8, 23, 127, Ieee);
    /// 8-bit unsigned integer.
    U8 = 2: "uint8", "UINT8", 8, Unsigned;
    /// 8-bit signed integer.
    I8 = 3: "int8", "INT8", 8, Signed;
    /// 16-bit unsigned integer.
    U16 = 4: "uint16", "UINT16", 16, Unsigned;
    /// 16-bit signed integer.
    I16 = 5: "int16", "INT16", 16, Signed;
    /// 32-bit signed integer.
    I32 = 6: "int32", "INT32", 32, Signed;
    /// 64-bit signed integer.
    I64 = 7: "int64", "INT64", 64, Signed;
    /// UTF-8 text.
    String = 8: "string", "STRING", 0, Opaque;
    /// One byte, true unless it is 0.
    Bool = 9: "bool", "BOOL", 8, Bool;
    /// IEEE 754 binary16.
    F16 = 10: "float16", "FLOAT16", 16, float(5, 10, 15, Ieee);
    /// IEEE 754 binary64.
    F64 = 11: "float64", "DOUBLE", 64, float(11, 52, 1023, Ieee);
    /// 32-bit unsigned integer.
    U32 = 12: "uint32", "UINT32", 32, Unsigned;
    /// 64-bit unsigned integer.
    U64 = 13: "uint64", "UINT64", 64, Unsigned;
    /// Two f32. Only the splits and Concat take it.
    Complex64 = 14: "complex64", "COMPLEX64", 64, Opaque;
    /// Two f64. Only the splits and Concat take it.
    Complex128 = 15: "complex128", "COMPLEX128", 128, Opaque;
    /// bfloat16: the upper half of an f32.
    BF16 = 16: "bfloat16", "BFLOAT16", 16, float(8, 7, 127, Ieee);
    /// 8-bit float up to 448, with NaN and no infinity.
    F8E4M3Fn = 17: "float8_e4m3fn", "FLOAT8E4M3FN", 8, float(4, 3, 7, TopIsNan);
    /// 8-bit float up to 240, with one NaN, one zero and no infinity.
    F8E4M3Fnuz = 18: "float8_e4m3fnuz", "FLOAT8E4M3FNUZ", 8, float(4, 3, 8, NegativeZeroIsNan);
    /// 8-bit float up to 57344, with NaN and infinities.
    F8E5M2 = 19: "float8_e5m2", "FLOAT8E5M2", 8, float(5, 2, 15, Ieee);
    /// 8-bit float up to 57344, with one NaN, one zero and no infinity.
    F8E5M2Fnuz = 20: "float8_e5m2fnuz", "FLOAT8E5M2FNUZ", 8, float(5, 2, 16, NegativeZeroIsNan);
    /// 4-bit unsigned integer.
    U4 = 21: "uint4", "UINT4", 4, Unsigned;
    /// 4-bit signed integer.
    I4 = 22: "int4", "INT4", 4, Signed;
    /// 4-bit float up to 6, always finite.
    F4E2M1 = 23: "float4_e2m1fn", "FLOAT4E2M1", 4, float(2, 1, 1, AllFinite);
    /// 8-bit power of two from 2^-127 to 2^127, or NaN.
    F8E8M0 = 24: "float8_e8m0fnu", "FLOAT8E8M0", 8, PowerOfTwo;
    /// 2-bit unsigned integer.
    U2 = 25: "uint2", "UINT2", 2, Unsigned;
    /// 2-bit signed integer.
    I2 = 26: "int2", "INT2", 2, Signed;
    /// 6-bit float up to 7.5, always finite.
    F6E2M3 = 27: "float6_e2m3fn", "FLOAT6E2M3", 6, float(2, 3, 1, AllFinite);
    /// 6-bit float up to 28, always finite.
    F6E3M2 = 28: "float6_e3m2fn", "FLOAT6E3M2", 6, float(3, 2, 3, AllFinite);
}

impl DType {
    /// Every type, in the order of ONNX's numbers.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        DTYPES.iter().copied()
    }

    /// The type that ONNX gives this number.
    ///
    /// # Errors
    ///
    /// If no type has that number.
    pub fn from_onnx(number: i32) -> Result<Self, Error> {
        let dtype = usize::try_from(number).ok().and_then(|number| DTYPES.get(number.checked_sub(1)?));
        dtype.copied().ok_or_else(|| Error::UnknownDType { name: number.to_string() })
    }

    /// ONNX's number for the type.
    pub const fn to_onnx(self) -> i32 {
        self as i32
    }

    /// The name in NumPy and ml_dtypes, such as `float8_e4m3fn`.
    pub const fn name(self) -> &'static str {
        NAMES[self as usize - 1][0]
    }

    /// The name in ONNX, such as `FLOAT8E4M3FN`.
    pub const fn onnx_name(self) -> &'static str {
        NAMES[self as usize - 1][1]
    }

    /// Bits in one element; 0 for strings, which have no fixed size.
    #[inline]
    pub const fn bits(self) -> usize {
        BITS[self as usize - 1] as usize
    }

    /// Bytes that `count` elements take in ONNX's layout; `None` for strings, or on overflow.
    #[inline]
    pub const fn byte_len(self, count: usize) -> Option<usize> {
        // 128 bits hold the product, also where a 32-bit `usize` counts a large packed tensor.
        let bytes = (count as u128 * self.bits() as u128).div_ceil(8);
        if self.bits() == 0 || bytes > isize::MAX as u128 { None } else { Some(bytes as usize) }
    }

    /// Whether this is one of the 6-, 4- and 2-bit types, which ONNX packs.
    #[inline]
    pub const fn is_sub_byte(self) -> bool {
        matches!(self.bits(), 1..8)
    }

    /// Whether this is a real floating-point type, of any width.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(Kind::of(self), Kind::Float(_) | Kind::PowerOfTwo)
    }

    /// Whether QuantizeLinear can give this type: a signed float of a byte or less, or an integer of up to 16 bits.
    #[inline]
    pub const fn is_quantized(self) -> bool {
        match Kind::of(self) {
            Kind::Float(_) => self.bits() <= 8,
            Kind::Signed | Kind::Unsigned => self.bits() <= 16,
            _ => false,
        }
    }

    /// Whether this is a float, an integer or bool.
    #[inline]
    pub const fn is_numeric(self) -> bool {
        !matches!(Kind::of(self), Opaque)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The short names by which checkpoints are known.
const SHORT_NAMES: [(&str, DType); 11] = [
    ("bf16", DType::BF16),
    ("f16", DType::F16),
    ("fp16", DType::F16),
    ("f32", DType::F32),
    ("fp32", DType::F32),
    ("f64", DType::F64),
    ("fp64", DType::F64),
    ("e4m3", DType::F8E4M3Fn),
    ("f8_e4m3", DType::F8E4M3Fn),
    ("e5m2", DType::F8E5M2),
    ("f8_e5m2", DType::F8E5M2),
];

/// Reads [`DType::name`] or [`DType::onnx_name`], in which case matters: NumPy's `float` is not ONNX's `FLOAT`. It also
/// reads `bf16`, `f16`, `fp16`, `f32`, `fp32`, `f64`, `fp64`, `e4m3`, `f8_e4m3`, `e5m2` and `f8_e5m2`, in either case.
impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::all()
            .find(|dtype| dtype.name() == name || dtype.onnx_name() == name)
            .or_else(|| Some(SHORT_NAMES.iter().find(|short| short.0.eq_ignore_ascii_case(name))?.1))
            .ok_or_else(|| Error::UnknownDType { name: name.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_names_lead_back_to_their_type() {
        for dtype in DType::all() {
            assert_eq!(DType::from_onnx(dtype.to_onnx()), Ok(dtype));
            assert_eq!(dtype.name().parse(), Ok(dtype));
            assert_eq!(dtype.onnx_name().parse(), Ok(dtype));
        }
        assert_eq!(
            ["bf16", "FP16", "F8_E4M3"].map(str::parse),
            [DType::BF16, DType::F16, DType::F8E4M3Fn].map(Ok)
        );
        assert_eq!(DType::all().filter(|dtype| dtype.is_numeric()).count(), 25);
        for number in [i32::MIN, -1, 0, DTYPES.len() as i32 + 1] {
            assert!(DType::from_onnx(number).is_err());
        }
    }

    #[test]
    fn byte_lengths_round_up_and_never_wrap() {
        assert_eq!(DType::F6E2M3.byte_len(5), Some(4));
        assert_eq!(DType::I2.byte_len(usize::MAX), Some(usize::MAX / 4 + 1));
        assert_eq!(DType::F32.byte_len(usize::MAX / 4), None);
        assert_eq!(DType::String.byte_len(1), None);
    }
}
