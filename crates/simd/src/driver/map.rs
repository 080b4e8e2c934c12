//! The one loop that runs every elementwise kernel.

use core::mem::MaybeUninit;
use core::slice;

use bytemuck::Zeroable;
use narrowcast_types::{Output, Storage};

use super::read_ahead;
use crate::block::Block;
use crate::codecs::packing::{pack, unpack};
use crate::codecs::{Attributes, Step};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// What varies between calls of one kernel. Eight bytes, so that it travels in a register.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Mode {
    pub attributes: Attributes,
    /// Whether sub-byte codes share bytes on that side. Other elements ignore these two.
    pub packed_in: bool,
    pub packed_out: bool,
    pub prefetch: bool,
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
                let mut block = K::apply(input.decode(load_tail(isa, src)), mode.attributes);
                if output.packed {
                    // The padding's codes would become the last byte's spare bits.
                    let is_element = Vector::iota(isa).lt(left as u8);
                    block = Block::from(is_element.keep(block.get(0).cast())).cast();
                }
                store_tail(output.encode(block), dst);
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
    (mut src, input): (*const u8, Side),
    (mut dst, output): (*mut u8, Side),
    blocks: usize,
    mode: Mode,
) {
    for _ in 0..blocks {
        if mode.prefetch {
            read_ahead(src, K::In::BYTES * S::BYTES);
        }
        // SAFETY: a whole block remains on both sides. A streamed one is a multiple of its own length past
        // the first.
        unsafe {
            let block = K::apply(input.decode(input.load(isa, src)), mode.attributes);
            output.store(output.encode(block), dst, mode.stream);
            src = src.add(input.bytes(S::BYTES));
            dst = dst.add(output.bytes(S::BYTES));
        }
    }
}

/// How the elements on one side of a kernel lie in memory. All but `packed` is constant.
#[derive(Clone, Copy)]
struct Side {
    size: usize,
    bits: u32,
    packed: bool,
}

impl Side {
    #[inline(always)]
    fn of<T: Lane>(bits: u32, packed: bool) -> Self {
        Self { size: T::BYTES, bits, packed: bits < 8 && packed }
    }

    /// Bytes in `count` elements. Their bits need not fit a `usize`.
    #[inline(always)]
    fn bytes(self, count: usize) -> usize {
        let bits = self.bits as usize;
        if self.packed { count / 8 * bits + (count % 8 * bits).div_ceil(8) } else { count * self.size }
    }

    /// From the bytes in memory to one element a lane.
    #[inline(always)]
    fn decode<S: Isa, T: Lane>(self, raw: Block<S, T>) -> Block<S, T> {
        if const { T::BYTES > 1 } || self.bits == 8 {
            return raw;
        }
        let raw = raw.get(0).cast::<u8>();
        Block::from(if self.packed { unpack(raw, self.bits) } else { raw & (0xFF >> (8 - self.bits)) }).cast()
    }

    /// The inverse of `decode`.
    #[inline(always)]
    fn encode<S: Isa, T: Lane>(self, block: Block<S, T>) -> Block<S, T> {
        if const { T::BYTES > 1 } || self.bits == 8 {
            return block;
        }
        let codes = block.get(0).cast::<u8>() & (0xFF >> (8 - self.bits));
        Block::from(if self.packed { pack(codes, self.bits) } else { codes }).cast()
    }

    /// # Safety
    /// `src` is valid for reading a block.
    #[inline(always)]
    unsafe fn load<S: Isa, T: Lane>(self, isa: S, src: *const u8) -> Block<S, T> {
        Block::from_fn(
            #[inline(always)]
            |index| {
                let mut reg = S::Reg::zeroed();
                let to = (&raw mut reg).cast::<u8>();
                // SAFETY: the caller promises the block; a packed one is shorter than `reg`.
                unsafe {
                    if self.packed {
                        to.copy_from_nonoverlapping(src, S::BYTES * self.bits as usize / 8);
                    } else {
                        reg = src.cast::<S::Reg>().add(index).read_unaligned();
                    }
                }
                Vector::new(isa, reg)
            },
        )
    }

    /// # Safety
    /// `dst` is valid for writing a block, and with `stream` is as [`Isa::stream`] asks.
    #[inline(always)]
    unsafe fn store<S: Isa, T: Lane>(self, block: Block<S, T>, dst: *mut u8, stream: bool) {
        // SAFETY: as the caller promises. Each arm has a constant length, and so becomes plain stores.
        unsafe {
            if self.packed {
                store_each(block, dst, S::BYTES * self.bits as usize / 8, stream);
            } else {
                store_each(block, dst, S::BYTES, stream);
            }
        }
    }
}

/// Stores the first `len` bytes of each register.
///
/// # Safety
/// As for [`Side::store`].
#[inline(always)]
unsafe fn store_each<S: Isa, T: Lane>(block: Block<S, T>, dst: *mut u8, len: usize, stream: bool) {
    if stream {
        for index in 0..T::BYTES {
            let vector = block.get(index);
            // SAFETY: as the caller promises.
            unsafe { vector.isa.stream(vector.reg, dst.add(index * len), len) }
        }
    } else {
        for index in 0..T::BYTES {
            // SAFETY: as the caller promises.
            unsafe { dst.add(index * len).copy_from_nonoverlapping(block.get(index).bytes().as_ptr(), len) }
        }
    }
}

#[inline(always)]
fn load_tail<S: Isa, T: Lane>(isa: S, src: &[u8]) -> Block<S, T> {
    Block::from_fn(
        #[inline(always)]
        |index| match src.get(index * S::BYTES..) {
            Some(rest @ [_, ..]) => Vector::load_partial(isa, rest),
            _ => Vector::new(isa, S::Reg::zeroed()),
        },
    )
}

#[inline(always)]
fn store_tail<S: Isa, T: Lane>(block: Block<S, T>, mut dst: Output<'_>) {
    for index in 0..T::BYTES {
        if dst.is_empty() {
            break;
        }
        block.get(index).store_partial(dst.take_front(dst.len().min(S::BYTES)));
    }
}
