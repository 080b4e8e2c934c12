//! The loop that runs every quantizing and dequantizing kernel.
//!
//! Their arithmetic takes long enough to hide a few predictable branches, so each has one loop for all modes.

use narrowcast_types::{Encoding, Factors, Output, Storage};

use super::side::{Side, load_tail, store_tail};
use super::{Blocks, Traffic, enter};
use crate::block::Block;
use crate::codecs::Step;
use crate::codecs::scaled::{Operands, ScaledStep};
use crate::isa::{Isa, LINE};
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
                (Spread::new(isa, factors, count), output.bytes(S::BYTES), dst.as_mut_ptr());
            // Groups fix where a run starts, so it cannot be brought to a line; but allocators align to 16.
            let stream = stream && start.addr().is_multiple_of(16);
            let stream_whole = stream && start.addr().is_multiple_of(LINE);
            // The second half of each block runs beside the first half of the next. In one chain, they would wait
            // in the CPU's scheduler for so long that it could not overlap the blocks.
            let mut y = Block::from_fn(|_| Vector::splat(isa, 0.0));
            for index in 0..blocks.whole() + 1 {
                let last = y;
                if index < blocks.whole() {
                    if prefetch {
                        blocks.read_ahead(lead, index);
                    }
                    // SAFETY: the block is whole.
                    y = K::scale(blocks.get(index), unsafe { spread.whole(index) }, encoding.precision);
                }
                let Some(index) = index.checked_sub(1) else { continue };
                let block = output.encode(K::finish(last, encoding, to.dtype()));
                // SAFETY: `holding` checked the room. Lengths that stream are multiples of 16, as is `start`, and
                // `traffic` fences.
                unsafe {
                    let to = start.add(index * written);
                    if stream && !stream_whole {
                        output.stream_in_16s(block, to);
                    } else {
                        output.store(block, to, stream_whole);
                    }
                }
            }
            if let Some((tail, len)) = blocks.tail() {
                let block = K::finish(
                    K::scale(tail, spread.tail(count - len), encoding.precision),
                    encoding,
                    to.dtype(),
                );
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
    /// From an element's index to its group's. There are factors for all the groups of the run.
    shift: u32,
}

impl<'a, S: Isa> Spread<'a, S> {
    #[inline(always)]
    fn new(isa: S, &factors: &Factors<'a>, count: usize) -> Self {
        let groups = factors.scales.len();
        // No count reaches the top bit.
        let shift = if groups > 1 { factors.group.ilog2() } else { usize::BITS - 1 };
        assert!(
            count.saturating_sub(1) >> shift < groups
                && factors.zeros.is_none_or(|zeros| zeros.len() == groups)
        );
        Self { isa, factors, shift }
    }

    /// # Safety
    /// The block `index` lies wholly in the run.
    #[inline(always)]
    unsafe fn whole(&self, index: usize) -> Operands<S> {
        self.operands(
            #[inline(always)]
            |values| {
                let first = index * S::BYTES;
                // SAFETY: `new` checked that each element of the run has its factor.
                unsafe {
                    if self.shift == 0 {
                        return Side::of::<f32>(32, false).load(self.isa, values.as_ptr().add(first).cast());
                    }
                    self.by_groups(
                        first,
                        #[inline(always)]
                        |group| *values.get_unchecked(group),
                    )
                }
            },
        )
    }

    /// For the elements from `first` on, and their padding.
    #[inline(always)]
    fn tail(&self, first: usize) -> Operands<S> {
        self.operands(
            #[inline(always)]
            |values| match self.shift {
                0 => load_tail(self.isa, bytemuck::cast_slice(&values[first..])),
                _ => self.by_groups(
                    first,
                    #[inline(always)]
                    |group| values[group.min(values.len() - 1)],
                ),
            },
        )
    }

    #[inline(always)]
    fn operands(&self, block: impl Fn(&[f32]) -> Block<S, f32>) -> Operands<S> {
        let scales = block(self.factors.scales);
        let Some(zeros) = self.factors.zeros else { return Operands { scales, zeros: None } };
        Operands { scales, zeros: Some(block(zeros)) }
    }

    #[inline(always)]
    fn by_groups(&self, first: usize, value: impl Fn(usize) -> f32) -> Block<S, f32> {
        Block::from_fn(
            // Narrow registers that share 16 elements also share the lookup.
            #[inline(always)]
            |register| {
                Vector::splat(self.isa, value((first + ((register * S::BYTES / 4) & !15)) >> self.shift))
            },
        )
    }
}
