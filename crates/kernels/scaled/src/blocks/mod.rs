//! Block quantization, and its inverse.
//!
//! Three short loops take a batch of blocks from values to codes while it is in the first-level cache: `maxima`,
//! `scales` and `codes`. Memory is read once. One loop for all three measured slower, since each block's codes would
//! wait for the long chain that finds its scale, and it would be compiled for every rule and every type.

mod codes;
mod errors;
mod maxima;
pub(crate) mod scales;
mod thresholds;
mod values;

use narrowcast_simd::codecs::Step;
use narrowcast_simd::codecs::decode::Decode;
use narrowcast_simd::codecs::formats::{BF16, F16, Format};
use narrowcast_simd::codecs::integer::Resize;
use narrowcast_simd::codecs::numeric::IntToFloat;
use narrowcast_simd::codecs::wide_float::{F16ToF32, F32ToBf16, F32ToF16};
use narrowcast_simd::isa::{Isa, Tier};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::{format_of, static_by_tier};
use narrowcast_types::DType::{self, F4E2M1, F6E2M3, F6E3M2, F8E4M3Fn, F8E5M2, I4, I8};
use narrowcast_types::FloatFormat;

pub use self::codes::CodesKernel;
use self::codes::{FloatsByDivision, FloatsByExponent, IntegersByDivision, Method};
pub use self::errors::ErrorsKernel;
pub use self::maxima::MaximaKernel;
pub use self::scales::{Rule, ScalesKernel};
pub use self::thresholds::{Thresholds, ThresholdsKernel};
pub use self::values::widen_scales;
use crate::ScaledKernel;
use crate::steps::Unchanged;

const SINGLE: FloatFormat = FloatFormat::of(DType::F32);
const EXPONENT: u32 = SINGLE.exponent() as u32;

/// The kernel for the largest magnitudes of f32, f16 or bf16.
#[inline]
pub fn maxima(tier: Tier, from: DType) -> MaximaKernel {
    const fn entry<S: Isa, T: Lane, F: Format>() -> MaximaKernel {
        maxima::maxima::<S::Parent, T, F>
    }
    *match from {
        DType::F32 => static_by_tier!(MaximaKernel, entry::<_, i32, format_of!(F32)>()),
        DType::F16 => static_by_tier!(MaximaKernel, entry::<_, i16, F16>()),
        _ => static_by_tier!(MaximaKernel, entry::<_, i16, BF16>()),
    }
    .get(tier)
}

/// The kernel for every scale rule.
pub fn scales(tier: Tier) -> ScalesKernel {
    const fn entry<S: Isa>() -> ScalesKernel {
        scales::scales::<S::Parent>
    }
    *static_by_tier!(ScalesKernel, entry::<_>()).get(tier)
}

/// The kernel that measures what a scale would cost, for groups of `group`, if there is one.
pub fn errors(tier: Tier, group: usize) -> Option<ErrorsKernel> {
    const fn entry<S: Isa>() -> ErrorsKernel {
        errors::errors::<S::Parent>
    }
    group.is_multiple_of(4).then(|| *static_by_tier!(ErrorsKernel, entry::<_>()).get(tier))
}

/// The kernel that encodes f32, f16 or bf16 in groups of `group`, if there is one. It is for scales that are all
/// powers of two if `by_exponent` asks for that and there is such a kernel, and otherwise for other scales too.
pub fn codes(tier: Tier, [from, to]: [DType; 2], group: usize, by_exponent: bool) -> Option<CodesKernel> {
    const fn entry<S: Isa, W: Step, T: Lane, M: Method, F: Format>() -> Option<CodesKernel> {
        match (S::IS_BASELINE, codes::is_in_planes::<S, T, M>()) {
            (true, _) => None,
            (_, true) => Some(codes::encode::<S, W, T, M, F>),
            _ => Some(codes::encode::<S::Parent, W, T, M, F>),
        }
    }
    macro_rules! from_any {
        ($method:ty, $codes:ident) => {
            match from {
                DType::F32 => static_by_tier!(
                    Option<CodesKernel>,
                    entry::<_, Unchanged, u32, $method, format_of!($codes)>()
                ),
                DType::F16 => static_by_tier!(
                    Option<CodesKernel>,
                    entry::<_, F16ToF32, u32, $method, format_of!($codes)>()
                ),
                _ => static_by_tier!(
                    Option<CodesKernel>,
                    entry::<_, Resize<u16, u16>, u16, $method, format_of!($codes)>()
                ),
            }
        };
    }
    let by_exponent = by_exponent && group >= FloatsByExponent::GRAIN;
    let kernels = match to {
        _ if group < FloatsByDivision::GRAIN => return None,
        F8E4M3Fn | F8E5M2 if by_exponent => from_any!(FloatsByExponent, F8E4M3Fn),
        F6E2M3 | F6E3M2 if by_exponent => from_any!(FloatsByExponent, F6E2M3),
        F4E2M1 if by_exponent => from_any!(FloatsByExponent, F4E2M1),
        F8E4M3Fn | F8E5M2 => from_any!(FloatsByDivision, F8E4M3Fn),
        F6E2M3 | F6E3M2 => from_any!(FloatsByDivision, F6E2M3),
        F4E2M1 => from_any!(FloatsByDivision, F4E2M1),
        I8 => from_any!(IntegersByDivision, I8),
        I4 => from_any!(IntegersByDivision, I4),
        _ => return None,
    };
    *kernels.get(tier)
}

