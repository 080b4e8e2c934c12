//! Between blocks and the bytes in memory, packed or not.

use core::marker::PhantomData;

use bytemuck::Zeroable;
use narrowcast_types::{Output, Storage};

use crate::block::Block;
use crate::codecs::packing::{pack, pack_four_twos, pack_two_fours, unpack, unpack_sixes};
use crate::codecs::width::Width;
use crate::compile::keep_loads_in_order;
use crate::isa::{Isa, LINE, stream_in_16s};
use crate::lane::Lane;
use crate::vector::Vector;

/// How the elements on one side of a kernel lie in memory.
///
/// What can be known from the type is tested in `const` blocks. The compiler then never generates the packing
/// code that a kernel does not need, where otherwise it would inline all of it and only then remove it.
pub struct Packing<W> {
    packed: bool,
    width: PhantomData<W>,
}

impl<W> Clone for Packing<W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Packing<W> {}

impl<T: Lane, W: Width<Lane = T>> Packing<W> {
    #[inline(always)]
    pub fn new(packed: bool) -> Self {
        // Any step can state a width, and the lengths that are read and written follow from it.
        const { assert!(W::BITS == T::BITS || (T::BYTES == 1 && W::BITS < 8)) };
        Self { packed, width: PhantomData }
    }

    /// Like `new`, for `len` bytes that must hold exactly `count` elements.
    #[inline(always)]
    pub fn holding(storage: Storage, count: usize, len: usize) -> Self {
        let side = Self::new(storage.is_packed());
        assert!(side.bytes(8) == storage.bits() && storage.holds(count, len));
        side
    }

    #[inline(always)]
    pub fn is_packed(self) -> bool {
        W::BITS < 8 && self.packed
    }

    /// Whether no bits lie idle between the elements.
    #[inline(always)]
    pub fn is_dense(self) -> bool {
        W::BITS >= 8 || self.packed
    }

    /// Calls `body`, which is compiled once for packed codes and once for others, if both can occur.
    #[inline(always)]
    pub fn unswitch(self, body: impl Fn(Self)) {
        if const { W::BITS < 8 } && self.packed { body(Self::new(true)) } else { body(Self::new(false)) }
    }

    /// Bytes in `count` elements. Their bits need not fit a `usize`.
    #[inline(always)]
    pub fn bytes(self, count: usize) -> usize {
        let bits = W::BITS as usize;
        if const { W::BITS < 8 } && self.packed {
            count / 8 * bits + (count % 8 * bits).div_ceil(8)
        } else {
            count * T::BYTES
        }
    }

    /// From the bytes in memory to one element a lane.
    #[inline(always)]
    pub fn decode<S: Isa>(self, raw: Block<S, T>) -> Block<S, T> {
        if const { W::BITS >= 8 } {
            return raw;
        }
        let raw = raw.get(0).cast::<u8>();
        Block::from(if self.packed { unpack::<S, W>(raw) } else { raw & W::LOW_BITS }).cast()
    }

    /// The inverse of `decode`.
    #[inline(always)]
    pub fn encode<S: Isa>(self, block: Block<S, T>) -> Block<S, T> {
        if const { W::BITS >= 8 } {
            return block;
        }
        let codes = block.cast::<u8>();
        Block::from(if self.packed { pack::<S, W>(codes) } else { codes.get(0) & W::LOW_BITS }).cast()
    }

    /// Like `encode`, for the first `len` elements. The padding's codes would become the last byte's spare bits.
    #[inline(always)]
    pub fn encode_tail<S: Isa>(self, mut block: Block<S, T>, len: usize) -> Block<S, T> {
        if const { W::BITS < 8 } && self.packed {
            let codes = block.get(0).cast();
            block = Block::from(Vector::iota(codes.isa).lt(len as u8).keep(codes)).cast();
        }
        self.encode(block)
    }

    /// Like `read`, but the block may be mixed.
    ///
    /// # Safety
    /// `src` is valid for reading a block, and this side [is dense](Self::is_dense).
    #[inline(always)]
    pub unsafe fn read_dense<S: Isa>(self, isa: S, src: *const u8) -> Block<S, T> {
        // SAFETY: as the caller promises. Such a block of six bits has 24 bytes.
        unsafe {
            if const { W::BITS == 6 && S::BYTES == 32 } {
                unpack_sixes(isa, &*src.cast()).cast()
            } else {
                self.decode(self.load(isa, src))
            }
        }
    }

    /// Loads and decodes.
    ///
    /// # Safety
    /// `src` is valid for reading a block.
    #[inline(always)]
    pub unsafe fn read<S: Isa>(self, isa: S, src: *const u8) -> Block<S, T> {
        if const { W::BITS == 6 && S::BYTES == 32 } && self.packed {
            // SAFETY: as the caller promises. Both ways out give a block in order, so that stays a constant.
            return unsafe { self.read_dense(isa, src) }.in_order();
        }
        // SAFETY: as the caller promises.
        self.decode(unsafe { self.load(isa, src) })
    }

