//! How a CPU reads a long run from memory. `cargo bench --bench memory` times each way on the CPU at hand.

use super::reader::{MOST_STREAMS, Reader, STREAMS};
use crate::isa::Core;

/// What a loop does about an input that is too large for the core's own caches. Only the drivers look at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// It reads in order, and leaves the rest to the hardware.
    Plain,
    /// It reads in order, and prefetches what is beyond the last cache too.
    Ahead,
    /// It reads several parts of a run by turns. If they are beyond the last cache too, it prefetches in each.
    Turns,
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Ahead, Self::Turns];

    /// A CPU gets another than `Plain` only where the benchmark has shown that to gain a tenth.
    #[inline]
    pub fn of_this_cpu() -> Self {
        match Core::of_this_cpu() {
            Some(Core::Zen3) => Self::Turns,
            // `Turns` is faster still on Emerald Rapids, but it changes many more loops in the cache, which are untimed there.
            Some(Core::Zen5 | Core::EmeraldRapids) => Self::Ahead,
            None => Self::Plain,
        }
    }
}

/// What a loop that can take turns does in each. It says nothing of any CPU, so a kernel may state it.
#[derive(Clone, Copy, Debug)]
pub enum Pace {
    /// Its turns are a few lines long, and it writes no more than it reads.
    Brisk,
    /// Its turns are longer, and it does next to nothing with what it reads.
    Light,
    /// It mostly writes, or it has long turns and some work.
    Steady,
    /// It does much with each line, and keeps data of its own in the first cache for each stream.
    Heavy,
}

impl Pace {
    /// How [`Policy::Turns`] reads from memory at this pace. Each is the best of 1 to 8 streams and 0 to 4 KiB.
    ///
    /// A prefetch holds a place in the first cache's queue of misses until its line arrives, and the hardware's own do not. A
    /// light loop runs so far ahead by itself that it would overfill that queue, and be a fifth slower than with no prefetches.
    #[inline(always)]
    pub(super) const fn by_turns(self) -> Reader {
        match self {
            Self::Brisk => Reader::new(512, MOST_STREAMS),
            Self::Light => Reader::new(128, STREAMS),
            Self::Steady => Reader::new(512, STREAMS),
            Self::Heavy => Reader::new(1024, 2),
        }
    }
}
