//! A strided tensor as a grid of contiguous runs of whole bytes, whether it is read or written.

use narrowcast_types::Storage;

use super::Axes;

/// An axis, with its stride in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    pub stride: isize,
}

/// Where the elements of a tensor that is not empty lie, from its first one.
pub struct Runs {
    /// Bits in an element.
    bits: usize,
    /// Bytes in a run.
    pub bytes: usize,
    /// From run to run, innermost first. There are at least two, of which the last may have length 1.
    pub axes: Axes<Axis>,
}

impl Runs {
    /// Drops axes of length 1, and merges each axis that carries on where its inner neighbour ends.
    #[inline]
    pub fn new(size: usize, axes: impl DoubleEndedIterator<Item = Axis>) -> Self {
        let mut runs = Self { bits: 8 * size, bytes: size, axes: Axes::new() };
        for axis in axes.rev().filter(|axis| axis.len > 1) {
            match runs.axes.last_mut() {
                None if axis.stride == runs.bytes as isize => runs.bytes *= axis.len,
                Some(inner) if inner.stride.checked_mul(inner.len as isize) == Some(axis.stride) => {
                    inner.len *= axis.len
                }
                _ => runs.axes.push(axis),
            }
        }
        runs.axes.resize(runs.axes.len().max(2), Axis { len: 1, stride: 0 });
        runs
    }

    /// The runs of a packed tensor that is not contiguous are whole bytes, so it is taken as a tensor of bytes.
    #[inline]
    pub fn of(storage: Storage, shape: &[usize], strides: &[isize]) -> Self {
        if !storage.is_packed() {
            return Self::new(storage.size(), axes_of(storage, shape, strides));
        }
        // A packed tensor has no negative stride.
        let (outer, run) = crate::tensor::layout::runs(shape, strides);
        let axis = |(&len, stride): (&usize, &isize)| Axis {
            len,
            stride: storage.bytes(stride.unsigned_abs()) as isize,
        };
        let axes =
            shape[..outer].iter().zip(strides).map(axis).chain([Axis { len: storage.bytes(run), stride: 1 }]);
        Self { bits: storage.bits(), ..Self::new(1, axes) }
    }

    /// Elements in a run.
    pub fn len(&self) -> usize {
        self.elements_in(self.bytes)
    }

    pub fn elements_in(&self, bytes: usize) -> usize {
        (8 * bytes as u64 / self.bits as u64) as usize
    }

    /// Where the run `index` starts.
    pub fn start(&self, index: usize) -> isize {
        offset_of(index, self.axes.iter().copied())
    }

    /// Where the element `index`, which starts a byte, lies; and the bytes from there to the end of its run.
    pub fn rest(&self, index: usize) -> (isize, usize) {
        let skipped = ((index % self.len()) as u64 * self.bits as u64 / 8) as usize;
        (self.start(index / self.len()) + skipped as isize, self.bytes - skipped)
    }
}

/// The axes of a tensor that is neither empty nor packed, outermost first.
pub fn axes_of(
    storage: Storage,
    shape: &[usize],
    strides: &[isize],
) -> impl DoubleEndedIterator<Item = Axis> + ExactSizeIterator {
    // An axis of length 1 may have any stride at all.
    let axis = move |(&len, &stride): (&usize, &isize)| Axis {
        len,
        stride: if len > 1 { stride * storage.size() as isize } else { 0 },
    };
    shape.iter().zip(strides).map(axis)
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
