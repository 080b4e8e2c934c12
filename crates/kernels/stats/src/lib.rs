//! The kernels of the one-pass statistics of a tensor, and of the difference between two.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod difference;
mod extremes;
mod inspector;
mod scan;

use narrowcast_simd::codecs::width::{Bits, Width};
use narrowcast_simd::driver::Traffic;
use narrowcast_simd::isa::{ByTier, Isa, Tier};
use narrowcast_simd::lane::{Integer, Lane};
use narrowcast_simd::static_by_tier;
use narrowcast_types::{DType, Difference, Storage};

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

/// The kernel that scans one float type. It is compiled for each width, and takes the format as constants.
#[derive(Clone, Copy, Debug)]
pub struct Scanner(&'static ByTier<Scan>);

const fn entry<S: Isa, W: Width<Lane: Integer>>() -> Scan {
    scan::scan::<S::Parent, W>
}

impl Scanner {
    /// For any float type.
    pub fn of(dtype: DType) -> Self {
        Self(match dtype.bits() {
            64 => static_by_tier!(Scan, entry::<_, Bits<i64, 64>>()),
            32 | 16 => return Self::of_values(dtype),
            8 if dtype == DType::F8E8M0 => static_by_tier!(Scan, entry::<_, Bits<u8, 8>>()),
            8 => static_by_tier!(Scan, entry::<_, Bits<i8, 8>>()),
            6 => static_by_tier!(Scan, entry::<_, Bits<i8, 6>>()),
            _ => static_by_tier!(Scan, entry::<_, Bits<i8, 4>>()),
        })
    }

    /// For f32, f16 or bf16, which are the types that can be quantized. It links no other's kernel.
    pub fn of_values(dtype: DType) -> Self {
        Self(match dtype {
            DType::F32 => static_by_tier!(Scan, entry::<_, Bits<i32, 32>>()),
            _ => static_by_tier!(Scan, entry::<_, Bits<i16, 16>>()),
        })
    }

    /// Scans `count` elements. It panics if they have another width.
    #[inline]
    pub fn run(self, tier: Tier, src: &[u8], from: Storage, count: usize, traffic: &Traffic<'_>) -> Findings {
        self.0.get(tier)(src, from, count, traffic)
    }
}

type Compare = fn([&[u8]; 2]) -> Difference;

/// Compares two equally long runs of f32, or of f64. If either holds a NaN or an infinity, there is no result.
pub fn difference(tier: Tier, runs: [&[u8]; 2], dtype: DType) -> Option<Difference> {
    const fn entry<S: Isa, F: Lane>() -> Compare {
        difference::difference::<S::Parent, F>
    }
    let kernels = match dtype {
        DType::F32 => static_by_tier!(Compare, entry::<_, f32>()),
        _ => static_by_tier!(Compare, entry::<_, f64>()),
    };
    // Infinity less anything is infinite or NaN, so this one sum shows them on both sides.
    Some(kernels.get(tier)(runs)).filter(|found| found.squared_error.is_finite())
}
