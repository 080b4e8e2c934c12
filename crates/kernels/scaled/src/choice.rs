//! The list of the general kernels. A pair of types is here if the others need it as a stage, or if common ONNX
//! models use it. The baseline has only the stages.

use narrowcast_simd::codecs::Step;
use narrowcast_simd::codecs::decode::Decode;
use narrowcast_simd::codecs::formats::{BF16, Format};
use narrowcast_simd::codecs::integer::{Codes, Resize};
use narrowcast_simd::codecs::numeric::IntToFloat;
use narrowcast_simd::codecs::wide_float::{Bf16ToF32, F16ToF32, F32ToBf16, F32ToF16};
use narrowcast_simd::isa::{Isa, Tier};
use narrowcast_simd::{format_of, static_by_tier};
use narrowcast_types::DType::{self, F4E2M1, F6E2M3, F6E3M2, F8E4M3Fn, F8E5M2, F16, F32};
use narrowcast_types::DType::{I2, I4, I8, I16, U2, U4, U8, U16};

use crate::general::run_scaled;
use crate::steps::{Dequantize, Divide, QuantizeToFloat, QuantizeToInt, ScaledStep, Unchanged};
use crate::{LookupKernel, ScaledKernel, TablesKernel, by_lookup};

/// The kernels that `$entry` gives on each tier.
macro_rules! compiled {
    ($entry:ident, $type:ty) => {
        static_by_tier!(Option<ScaledKernel>, $entry::<_, $type>())
    };
}

const fn stage<S: Isa, K: ScaledStep>() -> Option<ScaledKernel> {
    Some(if K::PERMUTES_BYTES { run_scaled::<S, K> } else { run_scaled::<S::Parent, K> })
}

const fn fused<S: Isa, K: ScaledStep>() -> Option<ScaledKernel> {
    if S::IS_BASELINE { None } else { stage::<S, K>() }
}

/// The kernel that quantizes f32, f16 or bf16 to `to`, if there is one. There always is from f32 to an integer,
/// and from f32 to f32. That one gives the quotients, ready for a cast to a small float.
pub fn quantize(tier: Tier, from: DType, to: DType) -> Option<ScaledKernel> {
    macro_rules! from_any {
        ($step:ident, $codes:ty, $from_f32:ident) => {
            match from {
                F32 => compiled!($from_f32, $step<Unchanged, $codes>),
                F16 => compiled!(fused, $step<F16ToF32, $codes>),
                _ => compiled!(fused, $step<Bf16ToF32, $codes>),
            }
        };
    }
    let kernels = match (from, to) {
        (F32, F32) => compiled!(stage, Divide),
        (F32, I16 | U16) => compiled!(stage, QuantizeToInt<Unchanged, Resize<u16, u16>>),
        (F32, I2 | U2) => compiled!(stage, QuantizeToInt<Unchanged, Codes<2>>),
        (_, I8 | U8) => from_any!(QuantizeToInt, Codes<8>, stage),
        (_, I4 | U4) => from_any!(QuantizeToInt, Codes<4>, stage),
        (_, F8E4M3Fn) => from_any!(QuantizeToFloat, format_of!(F8E4M3Fn), fused),
        (F32, F4E2M1) => compiled!(fused, QuantizeToFloat<Unchanged, format_of!(F4E2M1)>),
        (F32, F8E5M2) => compiled!(fused, QuantizeToFloat<Unchanged, format_of!(F8E5M2)>),
        _ => return None,
    };
    *kernels.get(tier)
}

/// The kernel that dequantizes `from` to f32, f16 or bf16, if there is one. There always is from f32, which
/// stands for codes that a cast has widened.
pub fn dequantize(tier: Tier, from: DType, to: DType) -> Option<ScaledKernel> {
    macro_rules! to_any {
        ($entry:ident, $widen:ty) => {
            match to {
                F32 => compiled!($entry, Dequantize<$widen, Unchanged>),
                F16 => compiled!($entry, Dequantize<$widen, F32ToF16>),
                _ => compiled!($entry, Dequantize<$widen, F32ToBf16<false>>),
            }
        };
    }
    let kernels = match from {
        F32 => to_any!(stage, Unchanged),
        I8 => to_any!(fused, IntToFloat<i8, f32>),
        U8 => to_any!(fused, IntToFloat<u8, f32>),
        I4 => to_any!(fused, Decode<format_of!(I4), BF16, u32>),
        U4 => to_any!(fused, Decode<format_of!(U4), BF16, u32>),
        F8E4M3Fn => to_any!(fused, Decode<format_of!(F8E4M3Fn), BF16, u32>),
        _ => return None,
    };
    *kernels.get(tier)
}

/// The kernels that make lookup tables and dequantize by them, if there are any for these types and such a `group`.
pub fn dequantize_by_lookup(
    tier: Tier,
    [from, to]: [DType; 2],
    group: usize,
) -> Option<(TablesKernel, LookupKernel)> {
    const fn tables<S: Isa, N: Step<Out = u16>>() -> Option<TablesKernel> {
        if S::FAST_SHUFFLES { Some(by_lookup::tables::<S::Parent, N>) } else { None }
    }
    macro_rules! looking_up {
        ($dtype:ident, $grain:literal) => {{
            const fn entry<S: Isa, F: Format>() -> Option<LookupKernel> {
                if S::FAST_SHUFFLES { Some(by_lookup::dequantize::<S::Parent, F, $grain>) } else { None }
            }
            static_by_tier!(Option<LookupKernel>, entry::<_, format_of!($dtype)>())
        }};
    }
    let kernels = match (from, to, group) {
        // All codes of four bits are in the table, so the kernel does not care what they mean. It does so little else that
        // loading a table for each 16 costs it a quarter of its speed.
        (_, F16 | DType::BF16, 16..32) if from.bits() == 4 => looking_up!(F4E2M1, 16),
        (_, F16 | DType::BF16, 32..) if from.bits() == 4 => looking_up!(F4E2M1, 32),
        // Wider codes add to the table's exponents, and products often leave the normal range of f16.
        (F8E4M3Fn, DType::BF16, 32..) => looking_up!(F8E4M3Fn, 32),
        (F6E2M3, DType::BF16, 32..) => looking_up!(F6E2M3, 32),
        (F6E3M2, DType::BF16, 32..) => looking_up!(F6E3M2, 32),
        _ => return None,
    };
    let tables = match to {
        F16 => static_by_tier!(Option<TablesKernel>, tables::<_, F32ToF16>()),
        _ => static_by_tier!(Option<TablesKernel>, tables::<_, F32ToBf16<false>>()),
    };
    tables.get(tier).zip(*kernels.get(tier))
}
