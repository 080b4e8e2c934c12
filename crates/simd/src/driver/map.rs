//! The one loop that runs every elementwise kernel.

use core::mem::MaybeUninit;
use core::slice;

use narrowcast_types::{Output, Storage};

use super::Reader;
use super::every_other::{self, EveryOther};
use super::packing::{Packing, load_tail, store_tail};
use crate::by_tier;
use crate::codecs::width::{InputOf, OutputOf};
use crate::codecs::{Attributes, Step};
use crate::isa::{ByTier, Isa, LINE, Tier};
use crate::lane::Lane;

/// What varies between calls of one kernel.
///
/// It goes by reference. A copy would load at once what several stores have just written, and so wait for all earlier stores.
#[derive(Clone, Copy)]
pub struct Mode {
    pub attributes: Attributes,
    /// Whether sub-byte codes share bytes on that side. Other elements ignore these two.
    pub packed_in: bool,
    pub packed_out: bool,
    pub reader: Reader,
    pub stream: bool,
}

/// A step, compiled for an instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    /// [`run`]
    pub run: unsafe fn(*const u8, *mut u8, usize, &Mode),
    pub every_other: Option<EveryOther>,
    /// A power of two that divides every count that `run` takes.
    pub granule: u8,
    pub in_bits: u8,
    pub out_bits: u8,
}

/// A step, compiled into a loop for each instruction set. [`map_kernel!`](crate::map_kernel) declares one.
#[derive(Debug)]
pub struct MapKernel {
    loops: ByTier<Option<Loop>>,
}

impl MapKernel {
    pub const fn of<K: Step>(in_baseline: bool) -> Self {
        const fn entry<S: Isa, K: Step>(in_baseline: bool) -> Option<Loop> {
            if S::IS_BASELINE && !in_baseline {
                return None;
            }
            Some(Loop {
                run: if K::PERMUTES_BYTES { run::<S, K> } else { run::<S::Parent, K> },
                every_other: match K::TAKES_EVERY_OTHER && !S::IS_BASELINE {
                    true => Some(every_other::map::<S::Parent, K>),
                    false => None,
                },
                granule: if S::MASKED_MEMORY { 1 } else { S::BYTES as u8 },
                in_bits: K::IN_BITS as u8,
                out_bits: K::OUT_BITS as u8,
            })
        }
        Self { loops: by_tier!(entry::<_, K>(in_baseline)) }
    }

    /// Whether the baseline has it too.
    #[inline]
    pub const fn is_in_baseline(&self) -> bool {
        self.loops.get(Tier::BASELINE).is_some()
    }

    #[inline(always)]
    pub(super) fn on(&self, tier: Tier) -> &Loop {
        self.loops.get(tier).as_ref().expect("a route for the baseline names only kernels that it has")
    }
}

/// A reference to a new static [`MapKernel`] for a step. `without_baseline` leaves that tier out.
/// It is a static for the reasons that [`static_by_tier!`](crate::static_by_tier) gives.
#[macro_export]
macro_rules! map_kernel {
    (without_baseline $step:ty) => {{
        static KERNEL: $crate::driver::MapKernel = $crate::driver::MapKernel::of::<$step>(false);
        &KERNEL
    }};
    ($step:ty) => {{
        static KERNEL: $crate::driver::MapKernel = $crate::driver::MapKernel::of::<$step>(true);
        &KERNEL
    }};
}

/// Whether a kernel side of `bits` steps through memory as `storage` does.
#[inline]
pub fn fits(bits: u8, storage: Storage) -> bool {
    storage.bits() == usize::from(bits) || (storage.bits() == 8 && bits < 8)
}

