//! IsInf and IsNaN. Both compare the bits of each element with a constant, so two loops serve every float of a width.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod compare;

use narrowcast_simd::codecs::Attributes;
use narrowcast_simd::driver::MapKernel;
use narrowcast_simd::map_kernel;
use narrowcast_types::{CastOptions, DType, IsInfOptions, Kind, Specials};

use self::compare::{Above, Equal};

/// A kernel, and what it compares with.
pub type Test = (&'static MapKernel, Attributes);

/// IsInf, unless the answer is always false.
pub const fn is_inf(dtype: DType, options: IsInfOptions) -> Option<Test> {
    let IsInfOptions { detect_negative, detect_positive, .. } = options;
    match Kind::of(dtype) {
        Kind::Float(format)
            if matches!(format.specials, Specials::Ieee) && (detect_negative || detect_positive) =>
        {
            let sign = if detect_positive { 0 } else { format.sign() };
            Some((
                equal(dtype),
                attributes(dtype, sign | format.exponent(), detect_negative && detect_positive),
            ))
        }
        _ => None,
    }
}

/// IsNaN, unless the answer is always false.
pub const fn is_nan(dtype: DType) -> Option<Test> {
    match Kind::of(dtype) {
        Kind::Float(format) => match format.specials {
            Specials::Ieee | Specials::TopIsNan => {
                Some((above(dtype), attributes(dtype, format.top(), true)))
            }
            Specials::NegativeZeroIsNan => Some((equal(dtype), attributes(dtype, format.nan(), false))),
            Specials::AllFinite => None,
        },
        Kind::PowerOfTwo => Some((equal(dtype), attributes(dtype, 0xFF, false))),
        _ => None,
    }
}

const fn attributes(dtype: DType, code: u64, ignores_sign: bool) -> Attributes {
    Attributes { cast: CastOptions::new(), pattern: (code << (64 - dtype.bits()) >> 48) as u16, ignores_sign }
}

const fn equal(dtype: DType) -> &'static MapKernel {
    match dtype.bits() {
        8 => map_kernel!(Equal<u8>),
        16 => map_kernel!(Equal<u16>),
        32 => map_kernel!(Equal<u32>),
        _ => map_kernel!(Equal<u64>),
    }
}

const fn above(dtype: DType) -> &'static MapKernel {
    match dtype.bits() {
        8 => map_kernel!(Above<i8>),
        16 => map_kernel!(Above<i16>),
        32 => map_kernel!(Above<i32>),
        _ => map_kernel!(Above<i64>),
    }
}
