//! Where a split cuts.

use core::ops::Range;

use crate::tensor::resized::Resized;

/// The parts of a split, which cover its axis.
#[derive(Clone, Copy)]
pub struct Cuts<'a> {
    pub axis: usize,
    pub axis_len: usize,
    pub count: usize,
    /// The length of each part, unless `lengths` has it.
    pub every: usize,
    pub lengths: &'a [i64],
    pub drops_axis: bool,
}

impl Cuts<'_> {
    /// Each part's indices along the axis.
    pub fn ranges(self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let mut end = 0;
        (0..self.count).map(move |part| {
            let start = end;
            end += self.lengths.get(part).map_or(self.every.min(self.axis_len - start), |&len| len as usize);
            start..end
        })
    }

    #[inline]
    pub fn part_shape(self, shape: &[usize], len: usize) -> Resized<'_> {
        Resized { shape, axes: 1 << self.axis, len: (!self.drops_axis).then_some(len) }
    }
}
