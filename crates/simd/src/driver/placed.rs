//! The loops for kernels whose work depends on where a block lies in the run.
//!
//! Their arithmetic takes long enough to hide a few predictable branches, so each has one loop for all modes.

use narrowcast_types::{Output, Run};

use super::side::{Side, store_tail};
use super::tail::Padded;
use super::{Blocks, Groups, Shared, Traffic};
use crate::block::Block;
use crate::codecs::width::Width;
use crate::isa::{Isa, LINE, prefetch};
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
    /// How far ahead to prefetch. Asking for the lines that are being read costs less than a branch.
    lead: usize,
    store: Store,
}

#[derive(Clone, Copy, PartialEq)]
enum Store {
    Cached,
    Streamed,
    /// Groups fix where a run starts, so it cannot be brought to a line; but allocators align to 16.
    StreamedIn16s,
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
            lead: traffic.lead(),
            store: match dst.as_mut_ptr().addr() {
                address if !traffic.streams() || !address.is_multiple_of(16) => Store::Cached,
                address if address.is_multiple_of(LINE) => Store::Streamed,
                _ => Store::StreamedIn16s,
            },
            dst,
        }
    }

    /// Gives `kernel` each block, and what its groups share. Those have 16 elements or more.
    ///
    /// It is compiled once: a last, partial block is padded, and goes round the same loop.
    #[inline(always)]
    pub fn map_groups<V: Copy, const N: usize>(
        mut self,
        groups: [Groups<'_, V>; N],
        kernel: impl Fn(Block<S, In>, [Shared<'_, V>; N]) -> Block<S, Out>,
    ) {
        let (input, output, whole) = (self.blocks.side, self.output, self.blocks.whole() * S::BYTES);
        assert!(groups.iter().all(|plane| plane.cover(self.blocks.count, &groups[0])));
        let (mut src, mut dst, mut store) = (self.blocks.bytes.as_ptr(), self.dst.as_mut_ptr(), self.store);
        let (mut start, mut end, mut steps, mut padded) =
            (0, whole, groups[0].steps(S::BYTES), Padded::new());
        loop {
            while start < end {
                prefetch_block::<S, In>(src, self.lead);
                // SAFETY: `new` checked that both sides hold every whole block, and `padded` holds one. The groups
                // were checked above.
                unsafe {
                    let mut shared = [groups[0].of_block(start, steps); N];
                    for plane in 1..N {
                        shared[plane] = groups[plane].of_block(start, steps);
                    }
                    write(output, kernel(input.decode(input.load(self.isa, src)), shared), dst, store);
                    (src, dst) = (src.add(input.bytes(S::BYTES)), dst.add(output.bytes(S::BYTES)));
                }
                start += S::BYTES;
            }
            if end >= self.blocks.count {
                break;
            }
            (src, dst) = pad(&mut padded, &self.blocks.bytes[input.bytes(whole)..]);
            (end, steps, store) = (end + S::BYTES, groups[0].steps(self.blocks.count - whole), Store::Cached);
        }
        if end > whole {
            let (rest, bits) = (output.bytes(whole)..self.dst.len(), output.bytes(8));
            // SAFETY: the last round wrote a block.
            unsafe { deliver(&padded, self.dst.slice(rest), (self.blocks.count - whole) * bits) };
        }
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
                let start = index * S::BYTES;
                prefetch_block::<S, In>(
                    self.blocks.bytes.as_ptr().wrapping_add(index * self.blocks.step()),
                    self.lead,
                );
                between = first(self.blocks.get(index), Place { start, is_whole: true }).in_order();
            }
            if index > 0 {
                // SAFETY: `new` checked the room for every whole block.
                unsafe {
                    let to = self.dst.as_mut_ptr().add((index - 1) * self.output.bytes(S::BYTES));
                    write(self.output, second(last), to, self.store);
                }
            }
        }
        if let Some((tail, len)) = self.blocks.tail() {
            let start = self.blocks.whole() * S::BYTES;
            let block = self.output.encode_tail(second(first(tail, Place { start, is_whole: false })), len);
            store_tail(block, self.dst.slice(self.output.bytes(start)..self.dst.len()));
        }
    }
}

/// Packed or not, bytes take one line, which keeps the number of prefetches a constant.
#[inline(always)]
fn prefetch_block<S: Isa, T: Lane>(block: *const u8, lead: usize) {
    for line in 0..(T::BYTES * S::BYTES).div_ceil(LINE) {
        prefetch(block.wrapping_add(lead + line * LINE));
    }
}

/// # Safety
/// `to` has room for the block. Unless it is cached, it is a whole number of blocks into the output of a
/// [`PlacedRun`], which stays borrowed until the traffic has fenced.
#[inline(always)]
unsafe fn write<S: Isa, T: Lane>(
    side: Side<impl Width<Lane = T>>,
    block: Block<S, T>,
    to: *mut u8,
    store: Store,
) {
    let block = side.encode(block).in_order();
    // SAFETY: as the caller promises. The lengths that are streamed are multiples of 16.
    unsafe {
        if store == Store::StreamedIn16s {
            side.stream_in_16s(block, to);
        } else {
            side.store(block, to, store == Store::Streamed);
        }
    }
}

/// [`Padded::pad`], compiled once for all kernels.
#[cold]
#[inline(never)]
fn pad(padded: &mut Padded, bytes: &[u8]) -> (*const u8, *mut u8) {
    padded.pad(bytes)
}

/// [`Padded::deliver`], compiled once for all kernels.
///
/// # Safety
/// As for that.
#[cold]
#[inline(never)]
unsafe fn deliver(padded: &Padded, dst: Output<'_>, bits: usize) {
    // SAFETY: as the caller promises.
    unsafe { padded.deliver(dst, bits) }
}
