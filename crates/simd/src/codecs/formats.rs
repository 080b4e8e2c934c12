//! Element types as generic arguments, so that their descriptions fold into constants.

use narrowcast_types::{DType, FloatFormat};

pub trait Format {
    const DTYPE: DType;
    const BITS: u32 = Self::DTYPE.bits() as u32;
    /// Only for the signed floats.
    const FLOAT: FloatFormat = FloatFormat::of(Self::DTYPE);
}

macro_rules! formats {
    ($($name:ident),*) => {$(
        pub struct $name;

        impl Format for $name {
            const DTYPE: DType = DType::$name;
        }
    )*};
}

formats!(F64, F32, F16, BF16);
formats!(F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F6E2M3, F6E3M2, F4E2M1, F8E8M0);
formats!(I4, U4, I2, U2);
