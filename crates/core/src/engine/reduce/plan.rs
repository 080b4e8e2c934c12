//! Brings a reduction to its simplest form.

use core::cmp::Reverse;

use narrowcast_types::Input;

use crate::TensorView;
use crate::engine::Axes;
use crate::engine::runs::{self, axes_of, offset_of};

/// An axis, with its strides in bytes through the input and the output.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    /// Never negative.
    pub src: isize,
    /// Zero if the axis is reduced.
    pub dst: isize,
}

impl Axis {
    pub const UNIT: Self = Self { len: 1, src: 0, dst: 0 };

    pub fn is_reduced(&self) -> bool {
        self.dst == 0
    }

    pub fn of_input(&self) -> runs::Axis {
        runs::Axis { len: self.len, stride: self.src }
    }
}

/// Every point of the grid of its axes, from `src` on, is an element of the input.
pub struct Plan<'a> {
    pub input: Input<'a>,
    /// Largest input stride first. There is at least one.
    pub axes: Axes<Axis>,
    /// Where the first element and its result lie, in bytes.
    pub src: usize,
    pub dst: usize,
}

impl<'a> Plan<'a> {
    /// `x` is not empty, and `reduced` has a bit for each reduced axis.
    #[inline]
    pub fn new(x: &TensorView<'a>, reduced: u64) -> Self {
        let size = x.storage.size();
        let mut plan = Self { input: x.input(), axes: Axes::new(), src: x.offset() * size, dst: 0 };
        let mut dst_stride = size as isize;
        for (index, runs::Axis { len, stride }) in
            axes_of(x.storage, x.shape(), x.strides()).enumerate().rev()
        {
            let mut axis = Axis { len, src: stride, dst: 0 };
            if reduced >> index & 1 == 0 {
                axis.dst = dst_stride;
                dst_stride *= len as isize;
            }
            if stride < 0 {
                // Start from the far end, and walk both tensors the other way.
                plan.src = plan.src.wrapping_add_signed((len as isize - 1) * axis.src);
                plan.dst += (len - 1) * axis.dst as usize;
                (axis.src, axis.dst) = (-axis.src, -axis.dst);
            }
            // Repeats of one element cannot change a maximum.
            if len > 1 && !(axis.is_reduced() && axis.src == 0) {
                plan.axes.push(axis);
            }
        }
        // The wrap sends broadcast axes to the outside, where they are out of the kernels' way.
        plan.axes.sort_unstable_by_key(|axis| Reverse((axis.src as usize).wrapping_sub(1)));
        plan.merge_neighbours();
        if plan.axes.is_empty() {
            plan.axes.push(Axis { len: 1, src: size as isize, dst: 0 });
        }
        plan
    }

    fn merge_neighbours(&mut self) {
        self.axes.dedup_by(|inner, outer| {
            let past_inner = |stride: isize| stride.checked_mul(inner.len as isize);
            let continues =
                past_inner(inner.src) == Some(outer.src) && past_inner(inner.dst) == Some(outer.dst);
            if continues {
                *outer = Axis { len: outer.len * inner.len, ..*inner };
            }
            continues
        });
    }
}

/// The input and output positions of every point of a grid that starts at `src` and `dst`.
pub fn points(axes: &[Axis], src: usize, dst: usize) -> impl Iterator<Item = (usize, usize)> {
    let outputs = |axis: &Axis| runs::Axis { len: axis.len, stride: axis.dst };
    (0..axes.iter().map(|axis| axis.len).product()).map(move |index| {
        let src = src.wrapping_add_signed(offset_of(index, axes.iter().rev().map(Axis::of_input)));
        (src, dst.wrapping_add_signed(offset_of(index, axes.iter().rev().map(outputs))))
    })
}
