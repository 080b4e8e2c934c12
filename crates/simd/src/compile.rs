//! Has code compiled as it is written.
//!
//! In functions as large as these kernels, LLVM neither unrolls loops nor takes tests out of them. So they are compiled once for each
//! value of a number, which is then a constant.

use core::sync::atomic::{Ordering, compiler_fence};

/// No load moves across this, and it takes no instruction. LLVM would otherwise read cache lines in any order, and the hardware
/// would lose the stream.
#[inline(always)]
pub fn keep_loads_in_order() {
    compiler_fence(Ordering::SeqCst);
}

/// Calls `step` with each index below `count`, which is at most `MOST`. So many copies of it are made.
#[inline(always)]
pub fn unrolled<const MOST: usize>(count: usize, mut step: impl FnMut(usize)) {
    const { assert!(MOST <= 16) };
    assert!(count <= MOST);
    // Without optimisation, each copy would take stack of its own.
    if cfg!(debug_assertions) {
        for index in 0..count {
            step(index);
        }
        return;
    }
    macro_rules! each {
        ($($index:literal)*) => {$(
            if const { $index < MOST } && $index < count {
                step($index);
            }
        )*};
    }
    each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

/// Calls `work` with `flag`.
#[inline(always)]
pub fn specialised<R>(flag: bool, mut work: impl FnMut(bool) -> R) -> R {
    if flag { work(true) } else { work(false) }
}
