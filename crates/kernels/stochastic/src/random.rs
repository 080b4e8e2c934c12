//! The random bits: a keyed hash of a counter, in 32-bit lanes that each serve two elements.

use narrowcast_simd::by_tier;
use narrowcast_simd::driver::enter;
use narrowcast_simd::isa::{ByTier, Isa, MAX_BYTES, Tier};
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;

/// 2^32 over the golden ratio. Stepping by it spreads neighbouring counters far apart, at the cost of an addition.
const STEP: u32 = 0x9E37_79B9;
/// The multipliers of the hash, with which each input bit flips each output bit about half of the time.
const MULTIPLIERS: [u32; 2] = [0x21F0_AAAD, 0x735A_2D97];

type Kernel = fn([u32; 2], u32, &mut [u8]);

/// Fills `out`, which is a multiple of the widest register, with the bits of the pairs of elements from `pair` on.
pub fn fill_random(tier: Tier, keys: [u32; 2], pair: u32, out: &mut [u8]) {
    const fn entry<S: Isa>() -> Kernel {
        fill::<S::Parent>
    }
    static KERNELS: ByTier<Kernel> = by_tier!(entry::<_>());
    KERNELS.get(tier)(keys, pair, out);
}

fn fill<S: Isa>([first, second]: [u32; 2], pair: u32, out: &mut [u8]) {
    let lanes: [u32; MAX_BYTES / 4] = core::array::from_fn(|lane| (lane as u32).wrapping_mul(STEP));
    enter(
        #[inline(always)]
        move |isa: S| {
            let start = pair.wrapping_mul(STEP).wrapping_add(first);
            let mut counters = Vector::<S, u32>::load(isa, bytemuck::bytes_of(&lanes), 0) + start;
            for out in out.chunks_exact_mut(S::BYTES) {
                let x = (counters ^ (counters >> 16)).wrapping_mul(MULTIPLIERS[0]);
                let x = (x ^ second ^ (x >> 15)).wrapping_mul(MULTIPLIERS[1]);
                Output::new(out).write(0, (x ^ (x >> 15)).bytes());
                counters = counters + STEP.wrapping_mul(S::BYTES as u32 / 4);
            }
        },
    );
}
