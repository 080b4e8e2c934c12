//! Writes any stretch of a strided output, in row-major order.

use core::marker::PhantomData;
use core::ops::Range;
use core::slice;

use narrowcast_dispatch::{Backend, Traffic, Volume};
use narrowcast_types::{Output, OutputRows, Rows, Spacing, Storage};

use super::parallel::Workers;
use super::runs::Runs;
use super::{DIRECT_RUN, Stretch, TILE, Tile};
use crate::tensor::layout::by_stride;

/// The elements of an output that is not empty and not contiguous.
pub struct Places<'a> {
    first: *mut u8,
    runs: Runs,
    storage: Storage,
    pub count: usize,
    /// Whether each axis steps over all that the smaller strides span. Otherwise elements might overlap.
    are_apart: bool,
    borrow: PhantomData<Output<'a>>,
}

// SAFETY: only `unsafe` methods write through a shared one, and their callers keep the threads apart.
unsafe impl Sync for Places<'_> {}

/// Where the results for a range of elements come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// They exist already, end to end.
    Bytes(&'a [u8]),
    Work(&'a Stretch<'a>),
}

impl Places<'_> {
    /// # Safety
    /// While it lives, the elements can be written and nothing else touches them. If they are packed, each run of them
    /// is whole bytes and no stride is negative.
    pub unsafe fn new(first: *mut u8, storage: Storage, shape: &[usize], strides: &[isize]) -> Self {
        let step_over = |span: usize, (stride, len)| (stride >= span).then(|| span + (len - 1) * stride);
        Self {
            first,
            runs: Runs::of(storage, shape, strides),
            storage,
            count: shape.iter().product(),
            are_apart: by_stride(shape, strides).into_iter().try_fold(1, step_over).is_some(),
            borrow: PhantomData,
        }
    }

    /// Writes every element.
    pub fn fill(self, backend: Backend, workers: Option<Workers<'_>>, volume: Volume, source: Source<'_>) {
        let run = |range| {
            // SAFETY: the ranges are apart, and several are written at once only if their elements are too.
            unsafe { self.fill_range(backend, volume, source, range) }
        };
        let Some(workers) = workers.filter(|_| self.are_apart) else { return run(0..self.count) };
        let (count, len) = (self.count, workers.stretch_len(self.count));
        workers.share((0..count).step_by(len), |start| run(start..count.min(start + len)));
    }

    /// `range` starts at a multiple of eight.
    ///
    /// # Safety
    /// No other thread writes those elements meanwhile.
    unsafe fn fill_range(
        &self,
        backend: Backend,
        volume: Volume,
        source: Source<'_>,
        mut range: Range<usize>,
    ) {
        let (to, traffic) = (self.storage, &Traffic::reading(volume));
        let work = match source {
            Source::Bytes(all) => {
                let src = &all[to.bytes(range.start)..to.bytes(range.end)];
                // SAFETY: as the caller promises.
                return unsafe { self.write(backend, range.start, src, traffic) };
            }
            Source::Work(work) => work,
        };
        // A packed input can be read only from a multiple of eight.
        let is_direct = self.runs.len() >= DIRECT_RUN && self.runs.len().is_multiple_of(8);
        let mut tile = (!is_direct).then(Tile::new);
        while !range.is_empty() {
            let count = range.len().min(if is_direct {
                self.runs.len() - range.start % self.runs.len()
            } else {
                TILE / to.size().max(1)
            });
            let (piece, len) = (range.start..range.start + count, to.bytes(count));
            // SAFETY: as the caller promises. Written directly, the piece lies within one run.
            unsafe {
                if let Some(Tile(tile)) = &mut tile {
                    work(piece, Output::new(&mut tile[..len]), &traffic.with_cached_output());
                    self.write(backend, range.start, &tile[..len], &Traffic::cached());
                } else {
                    let start = self.first.offset(self.runs.rest(range.start).0);
                    work(
                        piece,
                        Output::uninit(slice::from_raw_parts_mut(start.cast(), len)),
                        &traffic.with_cached_output(),
                    );
                }
            }
            range.start += count;
        }
    }

    /// Copies `src` to the elements from `index` on, in as few kernel calls as their place in the grid allows.
    ///
    /// # Safety
    /// As for `fill_range`.
    unsafe fn write(&self, backend: Backend, mut index: usize, mut src: &[u8], traffic: &Traffic<'_>) {
        let (runs, down) = (&self.runs, self.runs.axes[0]);
        assert!(index + runs.elements_in(src.len()) <= self.count);
        while !src.is_empty() {
            let (offset, rest) = runs.rest(index);
            let width = rest.min(src.len());
            let count = if width == runs.bytes {
                (src.len() / width).min(down.len - index / runs.len() % down.len)
            } else {
                1
            };
            let piece = src.split_off(..count * width).expect("it has that many");
            // SAFETY: the rows are part of one run, or whole runs along the innermost axis.
            let rows = unsafe {
                OutputRows::from_raw(self.first.offset(offset), Spacing { count, width, stride: down.stride })
            };
            backend.scatter_rows(Rows::dense(piece, width), rows, traffic);
            index += runs.elements_in(piece.len());
        }
    }
}
