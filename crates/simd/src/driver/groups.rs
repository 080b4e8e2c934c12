//! Finds what the groups of a run share, such as their scales.

use crate::isa::MAX_BYTES;

/// `N` values for each group of neighbouring elements. Each of the `N` has a slice of its own, called a *plane*.
#[derive(Clone, Copy)]
pub struct Groups<'a, V, const N: usize> {
    planes: [&'a [V]; N],
    /// From an element's index to its group's.
    shift: u32,
}

/// How many groups past its first each 16 elements of a block lie.
type Steps = [usize; MAX_BYTES / 16];

impl<'a, V: Copy, const N: usize> Groups<'a, V, N> {
    /// With more than one value in a plane, `group` is a power of two.
    #[inline(always)]
    pub fn new(planes: [&'a [V]; N], group: usize) -> Self {
        // No count reaches the top bit.
        Self {
            planes,
            shift: if planes[0].len() > 1 { group.trailing_zeros() % usize::BITS } else { usize::BITS - 1 },
        }
    }

    /// For the element `index`. Those past the end of a run belong to its last group.
    #[inline(always)]
    pub fn of(&self, plane: usize, index: usize) -> V {
        self.planes[plane][(index >> self.shift).min(self.planes[plane].len() - 1)]
    }

    /// For a block of `len` elements, which is not 0. Its padding belongs to its last group.
    #[inline(always)]
    pub(super) fn steps(&self, len: usize) -> Steps {
        let step = |offset: usize| offset.min(len - 1) >> self.shift;
        [0, step(16), step(32), step(48)]
    }

    /// How many groups make up `len` elements, which is a power of two. It is 0 if one group has more.
    #[inline(always)]
    pub(super) fn within(&self, len: usize) -> usize {
        len >> self.shift
    }

    /// Whether there is a group for each of `count` elements.
    #[inline(always)]
    pub(super) fn cover(&self, count: usize) -> bool {
        self.planes.iter().all(|plane| count.saturating_sub(1) >> self.shift < plane.len())
    }

    /// # Safety
    /// If the result is used, they [cover](Self::cover) a run that has a block at `start`, and `steps` are for the length of
    /// that block.
    #[inline(always)]
    pub(super) unsafe fn of_block(&self, start: usize, steps: Steps) -> Shared<'a, V, N> {
        Shared { planes: self.planes, first: start >> self.shift, steps }
    }
}

/// The values of the groups that one block lies in. Each takes a single load, with no check.
#[derive(Clone, Copy)]
pub struct Shared<'a, V, const N: usize> {
    planes: [&'a [V]; N],
    first: usize,
    steps: Steps,
}

impl<V: Copy, const N: usize> Shared<'_, V, N> {
    /// For a block that starts so many `groups` further on.
    ///
    /// # Safety
    /// If the result is used, [`Groups::of_block`] could have given it.
    #[inline(always)]
    pub(super) unsafe fn skip(self, groups: usize) -> Self {
        Self { first: self.first + groups, ..self }
    }

    /// For the 16 elements of the block that hold the one at `offset`.
    #[inline(always)]
    pub fn of(&self, plane: usize, offset: usize) -> V {
        // SAFETY: a sum of shifts is no more than the shift of the sum, so each step leads to a group at or before
        // that of an element of the block. `of_block` was promised those.
        unsafe { *self.planes[plane].as_ptr().add(self.first).add(self.steps[offset / 16]) }
    }
}
