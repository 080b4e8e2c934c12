//! Backends: the scalar reference and the SIMD kernels behind one interface, and the checks between them.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.
//!
//! Each family of operators has a module and a Cargo feature. Only that module names the family's kernels, so
//! a program that calls none of its functions links none of them. It also holds the family's part of the self-test,
//! and the faults that can be planted in it.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod backend;
mod copy;
mod elementwise;
#[cfg(feature = "gguf")]
mod gguf;
#[cfg(feature = "quantize")]
mod groups;
#[cfg(feature = "quantize")]
mod lookup;
#[cfg(feature = "quantize")]
mod overflow;
#[cfg(feature = "pack")]
mod pack;
#[cfg(feature = "product")]
pub mod product;
#[cfg(feature = "reduce")]
mod reduce;
#[cfg(feature = "quantize")]
mod scaled;
#[cfg(feature = "quantize")]
mod search;
#[cfg(feature = "select")]
mod select;
mod self_test;
#[cfg(feature = "split")]
mod split;
#[cfg(feature = "stats")]
mod stats;
#[cfg(feature = "stochastic")]
mod stochastic;
pub mod verify;
#[cfg(feature = "quantize")]
mod whole_tensor;

#[cfg(feature = "stats")]
pub use narrowcast_kernels_stats::Scanner;
pub use narrowcast_simd::driver::{Policy, Reader, Traffic, Volume, are_channels};
pub use narrowcast_simd::isa::{LINE, copy_in_line, float_env_is_default, with_default_float_env};

pub use self::backend::Backend;
pub use self::elementwise::Elementwise;
#[cfg(feature = "reduce")]
pub use self::reduce::{Ranker, RowRanker, RunRanker, SELF_CONTAINED_ROW};
#[cfg(feature = "select")]
pub use self::select::{ArgSearch, TopKSearch};
pub use self::self_test::self_test;
#[cfg(feature = "quantize")]
pub use self::{
    groups::{GroupDequantizer, GroupQuantizer},
    lookup::LookupTables,
    overflow::any_reaches,
    scaled::conversion,
};
