//! The fused casts with an integer or a bool on either side.

use narrowcast_kernels_copy::normalize;
use narrowcast_simd::codecs::decode::Decode;
use narrowcast_simd::codecs::formats::{BF16, F16};
use narrowcast_simd::codecs::integer::{Codes, Extend, Resize, Truth};
use narrowcast_simd::codecs::numeric::{FloatToInt, FloatToLowBits, IntToFloat, LongToF32, OddF32};
use narrowcast_simd::codecs::to_bool::{AlwaysTrue, NonZero};
use narrowcast_simd::codecs::wide_float::{Bf16ToF32, ExactBf16, F16ToF32, F32ToBf16, F32ToF16, F32ToF64};
use narrowcast_simd::driver::MapKernel;
use narrowcast_simd::{format_of, map_kernel};
use narrowcast_types::DType::{self, Bool, F32, F64, I2, I4, I8, I16, I32, I64, U2, U4, U8, U16, U32, U64};
use narrowcast_types::{Kind, Specials};

type Kernel = Option<&'static MapKernel>;

pub const fn fused(from: DType, to: DType) -> Kernel {
    match (from, to) {
        (_, Bool) => to_bool(from),
        (Bool, _) => from_bool(to),
        (I4 | U4 | I2 | U2, _) => from_sub_byte(from, to),
        (_, I4 | U4 | I2 | U2) => to_sub_byte(from, to),
        _ if from.is_float() => from_float(from, to),
        _ if to.is_float() => to_float(from, to),
        _ => resize(from, to),
    }
}

/// A signed target and its unsigned twin get the same bits. Only widening depends on the source's sign.
const fn resize(from: DType, to: DType) -> Kernel {
    Some(match (from, to.bits()) {
        (I8, 16) => map_kernel!(Resize<i8, i16>),
        (I8, 32) => map_kernel!(Resize<i8, i32>),
        (I8, 64) => map_kernel!(Resize<i8, i64>),
        (U8, 16) => map_kernel!(Resize<u8, i16>),
        (U8, 32) => map_kernel!(Resize<u8, i32>),
        (U8, 64) => map_kernel!(Resize<u8, i64>),
        (I16, 32) => map_kernel!(Resize<i16, i32>),
        (I16, 64) => map_kernel!(Resize<i16, i64>),
        (U16, 32) => map_kernel!(Resize<u16, i32>),
        (U16, 64) => map_kernel!(Resize<u16, i64>),
        (I32, 64) => map_kernel!(Resize<i32, i64>),
        (U32, 64) => map_kernel!(Resize<u32, i64>),
        (I16 | U16, 8) => map_kernel!(Resize<u16, i8>),
        (I32 | U32, 8) => map_kernel!(Resize<u32, i8>),
        (I32 | U32, 16) => map_kernel!(Resize<u32, i16>),
        (I64 | U64, 8) => map_kernel!(Resize<u64, i8>),
        (I64 | U64, 16) => map_kernel!(Resize<u64, i16>),
        (I64 | U64, 32) => map_kernel!(Resize<u64, i32>),
        _ => return None,
    })
}

const fn to_float(from: DType, to: DType) -> Kernel {
    Some(match (from, to) {
        (I8, F32) => map_kernel!(IntToFloat<i8, f32>),
        (U8, F32) => map_kernel!(IntToFloat<u8, f32>),
        (I16, F32) => map_kernel!(IntToFloat<i16, f32>),
        (U16, F32) => map_kernel!(IntToFloat<u16, f32>),
        (I32, F32) => map_kernel!(IntToFloat<i32, f32>),
        (U32, F32) => map_kernel!(IntToFloat<u32, f32>),
        (I64, F32) => map_kernel!(LongToF32<i64>),
        (U64, F32) => map_kernel!(LongToF32<u64>),
        (I8, DType::F16) => map_kernel!(without_baseline(IntToFloat<i8, f32>, F32ToF16)),
        (U8, DType::F16) => map_kernel!(without_baseline(IntToFloat<u8, f32>, F32ToF16)),
        (I8, DType::BF16) => map_kernel!(without_baseline(IntToFloat<i8, f32>, ExactBf16)),
        (U8, DType::BF16) => map_kernel!(without_baseline(IntToFloat<u8, f32>, ExactBf16)),
        (I16, DType::BF16) => map_kernel!(without_baseline(IntToFloat<i16, f32>, F32ToBf16<false>)),
        (U16, DType::BF16) => map_kernel!(without_baseline(IntToFloat<u16, f32>, F32ToBf16<false>)),
        (I32, DType::BF16) => map_kernel!(without_baseline(OddF32<i32>, F32ToBf16<false>)),
        (U32, DType::BF16) => map_kernel!(without_baseline(OddF32<u32>, F32ToBf16<false>)),
        (I8, F64) => map_kernel!(IntToFloat<i8, f64>),
        (U8, F64) => map_kernel!(without_baseline IntToFloat<u8, f64>),
        (I16, F64) => map_kernel!(without_baseline IntToFloat<i16, f64>),
        (U16, F64) => map_kernel!(without_baseline IntToFloat<u16, f64>),
        (I32, F64) => map_kernel!(IntToFloat<i32, f64>),
        (U32, F64) => map_kernel!(IntToFloat<u32, f64>),
        (I64, F64) => map_kernel!(IntToFloat<i64, f64>),
        (U64, F64) => map_kernel!(IntToFloat<u64, f64>),
        _ => return None,
    })
}

