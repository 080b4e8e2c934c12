//! A run of elements, packed or not, read a block at a time.

use narrowcast_types::Storage;

use super::Reader;
use super::packing::{Packing, load_tail};
use crate::block::Block;
use crate::codecs::width::Width;
use crate::isa::Isa;
use crate::lane::Lane;

pub struct Blocks<'a, S, W> {
    isa: S,
    /// Exactly `count` elements.
    bytes: &'a [u8],
    side: Packing<W>,
    count: usize,
}

impl<'a, S: Isa, T: Lane, W: Width<Lane = T>> Blocks<'a, S, W> {
    /// `count` codes, stored as `storage` says.
    #[inline(always)]
    pub fn new(isa: S, bytes: &'a [u8], storage: Storage, count: usize) -> Self {
        let side = Packing::holding(storage, count, bytes.len());
        Self { isa, bytes, side, count }
    }

    /// The number of whole blocks.
    #[inline(always)]
    pub fn whole(&self) -> usize {
        self.count / S::BYTES
    }

    /// Bytes in a block.
    #[inline(always)]
    pub fn step(&self) -> usize {
        self.side.bytes(S::BYTES)
    }

    /// `len` whole blocks from `first` on. With a constant `len`, their indices need no more checks.
    #[inline(always)]
    pub fn window(&self, first: usize, len: usize) -> Self {
        Self {
            bytes: &self.bytes[first * self.step()..][..len * self.step()],
            count: len * S::BYTES,
            ..*self
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Block<S, T> {
        assert!(index < self.whole());
        // SAFETY: the bytes hold `count` elements.
        unsafe { self.side.read(self.isa, self.bytes.as_ptr().add(index * self.step())) }
    }

    /// Tells `reader` that a loop has come to the block `index`.
    #[inline(always)]
    pub fn fetch(&self, reader: Reader, index: usize) {
        // Packed or not, bytes take one line, which keeps the number of prefetches a constant.
        reader.fetch(self.bytes.as_ptr().wrapping_add(index * self.step()), T::BYTES * S::BYTES);
    }

    /// The elements after the whole blocks, if there are any, and their number.
    #[inline(always)]
    pub fn tail(&self) -> Option<(Block<S, T>, usize)> {
        match self.count % S::BYTES {
            0 => None,
            len => {
                Some((self.side.decode(load_tail(self.isa, &self.bytes[self.whole() * self.step()..])), len))
            }
        }
    }
}
