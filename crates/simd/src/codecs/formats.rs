//! Element types as generic arguments, so that their descriptions fold into constants.

use narrowcast_types::{DTYPES, DType, FloatFormat, Kind};

pub trait Format {
    const DTYPE: DType;
    const BITS: u32 = Self::DTYPE.bits() as u32;
    /// For a signed float, its format. Code that is generic over other types too has a branch for those, which
    /// never reads this.
    const FLOAT: FloatFormat = match Kind::of(Self::DTYPE) {
        Kind::Float(format) => format,
        _ => FloatFormat::of(DType::F32),
    };
}

/// The type with this ONNX number. [`format_of!`](crate::format_of) spells it by name.
pub struct Numbered<const NUMBER: u8>;

impl<const NUMBER: u8> Format for Numbered<NUMBER> {
    const DTYPE: DType = DTYPES[NUMBER as usize - 1];
}

/// The [`Format`] of a variant of `DType`.
#[macro_export]
macro_rules! format_of {
    ($dtype:ident) => {
        $crate::codecs::formats::Numbered<{ ::narrowcast_types::DType::$dtype as u8 }>
    };
}

pub type F16 = format_of!(F16);
pub type BF16 = format_of!(BF16);
