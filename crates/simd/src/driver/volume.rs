//! The size of an operation, by which it chooses its threads and how to treat the caches.

use super::Policy;

/// How many bytes an operation reads and writes in all.
#[derive(Clone, Copy, Debug)]
pub struct Volume {
    pub bytes: usize,
    /// Every threshold is compared with this many times the true size. It is 1, except in tests, which so reach
    /// the paths for large tensors with small ones.
    pub multiplier: usize,
    /// How it reads them, if they are many.
    pub policy: Policy,
}

impl Volume {
    /// The volume that takes as long as this operation does, if it is limited by the arithmetic on `count` elements.
    /// Each takes as long as moving `cost` bytes within the cache, which is about 64 a nanosecond.
    #[inline]
    pub fn or_work(self, count: usize, cost: usize) -> Self {
        Self { bytes: self.bytes.max(count.saturating_mul(cost)), ..self }
    }

    /// The size to compare with a threshold.
    #[inline]
    pub fn weight(self) -> usize {
        self.bytes.saturating_mul(self.multiplier)
    }
}
