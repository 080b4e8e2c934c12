//! The shape of a result, as a change to the shape of the input. A call checks its output against that, and builds no list.

use super::layout::{PerAxis, per_axis};
use crate::Result;

/// A shape in which some axes have another length, or are gone.
#[derive(Clone, Copy)]
pub struct Resized<'a> {
    pub shape: &'a [usize],
    /// A bit for each of those axes.
    pub axes: u64,
    /// Their length, unless they are gone.
    pub len: Option<usize>,
}

impl<'a> Resized<'a> {
    /// No axis changes, so the length does not count.
    #[inline]
    pub fn same(shape: &'a [usize]) -> Self {
        Self { shape, axes: 0, len: Some(0) }
    }

    #[inline]
    pub fn lengths(self) -> impl Iterator<Item = usize> {
        let axes = self.shape.iter().enumerate();
        axes.filter_map(move |(axis, &len)| if self.axes >> axis & 1 == 0 { Some(len) } else { self.len })
    }

    #[inline]
    pub fn equals(self, other: &[usize]) -> bool {
        let Some(len) = self.len else { return self.lengths().eq(other.iter().copied()) };
        let agrees = |(axis, (&own, &other)): (usize, (&usize, &usize))| {
            other == if self.axes >> axis & 1 == 0 { own } else { len }
        };
        self.shape.len() == other.len() && self.shape.iter().zip(other).enumerate().all(agrees)
    }

    pub fn to_shape(self) -> Result<PerAxis<usize>> {
        let (mut shape, mut rank) = (per_axis(self.shape)?, 0);
        for len in self.lengths() {
            (shape[rank], rank) = (len, rank + 1);
        }
        shape.truncate(rank);
        Ok(shape)
    }
}
