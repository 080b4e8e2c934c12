//! Finds what the group of an element shares.

use narrowcast_simd::driver::Place;

/// A value for each group of neighbouring elements.
#[derive(Clone, Copy)]
pub struct Groups<'a, V> {
    pub values: &'a [V],
    /// From an element's index to its group's.
    shift: u32,
}

impl<'a, V: Copy> Groups<'a, V> {
    /// For a run of `count` elements. With more than one value, `group` is a power of two.
    #[inline(always)]
    pub fn new(values: &'a [V], group: usize, count: usize) -> Self {
        // No count reaches the top bit.
        let shift = if values.len() > 1 { group.ilog2() } else { usize::BITS - 1 };
        assert!(count.saturating_sub(1) >> shift < values.len());
        Self { values, shift }
    }

    #[inline(always)]
    pub fn are_single_elements(&self) -> bool {
        self.shift == 0
    }

    /// For the element at `offset` in a block. The padding after a run belongs to the last group.
    #[inline(always)]
    pub fn of(&self, place: Place, offset: usize) -> V {
        let group = (place.start + offset) >> self.shift;
        self.values[if place.is_whole { group } else { group.min(self.values.len() - 1) }]
    }
}
