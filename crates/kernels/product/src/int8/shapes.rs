//! How the products of a block are summed.
//!
//! Without VNNI, x86 sums in 16 bits, two products at a time. Those sums may wrap on the way, since the offset that
//! makes the weights unsigned is taken off in the same lanes. Only the true sum must fit: over `n` lines of weights up
//! to `w` in magnitude, that is `2 * n * w * 127`. So `n * w` may be 128.

/// How a kernel sums its integers.
pub trait Shape {
    /// The columns that share a scale: 16 or 32.
    const GROUP: usize;
    /// The lines that are summed before the sums are widened.
    const RUN: usize = Self::GROUP / 4;
    /// Whether the weights are signed bytes of any size.
    const IS_WIDE: bool = false;
    const HAS_MINIMA: bool = false;
}

/// Weights up to 16 in magnitude, or 32 in groups of 16, plus an offset.
pub struct Small<const GROUP: usize>;

impl<const GROUP: usize> Shape for Small<GROUP> {
    const GROUP: usize = GROUP;
}

/// Weights from 0 to `128 / RUN`, with no offset.
pub struct WithMinima<const GROUP: usize, const RUN: usize>;

impl<const GROUP: usize, const RUN: usize> Shape for WithMinima<GROUP, RUN> {
    const GROUP: usize = GROUP;
    const RUN: usize = RUN;
    const HAS_MINIMA: bool = true;
}

/// Any signed bytes, which are summed in 32 bits from the start.
pub struct Wide<const GROUP: usize>;

impl<const GROUP: usize> Shape for Wide<GROUP> {
    const GROUP: usize = GROUP;
    const IS_WIDE: bool = true;
}
