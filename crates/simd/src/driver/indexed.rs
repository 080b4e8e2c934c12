//! The loops for kernels whose work depends on where a block lies in the run.
//!
//! Their arithmetic takes long enough to hide a few predictable branches, so each has one loop for all modes. A last,
//! partial block is padded and goes round that loop too, because a second copy of the kernel would double its size.

use core::ops::Range;

use narrowcast_types::{Output, Run};

use super::packing::Packing;
use super::tail::{LARGEST_BLOCK, Padded};
use super::traffic::Store;
use super::{Groups, Lookahead, Shared, Traffic};
use crate::block::Block;
use crate::codecs::packing::pack_two_fours;
use crate::codecs::width::{Bits, Width};
use crate::compile::unrolled;
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// A run of elements of the width `From`, and the room for as many of the width `To`.
pub struct IndexedRun<'a, S, From, To> {
    isa: S,
    input: Packing<From>,
    output: Packing<To>,
    src: &'a [u8],
    dst: Output<'a>,
    count: usize,
    lookahead: Lookahead,
    store: Store,
}

/// Reads and writes whole blocks, one after another.
struct Cursor<S, From, To> {
    isa: S,
    input: (Packing<From>, *const u8),
    output: (Packing<To>, *mut u8),
    lookahead: Lookahead,
    store: Store,
}

