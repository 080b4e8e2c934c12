//! Reads any stretch of a strided tensor, in row-major order.

use core::ops::Range;

use narrowcast_dispatch::{Backend, LINE, Traffic};
use narrowcast_types::{Input, Matrices, Output, Rows, Spacing};

use super::Axes;
use crate::TensorView;

/// Elements that are worth a kernel call. Shorter rows of a transpose stay in cache from one to the next.
const LONG_ROW: usize = 128;

/// An axis, with its stride in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    pub stride: isize,
}

/// A tensor that is not empty, as a grid of contiguous runs of whole bytes. No gap lies in a run.
pub struct Strided<'a> {
    input: Input<'a>,
    start: usize,
    /// Bits in an element.
    bits: usize,
    /// Bytes in a run.
    run: usize,
    /// From run to run, innermost first. There are at least two, of which the last may have length 1.
    axes: Axes<Axis>,
}

impl<'a> Strided<'a> {
    #[inline]
    pub fn of(x: &TensorView<'a>) -> Self {
        if x.is_packed() {
            return Self::of_packed(x);
        }
        // SAFETY: these are the tensor's own axes.
        unsafe { Self::new(x.input(), x.offset() * x.storage.size(), x.storage.size(), axes_of(x)) }
    }

    /// The runs of a packed tensor that is not contiguous are whole bytes, so it is read as a tensor of bytes.
    fn of_packed(x: &TensorView<'a>) -> Self {
        let (storage, (outer, run)) = (x.storage, x.layout().runs());
        let axes = x.shape()[..outer]
            .iter()
            .zip(x.strides())
            .map(|(&len, &stride)| Axis { len, stride: storage.bytes(stride.unsigned_abs()) as isize });
        let axes = axes.chain([Axis { len: storage.bytes(run), stride: 1 }]);
        // SAFETY: these are the tensor's own axes, counted in bytes. Slicing gives no negative stride.
        Self { bits: storage.bits(), ..unsafe { Self::new(x.input(), storage.bytes(x.offset()), 1, axes) } }
    }

    /// Only the `indices` along one axis, of which there is at least one.
    #[inline]
    pub fn of_part(x: &TensorView<'a>, cut: usize, indices: Range<usize>) -> Self {
        assert!(indices.start < indices.end && indices.end <= x.shape()[cut]);
        let (size, len) = (x.storage.size(), indices.len());
        let start = x.offset().wrapping_add_signed(indices.start as isize * x.strides()[cut]) * size;
        let axes = axes_of(x)
            .enumerate()
            .map(|(index, axis)| if index == cut { Axis { len, ..axis } } else { axis });
        // SAFETY: these are the tensor's own axes, one of them shortened.
        unsafe { Self::new(x.input(), start, size, axes) }
    }

    /// Drops axes of length 1, and merges each axis that carries on where its inner neighbour ends.
    ///
    /// # Safety
    /// Every point of the grid, from `start` on, is an element of `size` bytes and not a gap.
    #[inline]
    pub unsafe fn new(
        input: Input<'a>,
        start: usize,
        size: usize,
        axes: impl DoubleEndedIterator<Item = Axis>,
    ) -> Self {
        let mut strided = Self { input, start, bits: 8 * size, run: size, axes: Axes::new() };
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
        self.elements_in(self.run)
    }

    fn elements_in(&self, bytes: usize) -> usize {
        (8 * bytes as u64 / self.bits as u64) as usize
    }

    /// The elements from `index`, which starts a byte, to the end of its run; and their number.
    pub fn rest_of_run(&self, index: usize) -> (&'a [u8], usize) {
        let run_len = self.run_len();
        let (start, skipped) = (self.start_of_run(index / run_len), index % run_len);
        let first = (skipped as u64 * self.bits as u64 / 8) as usize;
        // SAFETY: it lies in one run.
        (unsafe { self.input.elements(start + first..start + self.run) }, run_len - skipped)
    }

    /// All runs as rows, if they are evenly spaced.
    pub fn as_rows(&self) -> Option<Rows<'a>> {
        (self.axes[1].len == 1).then(|| self.runs(0, self.axes[0].len, 1).matrix(0))
    }

    /// Copies the elements `range` to `out`, in as few kernel calls as their place in the grid allows.
    pub fn read<'o>(
        &self,
        backend: Backend,
        mut range: Range<usize>,
        mut out: Output<'o>,
        traffic: &Traffic<'o>,
    ) {
        let (run_len, [down, across]) = (self.run_len(), [self.axes[0], self.axes[1]]);
        while !range.is_empty() {
            let (run, whole_runs) = (range.start / run_len, range.len() / run_len);
            let piece: Matrices<'_> = if !range.start.is_multiple_of(run_len) || whole_runs == 0 {
                let (rest, _) = self.rest_of_run(range.start);
                Rows::one(&rest[..rest.len().min(out.len())]).into()
            } else if run % down.len != 0 || whole_runs < down.len {
                self.runs(run, whole_runs.min(down.len - run % down.len), 1)
            } else {
                let count = (whole_runs / down.len).min(across.len - run / down.len % across.len);
                self.runs(run, down.len, count)
            };
            let len = piece.count() * piece.rows().count * piece.rows().width;
            backend.copy_rows(&piece, out.take_front(len), traffic);
            range.start += self.elements_in(len);
        }
    }

    /// Whether it is a transpose with long rows: neighbours in memory are a whole row apart in row-major order.
    pub fn is_transposed(&self) -> bool {
        let [down, across] = [self.axes[0], self.axes[1]];
        let is_far = down.stride.unsigned_abs() >= LINE && down.len >= LONG_ROW;
        self.run_len() == 1 && is_far && across.stride.unsigned_abs() == self.run
    }

    /// The start of `range` in a transpose, as a matrix for each row: as many whole rows as share cache lines,
    /// or else what it has of one.
    pub fn next_rows(&self, range: Range<usize>) -> Matrices<'a> {
        let [down, across] = [self.axes[0], self.axes[1]];
        let len = range.len().min(down.len - range.start % down.len);
        let whole_rows = if len == down.len { range.len() / len } else { 1 };
        let count = whole_rows.min(LINE / self.run).min(across.len - range.start / down.len % across.len);
        self.runs(range.start, len, count)
    }

    /// From run `first` on, `rows` runs along the innermost axis, for each of `count` indices of the next.
    fn runs(&self, first: usize, rows: usize, count: usize) -> Matrices<'a> {
        let [down, across] = [self.axes[0], self.axes[1]];
        assert!(first % down.len + rows <= down.len && first / down.len % across.len + count <= across.len);
        let rows = Spacing { count: rows, width: self.run, stride: down.stride };
        // SAFETY: the rows stay within both axes, so each is a run.
        unsafe { Matrices::of_elements(self.input, self.start_of_run(first), rows, count, across.stride) }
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
