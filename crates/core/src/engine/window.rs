//! Shows any stretch of a tensor as contiguous elements of one type: in place, or through a buffer.

use core::ops::Range;

use narrowcast_dispatch::{Backend, Elementwise, Traffic};
use narrowcast_types::{Output, Storage};

use super::DIRECT_RUN;
use super::map::map_range;
use super::strided::Strided;
use crate::TensorView;

/// Bytes gathered at a time from a tensor whose rows are contiguous. They are on the stack.
const SMALL_BUFFER: usize = 16 << 10;
/// Bytes gathered at a time from any other. They fit the second-level cache, and span many rows of a transpose.
const LARGE_BUFFER: usize = 256 << 10;

pub struct Window<'a> {
    /// How the elements that it shows are stored.
    pub storage: Storage,
    source: Source<'a>,
}

enum Source<'a> {
    /// The elements from this index on.
    Whole(&'a [u8], usize),
    /// Long runs, of a multiple of eight elements.
    Runs(&'a Strided<'a>),
    Gathered {
        backend: Backend,
        x: &'a TensorView<'a>,
        op: Elementwise,
        buffer: &'a mut [u8],
        held: Range<usize>,
    },
}

impl<'a> Window<'a> {
    /// For a stretch of a tensor that exists only in `bytes`, and starts at the element `first`.
    pub fn of_stretch(bytes: &'a [u8], storage: Storage, first: usize) -> Self {
        Self { storage, source: Source::Whole(bytes, first) }
    }

    /// Bytes of scratch that it needs to show `x` as `storage`, which is that of `x` or one that is not packed.
    pub fn scratch_len(x: &TensorView<'_>, storage: Storage) -> usize {
        let rows_are_contiguous =
            x.shape().last() == Some(&1) || x.strides().last().is_none_or(|&stride| stride == 1);
        let bytes = x.len().saturating_mul(storage.size());
        if rows_are_contiguous || bytes <= SMALL_BUFFER { 0 } else { LARGE_BUFFER.min(bytes) }
    }

    /// Has `work` look at `x`. `op` turns its elements into those of `storage`.
    pub fn open(
        backend: Backend,
        x: &TensorView<'_>,
        (op, storage): (Elementwise, Storage),
        scratch: &mut [u8],
        work: impl FnOnce(&mut Window<'_>),
    ) {
        let (runs, mut small);
        let source = 'source: {
            if storage == x.storage {
                if let Some(bytes) = x.contiguous_bytes() {
                    break 'source Source::Whole(bytes, 0);
                }
                runs = Strided::of(x);
                if runs.run_len() >= DIRECT_RUN && runs.run_len().is_multiple_of(8) {
                    break 'source Source::Runs(&runs);
                }
            }
            let buffer = if scratch.is_empty() {
                small = [0; SMALL_BUFFER];
                &mut small
            } else {
                scratch
            };
            Source::Gathered { backend, x, op, buffer, held: 0..0 }
        };
        work(&mut Window { storage, source });
    }

    /// Whether it can show `len` elements at once, from any multiple of `len` on.
    pub fn shows_whole(&self, len: usize) -> bool {
        match &self.source {
            Source::Whole(..) => true,
            Source::Runs(runs) => runs.run_len().is_multiple_of(len),
            Source::Gathered { buffer, .. } => len <= room(buffer, self.storage),
        }
    }

    /// The first elements of `range`, and their number. Unless they are all, they end with a run or fill the buffer.
    /// In a packed tensor, `range` starts at a multiple of eight.
    pub fn show(&mut self, range: Range<usize>) -> (&[u8], usize) {
        let storage = self.storage;
        let (bytes, count) = match &mut self.source {
            Source::Whole(bytes, first) => (&bytes[storage.bytes(range.start - *first)..], range.len()),
            Source::Runs(runs) => runs.rest_of_run(range.start),
            Source::Gathered { backend, x, op, buffer, held } => {
                let end = x.len().min(range.start + room(buffer, storage));
                if range.start < held.start || end.min(range.end) > held.end {
                    *held = range.start..end;
                    let out = Output::new(&mut buffer[..storage.bytes(held.len())]);
                    map_range(*backend, op, x, held.clone(), (out, storage), &Traffic::cached());
                }
                (&buffer[storage.bytes(range.start - held.start)..], held.end - range.start)
            }
        };
        let count = count.min(range.len());
        (&bytes[..storage.bytes(count)], count)
    }
}

/// How many elements a buffer takes at a time. Unless that is the whole tensor, it is a multiple of eight.
fn room(buffer: &[u8], storage: Storage) -> usize {
    buffer.len() / storage.size().max(1)
}
