//! Quantizes to Q8_K. Its blocks fill many registers, and no sum of floats fixes an order, so nothing is transposed.

use narrowcast_simd::block::Block;
use narrowcast_simd::driver::{Follower, Lookahead, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::vector::Vector;
use narrowcast_types::Output;
use narrowcast_types::gguf::{GgufFormat, Layout};

use crate::arithmetic::{Floats, Ints, ends, over};

/// A block is its scale as f32, a byte for each code, and the sum of each 16 codes as i16.
const LAYOUT: &Layout = Layout::of(GgufFormat::Q8_K);
const WIDTH: usize = LAYOUT.len * size_of::<f32>();
const SUMS: usize = LAYOUT.len / 16;

/// Returns the bits of the largest magnitude. If that is not finite, the blocks are rubbish.
pub fn quantize<S: Isa>(src: &[u8], mut dst: Output<'_>, lookahead: Lookahead) -> u32 {
    enter(
        #[inline(always)]
        move |isa: S| {
            let (mut largest, mut follower) = (0, lookahead.follower(src.as_ptr()));
            for block in src.as_chunks::<WIDTH>().0 {
                let (extreme, mut out) = (extreme(isa, block), dst.take_front(LAYOUT.bytes));
                largest = largest.max(extreme.without_sign().first() as u32);
                let factor = over(-127.0, extreme);
                out.take_front(4).write(0, &extreme.eq(0.0).select(0.0, over(1.0, factor)).bytes()[..4]);
                // Under a factor that has overflowed, ggml's codes are all 0.
                let factor = factor.without_sign().lt(f32::INFINITY).keep(factor);
                let sums = write_codes(block, factor, &mut out, &mut follower);
                out.write(0, bytemuck::cast_slice(&sums));
            }
            largest
        },
    )
}

/// The first value of the largest magnitude, in every lane.
#[inline(always)]
fn extreme<S: Isa>(isa: S, block: &[u8; WIDTH]) -> Floats<S> {
    let [positive, negative] = ends(
        isa,
        block.len() / S::BYTES,
        #[inline(always)]
        |index| Vector::load(isa, block, index * S::BYTES),
    );
    let (positive, opposite) =
        (positive.fold_into_all(Vector::max), negative.without_sign().fold_into_all(Vector::max));
    // Only a tie needs to know which came first.
    if positive.first() == opposite.first() && positive.first() != 0 {
        return Vector::splat(isa, first_of_magnitude(block, positive.first() as u32));
    }
    opposite.gt(positive).select(opposite.cast::<f32>() | -0.0, positive.cast::<f32>())
}

#[cold]
fn first_of_magnitude(block: &[u8; WIDTH], magnitude: u32) -> f32 {
    let mut values = block.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    values.find(|value| value.abs().to_bits() == magnitude).unwrap_or(f32::from_bits(magnitude))
}

/// Returns the sums.
#[inline(always)]
fn write_codes<S: Isa>(
    block: &[u8; WIDTH],
    factor: Floats<S>,
    out: &mut Output<'_>,
    follower: &mut Follower,
) -> [i16; SUMS] {
    let (isa, count) = (factor.isa, LAYOUT.len / S::BYTES);
    let sums = &mut [Ints::splat(isa, 0); SUMS][..count];
    for (values, sums) in block.chunks_exact(4 * S::BYTES).zip(&mut *sums) {
        follower.reach(values.as_ptr());
        let numbers = Block::<S, f32>::load(isa, values).map(
            #[inline(always)]
            |x| (x * factor).round_to_int(),
        );
        let codes = numbers.resize_in_range::<i8>().get(0);
        out.take_front(S::BYTES).write(0, codes.bytes());
        sums.reg = isa.dot_bytes(sums.reg, isa.splat(1i8), codes.reg);
    }
    // Each lane has the sum of four codes. Adding neighbours twice makes that sixteen.
    for live in [count / 2, count / 4] {
        for index in 0..live {
            sums[index] = sums[2 * index].fold_pieces(
                sums[2 * index + 1],
                4,
                #[inline(always)]
                |a, b| a + b,
            );
        }
    }
    let lanes = S::BYTES / 4;
    core::array::from_fn(
        #[inline(always)]
        |index| {
            bytemuck::pod_read_unaligned::<i32>(&sums[index / lanes].bytes()[index % lanes * 4..][..4]) as i16
        },
    )
}