impl<'a, S: Isa, In: Lane, Out: Lane, From: Width<Lane = In>, To: Width<Lane = Out>>
    IndexedRun<'a, S, From, To>
{
    /// # Panics
    /// If the widths do not match the storage, or the buffers do not hold exactly `count` elements.
    #[inline(always)]
    pub fn new<'o: 'a>(isa: S, run: Run<'a, 'o>, traffic: &'a Traffic<'o>) -> Self {
        // The last block is padded into a buffer of this size.
        const { assert!(In::BYTES * S::BYTES <= LARGEST_BLOCK && Out::BYTES * S::BYTES <= LARGEST_BLOCK) };
        let Run { src, from, dst, to, count } = run;
        let (input, output) =
            (Packing::holding(from, count, src.len()), Packing::holding(to, count, dst.len()));
        let store = traffic.store_at(dst.as_ptr());
        traffic.look_up_pages(dst.as_ptr(), dst.len());
        // Only f32 leaves these loops waiting for memory; for narrower inputs, rotating costs more than it saves.
        let lookahead = traffic.lookahead(traffic.lead(), In::BYTES == 4);
        Self { isa, input, output, src, dst, count, lookahead, store }
    }

    /// Gives `kernel` each block, and what its groups share. Those have 16 elements or more.
    #[inline(always)]
    pub fn map_groups<V: Copy, const N: usize>(
        self,
        groups: Groups<'_, V, N>,
        kernel: impl Fn(Block<S, In>, Shared<'_, V, N>) -> Block<S, Out>,
    ) {
        assert!(groups.cover(self.count));
        self.in_stretches(
            // SAFETY: the cursor has a block for the elements, and the groups cover them.
            #[inline(always)]
            |cursor, elements| unsafe { cursor.map_groups(elements, groups, &kernel) },
        );
    }

    /// Like `map_groups`, but it takes two blocks in a turn unless bits lie idle between the elements. That adds four
    /// copies of the kernel, and is for those so short that branches and finding groups would show.
    #[inline(always)]
    pub fn map_groups_in_pairs<V: Copy, const N: usize>(
        self,
        groups: Groups<'_, V, N>,
        kernel: impl Fn(Block<S, In>, Shared<'_, V, N>) -> Block<S, Out>,
    ) {
        assert!(groups.cover(self.count));
        self.in_stretches(
            #[inline(always)]
            |mut cursor, Range { mut start, end }| {
                let is_dense = cursor.input.0.is_dense() && cursor.output.0.is_dense();
                let (pair, steps) = (2 * S::BYTES, groups.steps(S::BYTES));
                let pairs = (end - start) / pair;
                // SAFETY: the cursor has blocks for the elements, and the groups cover them. Pairs start at 0, and so at
                // multiples of their length. Each lies within one group, or else is so many whole groups.
                unsafe {
                    match groups.within(pair) {
                        _ if !is_dense => {}
                        // The two blocks then share their loads.
                        0 | 1 => {
                            for _ in 0..pairs {
                                let ([first, second], shared) =
                                    (cursor.read(), groups.of_block(start, [0; _]));
                                cursor.write([kernel(first, shared), kernel(second, shared)]);
                                start += pair;
                            }
                        }
                        count => {
                            let (mut shared, half) = (groups.of_block(start, steps), count / 2);
                            for _ in 0..pairs {
                                let [first, second] = cursor.read();
                                cursor.write([kernel(first, shared), kernel(second, shared.skip(half))]);
                                shared = shared.skip(count);
                            }
                            start += pairs * pair;
                        }
                    }
                    if start < end {
                        cursor.map_groups(start..end, groups, &kernel);
                    }
                }
            },
        );
    }

    /// Gives `kernel` each block and the index of its first element.
    #[inline(always)]
    pub fn map(self, kernel: impl Fn(Block<S, In>, usize) -> Block<S, Out>) {
        self.in_stretches(
            #[inline(always)]
            |mut cursor, Range { mut start, end }| {
                while start < end {
                    // SAFETY: the cursor has a block for each turn.
                    unsafe {
                        let [block] = cursor.read();
                        cursor.write([kernel(block, start)]);
                    }
                    start += S::BYTES;
                }
            },
        );
    }

    /// Gives `first` each block and the index of its first element, and `second` what that made of it.
    ///
    /// It runs the second half of each block beside the first half of the next. In one long chain, instructions
    /// would wait in the CPU's scheduler for so long that it could not overlap the blocks.
    #[inline(always)]
    pub fn map_in_halves<Between: Lane>(
        self,
        first: impl Fn(Block<S, In>, usize) -> Block<S, Between>,
        second: impl Fn(Block<S, Between>) -> Block<S, Out>,
    ) {
        self.in_stretches(
            #[inline(always)]
            |mut cursor, elements| {
                let (isa, blocks) = (cursor.isa, elements.len().div_ceil(S::BYTES));
                let mut between = Block::from_fn(|_| Vector::splat(isa, Between::MIN));
                for index in 0..blocks + 1 {
                    let last = between;
                    if index < blocks {
                        // SAFETY: the cursor has so many blocks.
                        let [block] = unsafe { cursor.read() };
                        between = first(block, elements.start + index * S::BYTES).in_order();
                    }
                    if index > 0 {
                        // SAFETY: as for reading.
                        unsafe { cursor.write([second(last)]) };
                    }
                }
            },
        );
    }

    /// Calls `work` on the elements in whole blocks, and then on the rest. It must write every block of its cursor.
    #[inline(always)]
    fn in_stretches(mut self, work: impl Fn(Cursor<S, From, To>, Range<usize>)) {
        let Self { isa, input, output, count, lookahead, mut store, .. } = self;
        let (whole, mut padded) = (count - count % S::BYTES, Padded::new());
        let (mut src, mut dst, mut elements) = (self.src.as_ptr(), self.dst.as_mut_ptr(), 0..whole);
        loop {
            if !elements.is_empty() {
                work(
                    Cursor { isa, input: (input, src), output: (output, dst), lookahead, store },
                    elements.clone(),
                );
            }
            if elements.end == count {
                break;
            }
            (src, dst) = pad(&mut padded, &self.src[input.bytes(whole)..]);
            (elements, store) = (whole..count, Store::Cached);
        }
        if whole < count {
            let rest = self.dst.slice(output.bytes(whole)..self.dst.len());
            // SAFETY: the last stretch wrote a block. Eight elements take as many bytes as one takes bits.
            unsafe { deliver(&padded, rest, (count - whole) * output.bytes(8)) };
        }
    }
}

impl<S: Isa, In: Lane, Out: Lane, From: Width<Lane = In>, To: Width<Lane = Out>> Cursor<S, From, To> {
    /// # Safety
    /// There are blocks left for the `elements`, which are whole blocks or part of one. The groups cover them.
    #[inline(always)]
    unsafe fn map_groups<V: Copy, const N: usize>(
        mut self,
        Range { mut start, end }: Range<usize>,
        groups: Groups<'_, V, N>,
        kernel: &impl Fn(Block<S, In>, Shared<'_, V, N>) -> Block<S, Out>,
    ) {
        let steps = groups.steps((end - start).min(S::BYTES));
        while start < end {
            // SAFETY: as the caller promises.
            unsafe {
                let [block] = self.read();
                self.write([kernel(block, groups.of_block(start, steps))]);
            }
            start += S::BYTES;
        }
    }

    /// # Safety
    /// There are so many blocks left to read. If they are more than one, the input is dense.
    #[inline(always)]
    unsafe fn read<const N: usize>(&mut self) -> [Block<S, In>; N] {
        let (isa, (side, src)) = (self.isa, self.input);
        let len = side.bytes(S::BYTES);
        // The number of prefetches must be a constant. One block counts its codes as bytes, and pairs are known to be dense.
        self.lookahead.fetch_regardless(src, if N == 1 { In::BYTES * S::BYTES } else { N * len });
        self.input.1 = src.wrapping_add(N * len);
        let mut blocks = [Block::from_fn(|_| Vector::splat(isa, In::MIN)); N];
        unrolled::<N>(
            N,
            // SAFETY: as the caller promises.
            #[inline(always)]
            |index| unsafe {
                let src = src.add(index * len);
                blocks[index] =
                    if const { N == 1 } { side.read(isa, src) } else { side.read_dense(isa, src) };
            },
        );
        blocks
    }

    /// # Safety
    /// There is room left for the blocks. If they are more than one, the output is dense, and
    /// a multiple of `N` blocks has been written.
    #[inline(always)]
    unsafe fn write<const N: usize>(&mut self, blocks: [Block<S, Out>; N]) {
        // SAFETY: as the caller promises. Two blocks of nibbles take the room of one of bytes.
        unsafe {
            if const { N == 2 && To::BITS == 4 } {
                let bytes = pack_two_fours([blocks[0].cast(), blocks[N - 1].cast()]);
                self.put(Packing::<Bits<u8, 8>>::new(false), [bytes]);
            } else {
                self.put(self.output.0, blocks);
            }
        }
    }

    /// # Safety
    /// There is room left for the blocks as `side` stores them, and a multiple of their length has been written.
    #[inline(always)]
    unsafe fn put<W: Width, const N: usize>(&mut self, side: Packing<W>, mut blocks: [Block<S, W::Lane>; N]) {
        let (dst, len) = (self.output.1, side.bytes(S::BYTES));
        unrolled::<N>(
            N,
            #[inline(always)]
            |index| blocks[index] = side.encode(blocks[index]).in_order(),
        );
        self.output.1 = dst.wrapping_add(N * len);
        // SAFETY: the caller promises the room. The lengths that are streamed are multiples of 16, from a start that
        // `IndexedRun::new` checked. The output stays borrowed until the traffic, which outlives the run, has fenced.
        unsafe {
            match self.store {
                Store::Cached => unrolled::<N>(
                    N,
                    #[inline(always)]
                    |index| side.store(blocks[index], dst.add(index * len), false),
                ),
                Store::Streamed => unrolled::<N>(
                    N,
                    #[inline(always)]
                    |index| side.store(blocks[index], dst.add(index * len), true),
                ),
                Store::StreamedIn16s => unrolled::<N>(
                    N,
                    #[inline(always)]
                    |index| side.stream_in_16s(blocks[index], dst.add(index * len)),
                ),
            }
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
