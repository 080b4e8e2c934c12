//! The kernels of GGUF's block formats.
//!
//! ggml chooses between scales by sums in f32, so its bytes depend on the order of each sum. Here each lane runs the
//! whole scalar algorithm on a block of its own. The blocks are transposed on the way in, and their bytes on the way out.
//! `long` is one such kernel for the rarer formats whose scale is a formula, and `searched` one for all that search. They
//! take the layout and the recipe as data. The common formulas need only maxima, so `direct` and `q8_k` do without that.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod arithmetic;
mod codes;
mod direct;
mod long;
mod non_linear;
mod q8_k;
mod searched;
mod searches;
mod sharing;
mod squares;
mod to_bf16;
mod unpack;
mod values;
mod words;

use narrowcast_simd::codecs::Step;
use narrowcast_simd::codecs::integer::Resize;
use narrowcast_simd::codecs::wide_float::{F32ToBf16, F32ToF16};
use narrowcast_simd::driver::{Lookahead, Pace, Reader, Traffic};
use narrowcast_simd::isa::{Isa, Tier};
use narrowcast_simd::static_by_tier;
use narrowcast_types::gguf::{Direct, GgufFormat, Importance, Layout, Recipe, Searched};
use narrowcast_types::{DType, Output};

pub use self::unpack::Unpacked;

/// The hardware loses the stream in the kernel for long blocks, which goes back and forth among several. So under any policy
/// they are prefetched at least this far ahead, and past all the blocks that one turn reads.
const LEAD: usize = 4096;

/// A format as a type, so that a kernel which is compiled for it folds its layout into constants.
trait Format {
    const FORMAT: GgufFormat;
    const LAYOUT: &Layout = Layout::of(Self::FORMAT);
}

/// The table of `$entry` for whichever of the listed formats `$format` is.
macro_rules! by_format {
    ($format:expr, $kernel:ty, $entry:ident, $($name:ident)*) => {
        match $format {
            $(GgufFormat::$name => {
                struct This;
                impl Format for This {
                    const FORMAT: GgufFormat = GgufFormat::$name;
                }
                static_by_tier!($kernel, $entry::<_, This>())
            })*
            other => unreachable!("{other} has no such kernel"),
        }
    };
}

type DirectKernel = fn(&[u8], Output<'_>, Reader) -> u32;

/// Fills `dst` with the blocks of `src`, which holds f32. A search needs them finite. A formula returns the bits of the
/// largest magnitude, and if that is too large for the format, its blocks are rubbish.
pub fn quantize(
    tier: Tier,
    format: GgufFormat,
    src: &[u8],
    importance: Option<Importance<'_>>,
    dst: Output<'_>,
    traffic: &Traffic<'_>,
) -> Option<u32> {
    type Q8KKernel = fn(&[u8], Output<'_>, Lookahead) -> u32;
    type LongKernel = fn(&Layout, Direct, &[u8], Output<'_>, Lookahead) -> u32;
    type SearchedKernel = fn(&Layout, Searched, &[u8], Option<Importance<'_>>, Output<'_>);
    const fn direct<S: Isa, F: Format>() -> DirectKernel {
        direct::quantize::<S::Parent, F>
    }
    const fn q8_k<S: Isa>() -> Q8KKernel {
        q8_k::quantize::<S::Parent>
    }
    const fn long<S: Isa>() -> LongKernel {
        long::quantize::<S::Parent>
    }
    const fn searched<S: Isa>() -> SearchedKernel {
        searched::quantize::<S::Parent>
    }
    match Recipe::of(format, importance.is_some()) {
        Recipe::Cast => panic!("the casts have that kernel"),
        Recipe::Direct(Direct::Factor) => {
            Some(static_by_tier!(Q8KKernel, q8_k::<_>()).get(tier)(src, dst, traffic.lookahead(0, true)))
        }
        Recipe::Direct(direct) if long::takes(Layout::of(format), direct) => {
            let lookahead = traffic.lookahead(LEAD.max(64 * format.block_len()), false);
            Some(static_by_tier!(LongKernel, long::<_>()).get(tier)(
                Layout::of(format),
                direct,
                src,
                dst,
                lookahead,
            ))
        }
        Recipe::Direct(_) => {
            let kernels = by_format!(format, DirectKernel, direct, Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 MXFP4 NVFP4);
            let reader = if traffic.is_far() {
                traffic.guide(Pace::Heavy, src.len()).or_next_page()
            } else {
                Reader::PLAIN
            };
            Some(kernels.get(tier)(src, dst, reader))
        }
        Recipe::Searched(recipe) => {
            static_by_tier!(SearchedKernel, searched::<_>()).get(tier)(
                Layout::of(format),
                recipe,
                src,
                importance,
                dst,
            );
            None
        }
    }
}

/// Adds to each of `sums` the squares of a row of `src`, one by one. The rows are f32, and a multiple of 32 long.
pub fn add_squares(tier: Tier, src: &[u8], sums: &mut [f32]) {
    type Kernel = fn(&[u8], &mut [f32]);
    const fn entry<S: Isa>() -> Kernel {
        squares::add_squares::<S::Parent>
    }
    static_by_tier!(Kernel, entry::<_>()).get(tier)(src, sums);
}

/// Takes apart blocks of at most [`Unpacked::LEN`] elements. It returns whether all their scales and minima are finite.
pub type UnpackKernel = fn(&[u8], &mut Unpacked, Reader) -> bool;

/// Fills the output with as many values as it holds, from parts that are finite and have sub-blocks of the given length.
pub type ValuesKernel = for<'o> fn(&Unpacked, usize, (Output<'o>, DType), &Traffic<'o>);

/// The two kernels that dequantize `format` to f32, f16 or bf16.
pub fn dequantize(tier: Tier, format: GgufFormat, to: DType) -> (UnpackKernel, ValuesKernel) {
    const fn unpack<S: Isa, F: Format>() -> UnpackKernel {
        unpack::unpack::<S::Parent, F>
    }
    const fn values<S: Isa, N: Step>() -> ValuesKernel {
        values::values::<S::Parent, N>
    }
    let unpack = by_format!(format, UnpackKernel, unpack, Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 NVFP4
        Q8_1 Q8_K Q1_0 Q2_0 TQ1_0 TQ2_0 IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S);
    let values = match to {
        DType::F32 => static_by_tier!(ValuesKernel, values::<_, Resize<u32, u32>>()),
        DType::F16 => static_by_tier!(ValuesKernel, values::<_, F32ToF16>()),
        _ => static_by_tier!(ValuesKernel, values::<_, F32ToBf16<false>>()),
    };
    (*unpack.get(tier), *values.get(tier))
}

/// Dequantizes as many blocks as it can to bf16, and moves both arguments past them.
pub type OnePassKernel = for<'o> fn(&mut &[u8], &mut Output<'o>, &Traffic<'o>);

/// The kernel that dequantizes `format` to `to` in one pass, if there is one.
pub fn dequantize_in_one_pass(tier: Tier, format: GgufFormat, to: DType) -> Option<OnePassKernel> {
    const fn entry<S: Isa, F: Format>() -> Option<OnePassKernel> {
        if S::IS_BASELINE { None } else { Some(to_bf16::dequantize::<S::Parent, F>) }
    }
    use GgufFormat::*;
    if to != DType::BF16 || !matches!(format, Q4_0 | Q4_1 | Q5_0 | Q5_1 | Q8_0 | IQ4_NL | MXFP4 | NVFP4) {
        return None;
    }
    *by_format!(format, Option<OnePassKernel>, entry, Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 IQ4_NL MXFP4 NVFP4).get(tier)
}
