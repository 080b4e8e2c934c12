//! The loop that runs every quantizing and dequantizing kernel.
//!
//! Their arithmetic takes long enough to hide a few predictable branches, so each has one loop for all modes.

use narrowcast_types::{Encoding, Factors, Output, Storage};

use super::side::{Side, load_tail, store_tail};
use super::{Blocks, Traffic, enter};
use crate::block::Block;
use crate::codecs::Step;
use crate::codecs::scaled::{Operands, ScaledStep};
use crate::isa::{Isa, stream_in_16s};
use crate::vector::Vector;

/// Maps `count` elements under their factors. Dequantizing ignores the encoding.
///
/// # Panics
/// If the kernel does not match the storage, or the buffers do not hold exactly `count` elements.
pub type ScaledKernel = fn((&[u8], Storage), (Output<'_>, Storage), usize, &Factors<'_>, Encoding, &Traffic);

pub fn run_scaled<S: Isa, K: ScaledStep<S>>(
    (src, from): (&[u8], Storage),
    (mut dst, to): (Output<'_>, Storage),
    count: usize,
    factors: &Factors<'_>,
    encoding: Encoding,
    traffic: &Traffic,
) {
    let Traffic { prefetch, stream, lead, .. } = *traffic;
    enter(
        #[inline(always)]
        move |isa: S| {
            let blocks = Blocks::new(isa, src, (K::First::IN_BITS, from), count);
            let output = Side::holding::<<K::Last as Step<S>>::Out>(K::Last::OUT_BITS, to, count, dst.len());
            let (spread, written, start) =
                (Spread::new(isa, factors), output.bytes(S::BYTES), dst.as_mut_ptr());
            // Groups fix where a run starts, so it cannot be aligned to a line; but allocators align to 16.
            let stream = stream && start.addr().is_multiple_of(16);
            for index in 0..blocks.whole() {
                if prefetch {
                    blocks.read_ahead(lead, index);
                }
                let block =
                    output.encode(K::apply(blocks.get(index), spread.whole(index), encoding, to.dtype()));
                // SAFETY: `holding` checked the room. Lengths that stream are multiples of 16, as is `start`,
                // and `traffic` fences.
                unsafe {
                    let to = start.add(index * written);
                    if stream {
                        output.each_register(
                            block,
                            #[inline(always)]
                            |offset, bytes| stream_in_16s(bytes, to.add(offset)),
                        );
                    } else {
                        output.store(block, to, false);
                    }
                }
            }
            if let Some((tail, len)) = blocks.tail() {
                let block = K::apply(tail, spread.tail(blocks.whole()), encoding, to.dtype());
                store_tail(output.encode_tail(block, len), dst.slice(blocks.whole() * written..dst.len()));
            }
        },
    );
}

/// Gives each lane of a block its factors.
#[derive(Clone, Copy)]
struct Spread<'a, S> {
    isa: S,
    factors: Factors<'a>,
    per_element: bool,
    /// 2^32 over the grains in a group, rounded up. Both counts are below 2^16, so a grain's number times
    /// this, over 2^32, is its group's. It is 0 for a single group.
    reciprocal: u64,
}

impl<'a, S: Isa> Spread<'a, S> {
    #[inline(always)]
    fn new(isa: S, &factors: &Factors<'a>) -> Self {
        let groups = factors.scales.len();
        assert!(groups > 0 && factors.zeros.is_none_or(|zeros| zeros.len() == groups));
        let reciprocal = match factors.group / Factors::GRAIN {
            grains if groups > 1 && grains > 0 => u64::from(u32::MAX / grains as u32) + 1,
            _ => 0,
        };
        Self { isa, factors, per_element: factors.group == 1, reciprocal }
    }

    #[inline(always)]
    fn whole(&self, index: usize) -> Operands<S> {
        self.operands(
            index,
            #[inline(always)]
            |bytes| {
                let bytes = &bytes[..4 * S::BYTES];
                Block::from_fn(
                    #[inline(always)]
                    |register| Vector::load(self.isa, bytes, register * S::BYTES),
                )
            },
        )
    }

    #[inline(always)]
    fn tail(&self, index: usize) -> Operands<S> {
        self.operands(
            index,
            #[inline(always)]
            |bytes| load_tail(self.isa, bytes),
        )
    }

    #[inline(always)]
    fn operands(&self, index: usize, load: impl Fn(&[u8]) -> Block<S, f32> + Copy) -> Operands<S> {
        let scales = self.block(self.factors.scales, index, load);
        let Some(zeros) = self.factors.zeros else { return Operands { scales, zeros: None } };
        Operands { scales, zeros: Some(self.block(zeros, index, load)) }
    }

    #[inline(always)]
    fn block(&self, values: &[f32], index: usize, load: impl Fn(&[u8]) -> Block<S, f32>) -> Block<S, f32> {
        if self.per_element {
            return load(bytemuck::cast_slice(&values[index * S::BYTES..]));
        }
        Block::from_fn(
            #[inline(always)]
            |register| {
                let grain = index * (S::BYTES / Factors::GRAIN) + register * S::BYTES / 4 / Factors::GRAIN;
                let group = ((grain as u64 * self.reciprocal) >> 32) as usize;
                // A tail's padding may lie past the last group.
                Vector::splat(self.isa, values[group.min(values.len() - 1)])
            },
        )
    }
}
