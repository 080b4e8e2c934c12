//! The fused casts from one float to another.

use narrowcast_simd::codecs::decode::Decode;
use narrowcast_simd::codecs::encode::Encode;
use narrowcast_simd::codecs::formats::{BF16, F16};
use narrowcast_simd::codecs::numeric::{IntToFloat, IntToOdd, OddF32};
use narrowcast_simd::codecs::power_of_two::{Bf16ToE8M0, E8M0ToBf16};
use narrowcast_simd::codecs::wide_float::*;
use narrowcast_simd::driver::MapKernel;
use narrowcast_simd::{format_of, map_kernel};
use narrowcast_types::DType::{self, F8E8M0, F32, F64, I32, I64, U32, U64};

/// The casts between a signed float of a byte or less, and f32, f16 and bf16. What follows the type's name is
/// passed on to the two kernels for bf16.
macro_rules! small_float {
    ($pair:expr, $dtype:ident $($bf16:ident)?) => {
        match $pair {
            (F32, _) => map_kernel!((F32ToOddBf16, Encode<BF16, format_of!($dtype)>)),
            (_, F32) => map_kernel!(Decode<format_of!($dtype), BF16, u32>),
            (DType::BF16, _) => map_kernel!($($bf16)? Encode<BF16, format_of!($dtype)>),
            (_, DType::BF16) => map_kernel!($($bf16)? Decode<format_of!($dtype), BF16, u16>),
            (DType::F16, _) => map_kernel!(without_baseline Encode<F16, format_of!($dtype)>),
            (_, DType::F16) => map_kernel!(without_baseline Decode<format_of!($dtype), F16, u16>),
            _ => return None,
        }
    };
}

pub const fn fused(from: DType, to: DType) -> Option<&'static MapKernel> {
    Some(match (from, to) {
        (F64, F32) => map_kernel!(F64ToF32),
        (F32, F64) => map_kernel!(F32ToF64),
        (F64, DType::F16) => map_kernel!(without_baseline((F64ToOddForF16, F64ToF32), F32ToF16)),
        (F32, DType::F16) => map_kernel!(F32ToF16),
        (DType::F16, F32) => map_kernel!(F16ToF32),
        (F32, DType::BF16) => map_kernel!(F32ToBf16),
        (DType::BF16, F32) => map_kernel!(Bf16ToF32),
        (DType::BF16, DType::F16) => map_kernel!(without_baseline(Bf16ToF32, F32ToF16)),
        (DType::F16, DType::BF16) => map_kernel!(without_baseline(F16ToF32, F32ToBf16)),

        (F32, F8E8M0) => map_kernel!((F32ToOddBf16, Bf16ToE8M0)),
        (F8E8M0, F32) => map_kernel!((E8M0ToBf16, Bf16ToF32)),
        (DType::BF16, F8E8M0) => map_kernel!(without_baseline Bf16ToE8M0),
        (F8E8M0, DType::BF16) => map_kernel!(without_baseline E8M0ToBf16),

        pair => match if from.bits() < to.bits() { from } else { to } {
            DType::F8E4M3Fn => small_float!(pair, F8E4M3Fn),
            DType::F8E4M3Fnuz => small_float!(pair, F8E4M3Fnuz without_baseline),
            DType::F8E5M2 => small_float!(pair, F8E5M2 without_baseline),
            DType::F8E5M2Fnuz => small_float!(pair, F8E5M2Fnuz without_baseline),
            DType::F6E2M3 => small_float!(pair, F6E2M3 without_baseline),
            DType::F6E3M2 => small_float!(pair, F6E3M2 without_baseline),
            DType::F4E2M1 => small_float!(pair, F4E2M1),
            _ => return None,
        },
    })
}

/// For a type that f32 cannot hold: to an f32 that rounds to every narrower float as the source does.
pub const fn to_odd_f32(from: DType) -> Option<&'static MapKernel> {
    type FromF64 = (F64ToOdd, F64ToF32);
    Some(match from {
        F64 => map_kernel!(FromF64),
        I64 => map_kernel!(((IntToOdd<i64>, IntToFloat<i64, f64>), FromF64)),
        U64 => map_kernel!(((IntToOdd<u64>, IntToFloat<u64, f64>), FromF64)),
        I32 => map_kernel!(OddF32<i32>),
        U32 => map_kernel!(OddF32<u32>),
        _ => return None,
    })
}
