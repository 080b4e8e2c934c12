//! The kernels that move elements and change no value. Every other family uses them to read strided tensors.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

use narrowcast_simd::codecs::integer::{Codes, Truth};
use narrowcast_simd::driver::{self, MapKernel, Traffic};
use narrowcast_simd::isa::{ByTier, Isa};
use narrowcast_simd::{by_tier, map_kernel};
use narrowcast_types::{DType, Matrices, Output, OutputRows};

/// Copies the rows of all the matrices end to end into an output, which they fill.
pub type CopyRows = for<'o> fn(&Matrices<'_>, Output<'o>, &Traffic<'o>);

/// [`CopyRows`] on each tier.
pub static COPY_ROWS: ByTier<CopyRows> = {
    const fn entry<S: Isa>() -> CopyRows {
        driver::copy_rows::<S>
    }
    by_tier!(entry::<_>())
};

/// Copies each row of the matrices to a row of an output.
pub type ScatterRows = fn(&Matrices<'_>, OutputRows<'_>, driver::Reader);

/// [`ScatterRows`] on each tier.
pub static SCATTER_ROWS: ByTier<ScatterRows> = {
    const fn entry<S: Isa>() -> ScatterRows {
        driver::move_rows_apart::<S::Parent>
    }
    by_tier!(entry::<_>())
};

/// The cast of `dtype` to itself, where that is more than a copy. It makes a bool 0 or 1. It packs or unpacks
/// sub-byte codes, and clears their spare bits.
pub const fn normalize(dtype: DType) -> Option<&'static MapKernel> {
    Some(match (dtype, dtype.bits()) {
        (DType::Bool, _) => map_kernel!(Truth),
        (_, 6) => map_kernel!(Codes<6>),
        (_, 4) => map_kernel!(Codes<4>),
        (_, 2) => map_kernel!(Codes<2>),
        _ => return None,
    })
}
