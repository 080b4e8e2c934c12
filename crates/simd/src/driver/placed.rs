//! The loops for kernels whose work depends on where a block lies in the run.
//!
//! Their arithmetic takes long enough to hide a few predictable branches, so each has one loop for all modes.

use narrowcast_types::{Output, Run};

use super::side::{Side, store_tail};
use super::{Blocks, Traffic};
use crate::block::Block;
use crate::codecs::width::Width;
use crate::isa::{Isa, LINE};
use crate::lane::Lane;
use crate::vector::Vector;

/// Where a block lies.
#[derive(Clone, Copy)]
pub struct Place {
    /// The index of its first element.
    pub start: usize,
    /// A constant. Only the last block of a run can be partial.
    pub is_whole: bool,
}

/// A run of elements of the width `From`, and the room for as many of the width `To`.
pub struct PlacedRun<'a, S, From, To> {
    isa: S,
    blocks: Blocks<'a, S, From>,
    output: Side<To>,
    dst: Output<'a>,
    /// How far ahead to prefetch, if at all.
    lead: Option<usize>,
    stream: bool,
}

impl<'a, S: Isa, In: Lane, Out: Lane, From: Width<Lane = In>, To: Width<Lane = Out>>
    PlacedRun<'a, S, From, To>
{
    /// # Panics
    /// If the widths do not match the storage, or the buffers do not hold exactly `count` elements.
    #[inline(always)]
    pub fn new<'o: 'a>(isa: S, run: Run<'a, 'o>, traffic: &'a Traffic<'o>) -> Self {
        let Run { src, from, mut dst, to, count } = run;
        Self {
            isa,
            blocks: Blocks::new(isa, src, from, count),
            output: Side::holding(to, count, dst.len()),
            lead: traffic.reads_ahead().then_some(traffic.lead()),
            // Groups fix where a run starts, so it cannot be brought to a line; but allocators align to 16.
            stream: traffic.streams() && dst.as_mut_ptr().addr().is_multiple_of(16),
            dst,
        }
    }

    #[inline(always)]
    pub fn map(mut self, kernel: impl Fn(Block<S, In>, Place) -> Block<S, Out>) {
        for index in 0..self.blocks.whole() {
            let (block, place) = self.read(index);
            self.write(index, kernel(block, place));
        }
        self.map_tail(kernel);
    }

    /// Runs the second half of each block beside the first half of the next. In one long chain, instructions
    /// would wait in the CPU's scheduler for so long that it could not overlap the blocks.
    #[inline(always)]
    pub fn map_in_halves<Between: Lane>(
        mut self,
        first: impl Fn(Block<S, In>, Place) -> Block<S, Between>,
        second: impl Fn(Block<S, Between>) -> Block<S, Out>,
    ) {
        let mut between = Block::from_fn(|_| Vector::splat(self.isa, Between::MIN));
        for index in 0..self.blocks.whole() + 1 {
            let last = between;
            if index < self.blocks.whole() {
                let (block, place) = self.read(index);
                between = first(block, place).in_order();
            }
            if index > 0 {
                self.write(index - 1, second(last));
            }
        }
        self.map_tail(
            #[inline(always)]
            |block, place| second(first(block, place)),
        );
    }

    #[inline(always)]
    fn read(&self, index: usize) -> (Block<S, In>, Place) {
        if let Some(lead) = self.lead {
            self.blocks.read_ahead(lead, index);
        }
        (self.blocks.get(index), Place { start: index * S::BYTES, is_whole: true })
    }

    #[inline(always)]
    fn write(&mut self, index: usize, block: Block<S, Out>) {
        assert!(index < self.blocks.whole());
        let (start, block) = (self.dst.as_mut_ptr(), self.output.encode(block));
        // SAFETY: `new` checked the room for every whole block. Lengths that stream are multiples of 16, as is
        // `start`. The output stays borrowed until the traffic, which outlives `self`, has fenced.
        unsafe {
            let to = start.add(index * self.output.bytes(S::BYTES));
            if self.stream && !start.addr().is_multiple_of(LINE) {
                self.output.stream_in_16s(block, to);
            } else {
                self.output.store(block, to, self.stream);
            }
        }
    }

    #[inline(always)]
    fn map_tail(mut self, kernel: impl Fn(Block<S, In>, Place) -> Block<S, Out>) {
        if let Some((tail, len)) = self.blocks.tail() {
            let start = self.blocks.whole() * S::BYTES;
            let block = self.output.encode_tail(kernel(tail, Place { start, is_whole: false }), len);
            store_tail(block, self.dst.slice(self.output.bytes(start)..self.dst.len()));
        }
    }
}
