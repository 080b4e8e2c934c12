//! The SIMD kernels, each written once over a vector trait.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` instead.
//!
//! From the bottom up:
//!
//! | module | job |
//! |---|---|
//! | `isa` | the vector trait, and all intrinsics |
//! | `vector`, `block` | typed registers with operators, and groups of them with equal lane counts |
//! | `codecs` | what a cast, a test or quantizing does to a block |
//! | `scaled` | quantizing and dequantizing runs, and the scale of each block |
//! | `reduce` | extremes over rows and columns, and statistics |
//! | `deinterleave` | every n-th element, by shuffles |
//! | `driver` | the loops that move bytes: alignment, tails, prefetching, streaming |
//! | `table` | the kernels compiled for each instruction set |
//!
//! A kernel gets its instruction set by being inlined into `Isa::vectorize`. Whatever stays out
//! of line is compiled for the baseline CPU and calls each intrinsic as a function, so every function
//! and closure that touches a register is `#[inline(always)]`. CI checks the disassembly for this.

#![no_std]

/// A constant byte array whose entries come from an expression of their index.
macro_rules! byte_table {
    ($len:expr, |$index:ident| $entry:expr) => {{
        let mut table = [0u8; $len];
        let mut $index = 0;
        while $index < $len {
            table[$index] = $entry;
            $index += 1;
        }
        table
    }};
}

mod block;
mod codecs;
mod deinterleave;
#[expect(unsafe_code, reason = "the loops check bounds once, not once a register")]
mod driver;
#[expect(unsafe_code, reason = "intrinsics")]
mod isa;
mod lane;
mod reduce;
mod scaled;
mod table;
mod vector;

pub use codecs::Attributes;
pub use driver::{MapKernel, Pipeline, Traffic, can_deal};
pub use isa::{LINE, float_env_is_default, with_default_float_env};
pub use reduce::MaxKernels;
pub use reduce::survey::{Findings, Survey};
pub use scaled::by_palette::{Keys, PaletteKernel, Planes};
pub use scaled::{ScaledKernel, is_moderate};
pub use table::{TIER_NAMES, Table, tier};