    /// # Safety
    /// `src` is valid for reading a block.
    #[inline(always)]
    unsafe fn load<S: Isa>(self, isa: S, src: *const u8) -> Block<S, T> {
        Block::from_fn(
            #[inline(always)]
            |index| {
                let mut reg = S::Reg::zeroed();
                let to = (&raw mut reg).cast::<u8>();
                // SAFETY: the caller promises the block; a packed one is shorter than `reg`.
                unsafe {
                    if const { W::BITS < 8 } && self.packed {
                        to.copy_from_nonoverlapping(src, S::BYTES * W::BITS as usize / 8);
                    } else {
                        reg = src.cast::<S::Reg>().add(index).read_unaligned();
                    }
                }
                if const { T::BYTES * S::BYTES > 2 * LINE } {
                    keep_loads_in_order();
                }
                Vector::new(isa, reg)
            },
        )
    }

    /// # Safety
    /// `dst` is valid for writing a block, and with `stream` is as [`Isa::stream`] asks.
    #[inline(always)]
    pub unsafe fn store<S: Isa>(self, block: Block<S, T>, dst: *mut u8, stream: bool) {
        // SAFETY: as the caller promises. Each arm has a constant length, and so becomes plain stores.
        unsafe {
            if const { W::BITS < 8 } && self.packed {
                store_each(block, dst, S::BYTES * W::BITS as usize / 8, stream);
            } else {
                store_each(block, dst, S::BYTES, stream);
            }
        }
    }

    /// Like a streaming `store`, at any multiple of 16.
    ///
    /// # Safety
    /// `dst` is valid for writing a block, and is as [`stream_in_16s`] asks.
    #[inline(always)]
    pub unsafe fn stream_in_16s<S: Isa>(self, block: Block<S, T>, dst: *mut u8) {
        let isa = block.get(0).isa;
        // SAFETY: as the caller promises. Seen through, a block's last permute would be redone for each piece.
        unsafe {
            if const { W::BITS < 8 } && self.packed {
                return stream_in_16s(
                    isa,
                    &block.get(0).opaque().bytes()[..S::BYTES * W::BITS as usize / 8],
                    dst,
                );
            }
            for index in 0..T::BYTES {
                stream_in_16s(isa, block.get(index).opaque().bytes(), dst.add(index * S::BYTES));
            }
        }
    }

    /// Encodes and stores two blocks.
    ///
    /// # Safety
    /// As for [`Packing::store`], for both as one.
    #[inline(always)]
    pub unsafe fn store_two<S: Isa>(self, [a, b]: [Block<S, T>; 2], dst: *mut u8, stream: bool) {
        // SAFETY: as the caller promises.
        unsafe {
            if const { W::BITS == 4 } && self.packed {
                return store_each(pack_two_fours([a.cast(), b.cast()]), dst, S::BYTES, stream);
            }
            self.store(self.encode(a), dst, stream);
            self.store(self.encode(b), dst.add(self.bytes(S::BYTES)), stream);
        }
    }

    /// Encodes and stores four blocks of bytes.
    ///
    /// # Safety
    /// As for [`Packing::store`], for all four as one.
    #[inline(always)]
    pub unsafe fn store_four<S: Isa>(self, blocks: [Block<S, T>; 4], dst: *mut u8, stream: bool) {
        // SAFETY: as the caller promises.
        unsafe {
            if const { W::BITS == 2 } && self.packed {
                let codes = u32::array(
                    #[inline(always)]
                    |index| blocks[index].get(0).cast(),
                );
                return store_each(pack_four_twos(codes), dst, S::BYTES, stream);
            }
            self.store_two([blocks[0], blocks[1]], dst, stream);
            self.store_two([blocks[2], blocks[3]], dst.add(self.bytes(2 * S::BYTES)), stream);
        }
    }
}

/// Stores the first `len` bytes of each register.
///
/// # Safety
/// As for [`Packing::store`].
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
pub(super) fn load_tail<S: Isa, T: Lane>(isa: S, src: &[u8]) -> Block<S, T> {
    Block::from_fn(
        #[inline(always)]
        |index| match src.get(index * S::BYTES..) {
            Some(rest @ [_, ..]) => Vector::load_partial(isa, rest),
            _ => Vector::new(isa, S::Reg::zeroed()),
        },
    )
}

#[inline(always)]
pub(super) fn store_tail<S: Isa, T: Lane>(block: Block<S, T>, mut dst: Output<'_>) {
    for index in 0..T::BYTES {
        if dst.is_empty() {
            break;
        }
        block.get(index).store_partial(dst.take_front(dst.len().min(S::BYTES)));
    }
}
