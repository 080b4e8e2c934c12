//! Reads any stretch of a strided tensor, in row-major order.

use core::ops::Range;

use narrowcast_dispatch::{Backend, LINE, Traffic};
use narrowcast_types::{Matrices, Output, Rows};

use crate::TensorView;
use crate::tensor::layout::PerAxis;

/// Elements that are worth a kernel call. Shorter rows of a transpose stay in cache from one to the next.
const LONG_ROW: usize = 128;

/// An axis, with its stride in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    pub stride: isize,
}

/// A tensor that is not empty or packed, as a grid of contiguous runs.
pub struct Strided<'a> {
    bytes: &'a [u8],
    start: usize,
    /// Bytes in an element, and in a run.
    size: usize,
    run: usize,
    /// From run to run, innermost first. There are at least two, of which the last may have length 1.
    axes: PerAxis<Axis>,
}

impl<'a> Strided<'a> {
    pub fn of(x: &TensorView<'a>) -> Self {
        Self::new(x.bytes, x.offset() * x.storage.size(), x.storage.size(), axes_of(x))
    }

    /// Drops axes of length 1, and merges each axis that carries on where its inner neighbour ends.
    pub fn new(
        bytes: &'a [u8],
        start: usize,
        size: usize,
        axes: impl DoubleEndedIterator<Item = Axis>,
    ) -> Self {
        let mut strided = Self { bytes, start, size, run: size, axes: PerAxis::new() };
        for axis in axes.rev().filter(|axis| axis.len > 1) {
            match strided.axes.last_mut() {
                None if axis.stride == strided.run as isize => strided.run *= axis.len,
                Some(inner) if inner.stride.checked_mul(inner.len as isize) == Some(axis.stride) => {
                    inner.len *= axis.len
                }
                _ => strided.axes.push(axis),
            }
        }
        strided.axes.resize(strided.axes.len().max(2), Axis { len: 1, stride: 0 });
        strided
    }

    /// Elements in a run.
    pub fn run_len(&self) -> usize {
        self.run / self.size
    }

    /// The bytes from element `index` to the end of its run.
    pub fn rest_of_run(&self, index: usize) -> &'a [u8] {
        let start = self.start_of_run(index / self.run_len());
        &self.bytes[start + index % self.run_len() * self.size..start + self.run]
    }

    /// All runs as rows, if they are evenly spaced.
    pub fn as_rows(&self) -> Option<Rows<'a>> {
        (self.axes[1].len == 1).then(|| self.rows(0, self.axes[0].len))
    }

    /// Copies the elements `range` to `out`, in as few kernel calls as their place in the grid allows.
    pub fn read(&self, backend: Backend, mut range: Range<usize>, mut out: Output<'_>, traffic: &Traffic) {
        let (run_len, [down, across]) = (self.run_len(), [self.axes[0], self.axes[1]]);
        while !range.is_empty() {
            let (run, whole_runs) = (range.start / run_len, range.len() / run_len);
            let piece: Matrices<'_> = if !range.start.is_multiple_of(run_len) || whole_runs == 0 {
                let rest = self.rest_of_run(range.start);
                Rows::one(&rest[..rest.len().min(out.len())]).into()
            } else if run % down.len != 0 || whole_runs < down.len {
                self.rows(run, whole_runs.min(down.len - run % down.len)).into()
            } else {
                let count = (whole_runs / down.len).min(across.len - run / down.len % across.len);
                Matrices { first: self.rows(run, down.len), count, stride: across.stride }
            };
            let len = piece.count * piece.first.count * piece.first.width;
            backend.kernels.copy_rows(piece, out.take_front(len), traffic);
            range.start += len / self.size;
        }
    }

    /// Whether it is a transpose with long rows: neighbours in memory are a whole row apart in row-major order.
    pub fn is_transposed(&self) -> bool {
        let [down, across] = [self.axes[0], self.axes[1]];
        let is_far = down.stride.unsigned_abs() >= LINE && down.len >= LONG_ROW;
        self.run == self.size && is_far && across.stride.unsigned_abs() == self.size
    }

    /// The start of `range` in a transpose, as a matrix for each row: as many whole rows as share cache lines,
    /// or else what it has of one.
    pub fn next_rows(&self, range: Range<usize>) -> Matrices<'a> {
        let [down, across] = [self.axes[0], self.axes[1]];
        let len = range.len().min(down.len - range.start % down.len);
        let whole_rows = if len == down.len { range.len() / len } else { 1 };
        let count = whole_rows.min(LINE / self.size).min(across.len - range.start / down.len % across.len);
        Matrices { first: self.rows(range.start, len), count, stride: across.stride }
    }

    fn rows(&self, first: usize, count: usize) -> Rows<'a> {
        Rows {
            bytes: self.bytes,
            start: self.start_of_run(first),
            count,
            width: self.run,
            stride: self.axes[0].stride,
        }
    }

    fn start_of_run(&self, index: usize) -> usize {
        self.start.wrapping_add_signed(offset_of(index, self.axes.iter().copied()))
    }
}

/// The axes of a tensor that is not empty, outermost first.
pub fn axes_of(x: &TensorView<'_>) -> impl DoubleEndedIterator<Item = Axis> + ExactSizeIterator {
    let size = x.storage.size() as isize;
    // An axis of length 1 may have any stride at all.
    let axis = move |(&len, &stride): (&usize, &isize)| Axis {
        len,
        stride: if len > 1 { stride * size } else { 0 },
    };
    x.shape().iter().zip(x.strides()).map(axis)
}

/// The offset of the point with row-major `index` in a grid whose axes come innermost first.
pub fn offset_of(mut index: usize, axes: impl Iterator<Item = Axis>) -> isize {
    let mut offset = 0;
    for axis in axes {
        if index == 0 {
            break;
        }
        offset += (index % axis.len) as isize * axis.stride;
        index /= axis.len;
    }
    offset
}
