//! Reads any stretch of a strided tensor, in row-major order.

use core::ops::Range;

use narrowcast_dispatch::{Backend, LINE, Traffic};
use narrowcast_types::{Input, Matrices, Output, Rows, Spacing};

use super::runs::{Axis, Runs, axes_of};
use crate::TensorView;

/// Elements that are worth a kernel call. Shorter rows of a transpose stay in cache from one to the next.
const LONG_ROW: usize = 128;

/// A tensor that is not empty, as a grid of contiguous runs of whole bytes. No gap lies in a run.
pub struct Strided<'a> {
    input: Input<'a>,
    start: usize,
    runs: Runs,
}

impl<'a> Strided<'a> {
    #[inline]
    pub fn of(x: &TensorView<'a>) -> Self {
        let runs = Runs::of(x.storage, x.shape(), x.strides());
        Self { input: x.input(), start: x.storage.bytes(x.offset()), runs }
    }

    /// Only the `indices` along one axis, of which there is at least one.
    #[inline]
    pub fn of_part(x: &TensorView<'a>, cut: usize, indices: Range<usize>) -> Self {
        assert!(indices.start < indices.end && indices.end <= x.shape()[cut]);
        let (size, len) = (x.storage.size(), indices.len());
        let start = x.offset().wrapping_add_signed(indices.start as isize * x.strides()[cut]) * size;
        let axes = axes_of(x.storage, x.shape(), x.strides())
            .enumerate()
            .map(|(index, axis)| if index == cut { Axis { len, ..axis } } else { axis });
        // SAFETY: these are the tensor's own axes, one of them shortened.
        unsafe { Self::new(x.input(), start, size, axes) }
    }

    /// # Safety
    /// Every point of the grid, from `start` on, is an element of `size` bytes and not a gap.
    #[inline]
    pub unsafe fn new(
        input: Input<'a>,
        start: usize,
        size: usize,
        axes: impl DoubleEndedIterator<Item = Axis>,
    ) -> Self {
        Self { input, start, runs: Runs::new(size, axes) }
    }

    /// Elements in a run.
    pub fn run_len(&self) -> usize {
        self.runs.len()
    }

    /// The elements from `index`, which starts a byte, to the end of its run; and their number.
    pub fn rest_of_run(&self, index: usize) -> (&'a [u8], usize) {
        let (offset, bytes) = self.runs.rest(index);
        let start = self.start.wrapping_add_signed(offset);
        // SAFETY: it lies in one run.
        (unsafe { self.input.elements(start..start + bytes) }, self.runs.elements_in(bytes))
    }

    /// So many `bytes` from the element `index` on, and the same at each further step along `axis`.
    ///
    /// # Safety
    /// This is the tensor at the first index of `axis`, within a tensor that has that axis too.
    #[cfg(feature = "select")]
    pub unsafe fn rows_along(&self, axis: Axis, index: usize, bytes: usize) -> Rows<'a> {
        let (offset, rest) = self.runs.rest(index);
        assert!(bytes <= rest);
        let rows = Spacing { count: axis.len, width: bytes, stride: axis.stride };
        // SAFETY: the first row lies in one run, and the caller promises the others.
        unsafe { Matrices::of_elements(self.input, self.start.wrapping_add_signed(offset), rows, 1, 0) }
            .matrix(0)
    }

    /// All runs as rows, if they are evenly spaced.
    pub fn as_rows(&self) -> Option<Rows<'a>> {
        (self.runs.axes[1].len == 1).then(|| self.matrices(0, self.runs.axes[0].len, 1).matrix(0))
    }

    /// Copies the elements `range` to `out`, in as few kernel calls as their place in the grid allows.
    pub fn read<'o>(
        &self,
        backend: Backend,
        mut range: Range<usize>,
        mut out: Output<'o>,
        traffic: &Traffic<'o>,
    ) {
        let (run_len, [down, across]) = (self.run_len(), [self.runs.axes[0], self.runs.axes[1]]);
        // Elements that lie evenly apart are found without the divisions that a place in the grid takes.
        if let Some(elements) = self.as_rows().filter(|_| run_len == 1) {
            return backend.copy_rows(&elements.window(range.start, range.len()).into(), out, traffic);
        }
        while !range.is_empty() {
            let (run, whole_runs) = (range.start / run_len, range.len() / run_len);
            let piece: Matrices<'_> = if !range.start.is_multiple_of(run_len) || whole_runs == 0 {
                let (rest, _) = self.rest_of_run(range.start);
                Rows::one(&rest[..rest.len().min(out.len())]).into()
            } else if run % down.len != 0 || whole_runs < down.len {
                self.matrices(run, whole_runs.min(down.len - run % down.len), 1)
            } else {
                let count = (whole_runs / down.len).min(across.len - run / down.len % across.len);
                self.matrices(run, down.len, count)
            };
            let len = piece.count() * piece.rows().count * piece.rows().width;
            backend.copy_rows(&piece, out.take_front(len), traffic);
            range.start += self.runs.elements_in(len);
        }
    }

    /// Whether it is a transpose with long rows: neighbours in memory are a whole row apart in row-major order.
    pub fn is_transposed(&self) -> bool {
        let [down, across] = [self.runs.axes[0], self.runs.axes[1]];
        let is_far = down.stride.unsigned_abs() >= LINE && down.len >= LONG_ROW;
        self.run_len() == 1 && is_far && across.stride.unsigned_abs() == self.runs.bytes
    }

    /// Whether its innermost axis is long, and takes every other element.
    pub fn takes_every_other(&self) -> bool {
        let down = self.runs.axes[0];
        self.run_len() == 1 && down.stride == 2 * self.runs.bytes as isize && down.len >= LONG_ROW
    }

    /// The runs from the start of `range`, to its end or to that of the innermost axis.
    pub fn next_runs(&self, range: Range<usize>) -> Rows<'a> {
        let len = self.runs.axes[0].len;
        self.matrices(range.start, range.len().min(len - range.start % len), 1).matrix(0)
    }

    /// The start of `range` in a transpose, as a matrix for each row: as many whole rows as share cache lines,
    /// or else what it has of one.
    pub fn next_rows(&self, range: Range<usize>) -> Matrices<'a> {
        let [down, across] = [self.runs.axes[0], self.runs.axes[1]];
        let len = range.len().min(down.len - range.start % down.len);
        let whole_rows = if len == down.len { range.len() / len } else { 1 };
        let count =
            whole_rows.min(LINE / self.runs.bytes).min(across.len - range.start / down.len % across.len);
        self.matrices(range.start, len, count)
    }

    /// From run `first` on, `rows` runs along the innermost axis, for each of `count` indices of the next.
    fn matrices(&self, first: usize, rows: usize, count: usize) -> Matrices<'a> {
        let [down, across] = [self.runs.axes[0], self.runs.axes[1]];
        assert!(first % down.len + rows <= down.len && first / down.len % across.len + count <= across.len);
        let rows = Spacing { count: rows, width: self.runs.bytes, stride: down.stride };
        // SAFETY: the rows stay within both axes, so each is a run.
        unsafe {
            Matrices::of_elements(
                self.input,
                self.start.wrapping_add_signed(self.runs.start(first)),
                rows,
                count,
                across.stride,
            )
        }
    }
}
