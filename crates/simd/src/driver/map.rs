//! The one loop that runs every elementwise kernel.

use core::mem::MaybeUninit;
use core::slice;

use narrowcast_types::{Output, Storage};

use super::side::{Side, load_tail, store_tail};
use super::{TURN, by_turns, read_ahead};
use crate::codecs::{Attributes, Step};
use crate::isa::{Isa, LINE};
use crate::lane::Lane;

/// What varies between calls of one kernel. Eight bytes, so that it travels in a register.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Mode {
    pub attributes: Attributes,
    /// Whether sub-byte codes share bytes on that side. Other elements ignore these two.
    pub packed_in: bool,
    pub packed_out: bool,
    /// See `Traffic::takes_turns`.
    pub takes_turns: bool,
    pub stream: bool,
}

/// A step, compiled into a loop for one instruction set. It is reached only through a table, and so
/// only on a CPU that can run it.
#[derive(Debug)]
pub struct MapKernel {
    pub(super) run: unsafe fn(*const u8, *mut u8, usize, Mode),
    pub(super) in_bits: u8,
    pub(super) out_bits: u8,
}

impl MapKernel {
    pub(crate) const fn of<S: Isa, K: Step<S>>() -> &'static Self {
        const { &Self { run: run::<S, K>, in_bits: K::IN_BITS as u8, out_bits: K::OUT_BITS as u8 } }
    }
}

/// Whether a kernel side of `bits` steps through memory as `storage` does.
#[inline]
pub fn fits(bits: u8, storage: Storage) -> bool {
    storage.bits() == usize::from(bits) || (storage.bits() == 8 && bits < 8)
}

/// Maps `count` elements.
///
/// # Safety
/// The CPU has `S`. `src` is valid for reading, and `dst` for writing, `count` elements stored as `mode`
/// says, and they do not overlap. With `mode.stream`, `dst` starts a cache line and a fence follows.
unsafe fn run<S: Isa, K: Step<S>>(src: *const u8, dst: *mut u8, count: usize, mode: Mode) {
    // SAFETY: as the caller promises. Asking again would double the cost of entering.
    let isa = unsafe { S::assume() };
    isa.vectorize(
        #[inline(always)]
        move || {
            let input = Side::of::<K::In>(K::IN_BITS, mode.packed_in);
            let output = Side::of::<K::Out>(K::OUT_BITS, mode.packed_out);
            let blocks = count / S::BYTES;
            // The cheapest kernels take two cycles a block, so a branch in their loop would halve their speed.
            unswitch(
                input.packed,
                #[inline(always)]
                |packed| {
                    let input = Side { packed, ..input };
                    unswitch(
                        output.packed,
                        // SAFETY: as the caller promises.
                        #[inline(always)]
                        |packed| unsafe {
                            run_blocks::<S, K>(
                                isa,
                                (src, input),
                                (dst, Side { packed, ..output }),
                                blocks,
                                mode,
                            )
                        },
                    );
                },
            );

            if !count.is_multiple_of(S::BYTES) {
                // A whole block that overlaps the last one is cheaper than a partial one.
                let overlaps = blocks > 0 && !(input.packed || output.packed || mode.stream);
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

/// Compiles `body` once for each value of `flag`.
#[inline(always)]
fn unswitch(flag: bool, body: impl Fn(bool)) {
    if flag { body(true) } else { body(false) }
}

/// # Safety
/// As for [`run`], on `blocks` whole blocks.
#[inline(always)]
unsafe fn run_blocks<S: Isa, K: Step<S>>(
    isa: S,
    (src, input): (*const u8, Side),
    (dst, output): (*mut u8, Side),
    blocks: usize,
    mode: Mode,
) {
    let (read, written) = (input.bytes(S::BYTES), output.bytes(S::BYTES));
    // A turn must not leave a streamed line half written.
    let turn = (TURN / read).next_multiple_of((LINE >> written.trailing_zeros()).max(1));
    for range in by_turns(blocks, turn, mode.takes_turns) {
        let (mut src, mut dst) =
            (src.wrapping_add(range.start * read), dst.wrapping_add(range.start * written));
        if mode.takes_turns {
            read_ahead(src, range.len() * read);
        }
        let mut left = range.len();
        // SAFETY: the turns partition the blocks. A streamed one is a multiple of its own length past the first.
        unsafe {
            // From bytes to bytes there is so little to do that counting the blocks would show.
            while const { K::In::BYTES == 1 && K::Out::BYTES == 1 } && left >= 4 {
                let four = u32::array(
                    #[inline(always)]
                    |index| K::apply(input.decode(input.load(isa, src.add(index * read))), mode.attributes),
                );
                output.store_four(four, dst, mode.stream);
                (src, dst, left) = (src.add(4 * read), dst.add(4 * written), left - 4);
            }
            for _ in 0..left {
                let block = K::apply(input.decode(input.load(isa, src)), mode.attributes);
                output.store(output.encode(block), dst, mode.stream);
                (src, dst) = (src.add(read), dst.add(written));
            }
        }
    }
}
