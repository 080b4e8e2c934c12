//! Rounds activations to int8, under a scale for each block.

use bytemuck::{Pod, Zeroable};
use narrowcast_simd::block::Block;
use narrowcast_simd::driver::enter_dot;
use narrowcast_simd::isa::{Dot, Isa, MAX_BYTES};
use narrowcast_simd::vector::Vector;
use narrowcast_types::product::{BLOCK, SPAN};

use crate::factors::GROUPS;
use crate::spans::SpanBytes;

const BLOCKS: usize = SPAN / BLOCK;

/// A span of one row of activations.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RoundedSpan {
    /// The codes, four to a word.
    pub(super) quads: [u32; SPAN / 4],
    /// The bits of what [`Sums`] asks for each group.
    pub(super) sums: [u32; GROUPS],
    /// The scale of each block.
    pub(super) steps: [f32; BLOCKS],
}

/// What the weights need to know of each group of codes.
#[derive(Clone, Copy)]
pub struct Sums {
    pub group: usize,
    /// What has been added to each weight. Its dot product with the codes, negated, is where the running sums start.
    /// Weights with minima have none, and need the sum of the codes as an f32 instead.
    pub offset: Option<u8>,
}

pub type RoundKernel = fn(&SpanBytes, Sums, &mut RoundedSpan);

/// Room for a register from each block.
type Lanes = [u8; BLOCKS * MAX_BYTES];

pub fn round<D: Dot>(x: &SpanBytes, Sums { group, offset }: Sums, rounded: &mut RoundedSpan) {
    enter_dot(
        #[inline(always)]
        move |dot: D| {
            let (isa, x, lanes) = (dot.isa(), &x[..], &mut [0; _]);
            rounded.steps = steps(isa, x, lanes);
            let (codes, width) = (bytemuck::bytes_of_mut(&mut rounded.quads), D::Isa::BYTES);
            for first in (0..SPAN).step_by(width) {
                let quotients = Block::<_, i32>::from_fn(
                    #[inline(always)]
                    |register| {
                        let index = first + register * width / 4;
                        (Vector::<_, f32>::load(isa, x, 4 * index) / rounded.steps[index / BLOCK])
                            .round_to_int()
                    },
                );
                let bytes = quotients.resize_in_range::<i8>().get(0);
                codes[first..][..width].copy_from_slice(bytes.bytes());
                put(
                    Vector::new(isa, dot.dot(isa.splat(0u32), isa.splat(offset.unwrap_or(1)), bytes.reg)),
                    lanes,
                    first,
                );
            }
            let (groups, zero) = (SPAN / group, Vector::splat(isa, 0u32));
            fold_neighbours(
                isa,
                lanes,
                [SPAN, 4 * groups],
                #[inline(always)]
                |a, b| if D::SUMS_IN_PAIRS { (a.cast::<i16>() + b.cast()).cast() } else { a + b },
            );
            for (place, sums) in bytemuck::bytes_of_mut(&mut rounded.sums).chunks_exact_mut(width).enumerate()
            {
                let found = Vector::<_, u32>::load(isa, lanes, place * width);
                let wanted = match offset {
                    None => Vector::new(isa, isa.i32_to_f32(dot.total(found.reg))),
                    Some(_) if D::SUMS_IN_PAIRS => (zero.cast::<i16>() - found.cast()).cast(),
                    Some(_) => zero - found,
                };
                sums.copy_from_slice(wanted.bytes());
            }
        },
    );
}

/// The scale of each block. It is NaN if the block is not finite, and its codes then do not matter.
#[inline(always)]
fn steps<S: Isa>(isa: S, x: &[u8], lanes: &mut Lanes) -> [f32; BLOCKS] {
    // Magnitudes rank as their bits do, with NaN on top.
    for (index, block) in x.chunks_exact(4 * BLOCK).enumerate() {
        let mut most = Vector::splat(isa, 0i32);
        for offset in (0..block.len()).step_by(S::BYTES) {
            most = most.max(Vector::<S, i32>::load(isa, block, offset).without_sign());
        }
        put(most.cast(), lanes, index * S::BYTES);
    }
    fold_neighbours(
        isa,
        lanes,
        [BLOCKS * S::BYTES, 4 * BLOCKS],
        #[inline(always)]
        |a, b| a.signed().max(b.signed()).cast(),
    );
    for offset in (0..4 * BLOCKS).step_by(S::BYTES) {
        let most = Vector::<S, f32>::load(isa, lanes, offset);
        let step = (most / 127.0).signed().max(f32::MIN_POSITIVE.to_bits() as i32).cast::<f32>();
        put((step + most * 0.0).cast(), lanes, offset);
    }
    bytemuck::pod_read_unaligned(&lanes[..4 * BLOCKS])
}

/// Folds each two neighbouring lanes of the first `len` bytes, again and again, until `wanted` bytes are left.
#[inline(always)]
fn fold_neighbours<S: Isa>(
    isa: S,
    lanes: &mut Lanes,
    [mut len, wanted]: [usize; 2],
    fold: impl Fn(Vector<S, u32>, Vector<S, u32>) -> Vector<S, u32> + Copy,
) {
    while len > wanted {
        len /= 2;
        for offset in (0..len).step_by(S::BYTES) {
            let (a, b) =
                (Vector::load(isa, lanes, 2 * offset), Vector::load(isa, lanes, 2 * offset + S::BYTES));
            put(a.fold_pieces(b, 4, fold), lanes, offset);
        }
    }
}

#[inline(always)]
fn put<S: Isa>(register: Vector<S, u32>, lanes: &mut Lanes, offset: usize) {
    lanes[offset..][..S::BYTES].copy_from_slice(register.bytes());
}
