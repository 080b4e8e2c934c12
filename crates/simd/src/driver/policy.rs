//! How a CPU reads a long run from memory. `cargo bench --bench memory` times each way on the CPU at hand.

use crate::isa;

/// What a loop does about an input that is too large for the core's own caches. Only the drivers look at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// It reads in order, and leaves the rest to the hardware.
    Plain,
    /// It reads in order, and prefetches.
    Ahead,
    /// It reads the quarters of a run by turns. If they are beyond the last cache too, it prefetches in each.
    Turns,
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Ahead, Self::Turns];

    /// A CPU gets another than `Plain` only where the benchmark has shown that to gain a tenth.
    #[inline]
    pub fn of_this_cpu() -> Self {
        if isa::gains_by_turns() { Self::Turns } else { Self::Plain }
    }

    /// How many bytes ahead it prefetches. Bandwidth times latency is 2 to 4 KiB for one core, which its streams share.
    #[inline(always)]
    pub(super) const fn distance(self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Ahead | Self::Turns => 4096,
        }
    }
}