/// The kernel that encodes groups of `group` by [`Thresholds`], if there is one for these values, codes and scales.
pub fn codes_by_thresholds(tier: Tier, types: [DType; 3], group: usize) -> Option<ThresholdsKernel> {
    const fn of_16<S: Isa>() -> Option<ThresholdsKernel> {
        if S::IS_BASELINE { None } else { Some(thresholds::encode::<S::Parent, 16>) }
    }
    const fn of_32<S: Isa>() -> Option<ThresholdsKernel> {
        if S::IS_BASELINE { None } else { Some(thresholds::encode::<S::Parent, 32>) }
    }
    let kernels = match (types, group) {
        ([DType::BF16, F4E2M1, F8E4M3Fn], 16) => static_by_tier!(Option<ThresholdsKernel>, of_16::<_>()),
        ([DType::BF16, F4E2M1, DType::F8E8M0], 32) => static_by_tier!(Option<ThresholdsKernel>, of_32::<_>()),
        _ => return None,
    };
    *kernels.get(tier)
}

/// Whether the kernel of [`values`] makes lookup tables as it goes, and so needs none.
pub fn makes_own_tables(tier: Tier, types: [DType; 2], group: usize) -> bool {
    types == [I4, DType::BF16] && tier != Tier::BASELINE && values::suits_own_tables(group)
}

/// The kernel that dequantizes groups of `group` with no zero points to f32, f16 or bf16, if there is one.
pub fn values(tier: Tier, [from, to]: [DType; 2], group: usize) -> Option<ScaledKernel> {
    const fn entry<S: Isa, W: Step, N: Step>() -> Option<ScaledKernel> {
        match (S::IS_BASELINE, W::PERMUTES_BYTES) {
            (true, _) => None,
            (_, true) => Some(values::decode::<S, W, N>),
            _ => Some(values::decode::<S::Parent, W, N>),
        }
    }
    const fn bytes_to_bf16<S: Isa>() -> Option<ScaledKernel> {
        if S::IS_BASELINE { None } else { Some(values::bytes_to_bf16::<S::Parent>) }
    }
    const fn nibbles_to_bf16<S: Isa>() -> Option<ScaledKernel> {
        if S::IS_BASELINE { None } else { Some(values::nibbles_to_bf16::<S::Parent>) }
    }
    macro_rules! to_any {
        ($widen:ty) => {
            match to {
                DType::F32 => static_by_tier!(Option<ScaledKernel>, entry::<_, $widen, Unchanged>()),
                DType::F16 => static_by_tier!(Option<ScaledKernel>, entry::<_, $widen, F32ToF16>()),
                _ => static_by_tier!(Option<ScaledKernel>, entry::<_, $widen, F32ToBf16<false>>()),
            }
        };
    }
    let kernels = match from {
        _ if group < 16 => return None,
        I8 if to == DType::BF16 => static_by_tier!(Option<ScaledKernel>, bytes_to_bf16::<_>()),
        I8 => to_any!(IntToFloat<i8, f32>),
        I4 if to == DType::BF16 => static_by_tier!(Option<ScaledKernel>, nibbles_to_bf16::<_>()),
        I4 => to_any!(Decode<format_of!(I4), BF16, u32>),
        F8E4M3Fn => to_any!(Decode<format_of!(F8E4M3Fn), BF16, u32>),
        F6E2M3 => to_any!(Decode<format_of!(F6E2M3), BF16, u32>),
        F4E2M1 => to_any!(Decode<format_of!(F4E2M1), BF16, u32>),
        _ => return None,
    };
    *kernels.get(tier)
}