const fn from_float(from: DType, to: DType) -> Kernel {
    Some(match (from, to) {
        (F32, I8) => map_kernel!(FloatToInt<f32, i8>),
        (F32, U8) => map_kernel!(FloatToInt<f32, u8>),
        (F32, I16) => map_kernel!(FloatToInt<f32, i16>),
        (F32, U16) => map_kernel!(FloatToInt<f32, u16>),
        (F32, I32) => map_kernel!(FloatToInt<f32, i32>),
        (F32, U32) => map_kernel!(FloatToInt<f32, u32>),
        (F32, I64) => map_kernel!((F32ToF64, FloatToInt<f64, i64>)),
        (F32, U64) => map_kernel!((F32ToF64, FloatToInt<f64, u64>)),
        (F64, I8) => map_kernel!(FloatToInt<f64, i8>),
        (F64, U8) => map_kernel!(FloatToInt<f64, u8>),
        (F64, I16) => map_kernel!(FloatToInt<f64, i16>),
        (F64, U16) => map_kernel!(FloatToInt<f64, u16>),
        (F64, I32) => map_kernel!(FloatToInt<f64, i32>),
        (F64, U32) => map_kernel!(FloatToInt<f64, u32>),
        (F64, I64) => map_kernel!(FloatToInt<f64, i64>),
        (F64, U64) => map_kernel!(FloatToInt<f64, u64>),
        (DType::F16, I8) => map_kernel!(without_baseline(F16ToF32, FloatToInt<f32, i8>)),
        (DType::F16, U8) => map_kernel!(without_baseline(F16ToF32, FloatToInt<f32, u8>)),
        (DType::BF16, I8) => map_kernel!(without_baseline(Bf16ToF32, FloatToInt<f32, i8>)),
        (DType::BF16, U8) => map_kernel!(without_baseline(Bf16ToF32, FloatToInt<f32, u8>)),
        (DType::BF16, I32) => map_kernel!(without_baseline(Bf16ToF32, FloatToInt<f32, i32>)),
        (DType::BF16, U32) => map_kernel!(without_baseline(Bf16ToF32, FloatToInt<f32, u32>)),
        _ => return None,
    })
}

const fn to_sub_byte(from: DType, to: DType) -> Kernel {
    Some(match (from, to.bits()) {
        (I8 | U8, 4) => map_kernel!((Codes<8>, Codes<4>)),
        (I8 | U8, 2) => map_kernel!((Codes<8>, Codes<2>)),
        (F32, 4) => map_kernel!((FloatToLowBits<f32>, Codes<4>)),
        (F32, 2) => map_kernel!((FloatToLowBits<f32>, Codes<2>)),
        (F64, 4) => map_kernel!((FloatToLowBits<f64>, Codes<4>)),
        (F64, 2) => map_kernel!((FloatToLowBits<f64>, Codes<2>)),
        _ => return None,
    })
}

const fn from_sub_byte(from: DType, to: DType) -> Kernel {
    macro_rules! widened {
        ($dtype:ident) => {
            match to {
                I8 | U8 => map_kernel!(Extend<format_of!($dtype)>),
                F32 => map_kernel!(Decode<format_of!($dtype), BF16, u32>),
                DType::F16 => map_kernel!(without_baseline Decode<format_of!($dtype), F16, u16>),
                DType::BF16 => map_kernel!(without_baseline Decode<format_of!($dtype), BF16, u16>),
                _ => return None,
            }
        };
    }
    Some(match (from, to) {
        (I4 | U4, I2 | U2) => map_kernel!(without_baseline(Codes<4>, Codes<2>)),
        (I2, I4 | U4) => map_kernel!(without_baseline(Extend<format_of!(I2)>, Codes<4>)),
        (U2, I4 | U4) => map_kernel!(without_baseline(Extend<format_of!(U2)>, Codes<4>)),
        (I4, _) => widened!(I4),
        (U4, _) => widened!(U4),
        (I2, _) => widened!(I2),
        _ => widened!(U2),
    })
}

const fn from_bool(to: DType) -> Kernel {
    Some(match to {
        I8 | U8 => return normalize(Bool),
        F32 => map_kernel!((Truth, IntToFloat<u8, f32>)),
        I16 | U16 => map_kernel!(without_baseline(Truth, Resize<u8, u16>)),
        I32 | U32 => map_kernel!(without_baseline(Truth, Resize<u8, u32>)),
        I4 | U4 => map_kernel!(without_baseline(Truth, Codes<4>)),
        I2 | U2 => map_kernel!(without_baseline(Truth, Codes<2>)),
        _ => return None,
    })
}

const fn to_bool(from: DType) -> Kernel {
    let has_negative_zero = match Kind::of(from) {
        Kind::Float(format) => !matches!(format.specials, Specials::NegativeZeroIsNan),
        Kind::PowerOfTwo => return Some(map_kernel!(AlwaysTrue)),
        _ => false,
    };
    Some(match (from.bits(), has_negative_zero) {
        (64, true) => map_kernel!(NonZero<u64, true>),
        (32, true) => map_kernel!(NonZero<u32, true>),
        (16, true) => map_kernel!(NonZero<u16, true>),
        (8, true) => map_kernel!(NonZero<u8, true>),
        (64, false) => map_kernel!(NonZero<u64, false>),
        (32, false) => map_kernel!(NonZero<u32, false>),
        (16, false) => map_kernel!(NonZero<u16, false>),
        (8, false) => return normalize(Bool),
        (4, false) => map_kernel!(without_baseline(Codes<4>, Truth)),
        (2, false) => map_kernel!(without_baseline(Codes<2>, Truth)),
        _ => return None,
    })
}
