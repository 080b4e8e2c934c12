//! Shows any stretch of a tensor as contiguous elements of one type: in place, or through a buffer.

use core::ops::Range;

use narrowcast_dispatch::{Backend, Elementwise, Traffic};
use narrowcast_types::{Output, Storage};

use super::map::map_range;
use crate::TensorView;

/// Bytes gathered at a time: they fit the second-level cache, and span many rows of a transpose.
const BUFFER: usize = 256 << 10;

pub struct Window<'a> {
    backend: Backend,
    x: &'a TensorView<'a>,
    /// How the elements that it shows are stored.
    pub storage: Storage,
    in_place: Option<&'a [u8]>,
    op: Elementwise,
    buffer: &'a mut [u8],
    held: Range<usize>,
}

impl<'a> Window<'a> {
    /// Bytes of buffer that it needs to show `x` as `storage`, which is that of `x` or one that is not packed.
    pub fn scratch_len(x: &TensorView<'_>, storage: Storage) -> usize {
        if x.is_contiguous() && storage == x.storage {
            0
        } else {
            BUFFER.min(x.len().saturating_mul(storage.size()))
        }
    }

    /// `op` turns the elements of `x` into those of `storage`.
    pub fn new(
        backend: Backend,
        x: &'a TensorView<'a>,
        op: Elementwise,
        storage: Storage,
        buffer: &'a mut [u8],
    ) -> Self {
        let in_place = x.contiguous_bytes().filter(|_| storage == x.storage);
        Self { backend, x, storage, in_place, op, buffer, held: 0..0 }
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
            let out = Output::new(&mut self.buffer[..storage.bytes(self.held.len())]);
            map_range(self.backend, &self.op, self.x, self.held.clone(), (out, storage), &Traffic::cached());
        }
        (
            &self.buffer[storage.bytes(range.start - self.held.start)..storage.bytes(end - self.held.start)],
            end - range.start,
        )
    }
}