/// Maps `count` elements. Without masked loads and stores it maps only whole blocks, and leaves the rest to `tail`.
///
/// # Safety
/// The CPU has `S`. `src` is valid for reading, and `dst` for writing, `count` elements stored as `mode`
/// says, and they do not overlap. With `mode.stream`, `dst` starts a cache line and a fence follows.
unsafe fn run<S: Isa, K: Step>(src: *const u8, dst: *mut u8, count: usize, mode: &Mode) {
    // SAFETY: as the caller promises. Asking again would double the cost of entering.
    let isa = unsafe { S::assume() };
    isa.vectorize(
        #[inline(always)]
        move || {
            let mode = *mode;
            let (input, output) = (Packing::new(mode.packed_in), Packing::new(mode.packed_out));
            let blocks = count / S::BYTES;
            // The cheapest kernels take two cycles a block, so a branch in their loop would halve their speed.
            input.unswitch(
                #[inline(always)]
                |input| {
                    output.unswitch(
                        // SAFETY: as the caller promises.
                        #[inline(always)]
                        |output| unsafe {
                            run_blocks::<S, K>(isa, (src, input), (dst, output), blocks, mode)
                        },
                    );
                },
            );

            if const { S::MASKED_MEMORY } && !count.is_multiple_of(S::BYTES) {
                // A whole block that overlaps the last one is cheaper than a partial one.
                let overlaps = blocks > 0 && !(input.is_packed() || output.is_packed() || mode.stream);
                let left = if overlaps { S::BYTES } else { count % S::BYTES };
                // SAFETY: these are the bytes of the remaining elements.
                let (src, dst) = unsafe {
                    let (src, dst) =
                        (src.add(input.bytes(count - left)), dst.add(output.bytes(count - left)));
                    let dst = slice::from_raw_parts_mut(dst.cast::<MaybeUninit<u8>>(), output.bytes(left));
                    (slice::from_raw_parts(src, input.bytes(left)), Output::uninit(dst))
                };
                let block = K::apply(input.decode(load_tail(isa, src)), mode.attributes);
                store_tail(output.encode_tail(block, left), dst);
            }
        },
    );
}

/// # Safety
/// As for [`run`], on `blocks` whole blocks.
#[inline(always)]
unsafe fn run_blocks<S: Isa, K: Step>(
    isa: S,
    (src, input): (*const u8, Packing<InputOf<K>>),
    (dst, output): (*mut u8, Packing<OutputOf<K>>),
    blocks: usize,
    mode: Mode,
) {
    let (read, written) = (input.bytes(S::BYTES), output.bytes(S::BYTES));
    // A turn must not leave a streamed line half written.
    let whole_lines = |turn: usize| turn.next_multiple_of((LINE >> written.trailing_zeros()).max(1));
    for range in mode.reader.fetched_pieces(blocks, whole_lines(mode.reader.turn(read, written)), read) {
        let (mut src, mut dst) =
            (src.wrapping_add(range.start * read), dst.wrapping_add(range.start * written));
        // Only the last range is not a turn, and a constant length needs no loop.
        mode.reader.fetch(src, whole_lines(Reader::fetched_turn(read)) * read);
        let mut left = range.len();
        // SAFETY: the turns partition the blocks. A streamed one is a multiple of its own length past the first.
        unsafe {
            // From bytes to bytes there is so little to do that counting the blocks would show.
            while const { K::In::BYTES == 1 && K::Out::BYTES == 1 } && left >= 4 {
                let four = u32::array(
                    #[inline(always)]
                    |index| K::apply(input.read(isa, src.add(index * read)), mode.attributes),
                );
                output.store_four(four, dst, mode.stream);
                (src, dst, left) = (src.add(4 * read), dst.add(4 * written), left - 4);
            }
            // From 16 bits to nibbles, packing each block alone would be a sixth of the work.
            if const { K::In::BYTES == 2 && K::OUT_BITS == 4 && !S::IS_BASELINE } && output.is_packed() {
                for _ in 0..left / 2 {
                    let two = u16::array(
                        #[inline(always)]
                        |index| K::apply(input.read(isa, src.add(index * read)), mode.attributes),
                    );
                    output.store_two(two, dst, mode.stream);
                    (src, dst) = (src.add(2 * read), dst.add(2 * written));
                }
                // Seeing that at most one block is left, the compiler makes no loop for it.
                left %= 2;
            }
            for _ in 0..left {
                let block = K::apply(input.read(isa, src), mode.attributes);
                output.store(output.encode(block), dst, mode.stream);
                (src, dst) = (src.add(read), dst.add(written));
            }
        }
    }
}
