//! Finds what the groups of a run share, such as their scales.

use core::marker::PhantomData;

use crate::isa::MAX_BYTES;

/// A value for each group of neighbouring elements.
#[derive(Clone, Copy)]
pub struct Groups<'a, V> {
    values: &'a [V],
    /// From an element's index to its group's.
    shift: u32,
}

impl<'a, V: Copy> Groups<'a, V> {
    /// With more than one value, `group` is a power of two.
    #[inline(always)]
    pub fn new(values: &'a [V], group: usize) -> Self {
        // No count reaches the top bit.
        Self {
            values,
            shift: if values.len() > 1 { group.trailing_zeros() % usize::BITS } else { usize::BITS - 1 },
        }
    }

    /// The values from the element `start` on, if each element has its own.
    #[inline(always)]
    pub fn of_single_elements(&self, start: usize) -> Option<&'a [V]> {
        (self.shift == 0).then(|| &self.values[start..])
    }

    /// For the element `index`. Those past the end of a run belong to its last group.
    #[inline(always)]
    pub fn of(&self, index: usize) -> V {
        self.values[(index >> self.shift).min(self.values.len() - 1)]
    }

    /// How many groups past its first each 16 elements of a block lie, if the block has `len` elements.
    #[inline(always)]
    pub(super) fn steps(&self, len: usize) -> Steps {
        core::array::from_fn(|piece| (16 * piece).min(len - 1) >> self.shift)
    }

    /// Whether these are the groups of a run of `count` elements, and lie as those of `other` do.
    #[inline(always)]
    pub(super) fn cover(&self, count: usize, other: &Self) -> bool {
        self.shift == other.shift && count.saturating_sub(1) >> self.shift < self.values.len()
    }

    /// # Safety
    /// They [cover](Self::cover) a run that has a block at `start`, and `steps` are for the length of that block.
    #[inline(always)]
    pub(super) unsafe fn of_block(&self, start: usize, steps: Steps) -> Shared<'a, V> {
        // SAFETY: as the caller promises.
        Shared { first: unsafe { self.values.as_ptr().add(start >> self.shift) }, steps, borrow: PhantomData }
    }
}

type Steps = [usize; MAX_BYTES / 16];

/// The values of the groups that one block lies in. Each takes a single load, with no arithmetic and no check.
#[derive(Clone, Copy)]
pub struct Shared<'a, V> {
    first: *const V,
    steps: Steps,
    borrow: PhantomData<&'a [V]>,
}

impl<V: Copy> Shared<'_, V> {
    /// For the 16 elements of the block that hold the one at `offset`.
    #[inline(always)]
    pub fn of(&self, offset: usize) -> V {
        // SAFETY: a shift of a sum is no less than the sum of the shifts, so each step leads to a group at or
        // before that of an element of the block.
        unsafe { *self.first.add(if offset < 16 { 0 } else { self.steps[offset / 16] }) }
    }
}
