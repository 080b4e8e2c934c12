//! Shows any stretch of a tensor as contiguous elements of one type: in place, or through a buffer.

use alloc::vec::Vec;
use core::ops::Range;

use narrowcast_dispatch::{Backend, Traffic};
use narrowcast_types::{Output, Storage};

use super::map::{Elementwise, map_range};
use crate::{CastOptions, TensorView};

/// Bytes gathered at a time: they fit the second-level cache, and span many rows of a transpose.
const BUFFER: usize = 256 << 10;

pub struct Window<'a> {
    backend: Backend,
    x: &'a TensorView<'a>,
    /// How the elements that it shows are stored.
    pub storage: Storage,
    in_place: Option<&'a [u8]>,
    buffer: Vec<u8>,
    held: Range<usize>,
}

impl<'a> Window<'a> {
    /// `storage` is that of `x`, or one that is not packed.
    pub fn new(backend: Backend, x: &'a TensorView<'a>, storage: Storage) -> Self {
        let in_place = x.contiguous_bytes().filter(|_| storage == x.storage);
        Self { backend, x, storage, in_place, buffer: Vec::new(), held: 0..0 }
    }

    /// The first elements of `range`, and their number: all of them, or at least a buffer full.
    /// In a packed tensor, `range` starts at a multiple of eight.
    pub fn show(&mut self, range: Range<usize>) -> (&[u8], usize) {
        let storage = self.storage;
        if let Some(bytes) = self.in_place {
            return (&bytes[storage.bytes(range.start)..storage.bytes(range.end)], range.len());
        }
        let room = BUFFER / storage.size();
        let end = range.end.min(range.start + room);
        if range.start < self.held.start || end > self.held.end {
            self.held = range.start..self.x.len().min(range.start + room);
            self.buffer.resize(storage.bytes(self.held.len()), 0);
            let (cast, out) = (Elementwise::Cast(CastOptions::new()), Output::new(&mut self.buffer));
            map_range(self.backend, cast, self.x, self.held.clone(), (out, storage), &Traffic::of(0));
        }
        (
            &self.buffer[storage.bytes(range.start - self.held.start)..storage.bytes(end - self.held.start)],
            end - range.start,
        )
    }
}
