//! The kernel of the one-pass statistics. It is compiled for each width, and takes the format as constants.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod extremes;
mod inspector;
mod scan;

use narrowcast_simd::codecs::width::{Bits, Width};
use narrowcast_simd::driver::Traffic;
use narrowcast_simd::isa::{Isa, Tier};
use narrowcast_simd::static_by_tier;
use narrowcast_types::{DType, Storage};

/// What a scan finds.
#[derive(Debug, Default)]
pub struct Findings {
    /// How many elements are not finite.
    pub non_finite: usize,
    /// How many of those are +Inf, and how many are -Inf.
    pub infinities: [usize; 2],
    /// The index of the first of them.
    pub first: Option<usize>,
    /// The codes of the smallest and the largest finite value, if there is any.
    pub range: [u64; 2],
}

type Scan = fn(&[u8], Storage, usize, &Traffic<'_>) -> Findings;

/// Scans `count` elements of any float type.
pub fn scan(tier: Tier, src: &[u8], from: Storage, count: usize, traffic: &Traffic<'_>) -> Findings {
    const fn entry<S: Isa, W: Width>() -> Scan {
        scan::scan::<S::Parent, W>
    }
    let kernels = match from.dtype().bits() {
        64 => static_by_tier!(Scan, entry::<_, Bits<i64, 64>>()),
        32 => static_by_tier!(Scan, entry::<_, Bits<i32, 32>>()),
        16 => static_by_tier!(Scan, entry::<_, Bits<i16, 16>>()),
        8 if from.dtype() == DType::F8E8M0 => static_by_tier!(Scan, entry::<_, Bits<u8, 8>>()),
        8 => static_by_tier!(Scan, entry::<_, Bits<i8, 8>>()),
        6 => static_by_tier!(Scan, entry::<_, Bits<i8, 6>>()),
        _ => static_by_tier!(Scan, entry::<_, Bits<i8, 4>>()),
    };
    kernels.get(tier)(src, from, count, traffic)
}
