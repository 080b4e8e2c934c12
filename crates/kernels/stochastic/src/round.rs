//! The loop that rounds f32 with random bits, and the list of its kernels.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::width::Bits;
use narrowcast_simd::driver::{IndexedRun, Traffic, enter};
use narrowcast_simd::isa::{Isa, Tier};
use narrowcast_simd::static_by_tier;
use narrowcast_types::{DType, Run};

use crate::targets::{Bf16, F16, Integer, SmallFloat, Target};

/// Rounds a run of f32 to a type, and saturates a float8 if it is told to. The random bits are 16 for each element,
/// and go on to the end of the last block.
///
/// It writes floats unpacked, and integers as i16.
pub type RoundKernel = for<'o> fn(Run<'_, 'o>, (DType, bool), &[u8], &Traffic<'o>);

/// The kernel for a signed float of at most 16 bits, or a signed integer of at most 16.
pub fn rounding_to(tier: Tier, to: DType) -> RoundKernel {
    const fn entry<S: Isa, T: Target>() -> RoundKernel {
        round::<S::Parent, T>
    }
    let kernels = match to {
        DType::BF16 => static_by_tier!(RoundKernel, entry::<_, Bf16>()),
        DType::F16 => static_by_tier!(RoundKernel, entry::<_, F16>()),
        _ if to.is_float() => static_by_tier!(RoundKernel, entry::<_, SmallFloat>()),
        _ => static_by_tier!(RoundKernel, entry::<_, Integer>()),
    };
    *kernels.get(tier)
}

fn round<'o, S: Isa, T: Target>(
    run: Run<'_, 'o>,
    (to, saturate): (DType, bool),
    random: &[u8],
    traffic: &Traffic<'o>,
) {
    let target = T::new(to, saturate);
    enter(
        #[inline(always)]
        move |isa: S| {
            IndexedRun::<S, Bits<u32, 32>, T::Codes>::new(isa, run, traffic).map(
                #[inline(always)]
                |x, start| target.round(x, Block::<S, u16>::load(isa, &random[2 * start..]).resize()),
            );
        },
    );
}
