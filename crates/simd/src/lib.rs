//! What all SIMD kernels are made of: the vector trait, the codecs, and the loops that drive them.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.
//!
//! Nearly everything here is generic, so this crate compiles no kernel. The crates under `kernels/` do, one
//! for each family of operators. From the bottom up:
//!
//! | module | job |
//! |---|---|
//! | `isa` | the vector trait, all intrinsics, and the list of instruction sets |
//! | `vector`, `block` | typed registers with operators, and groups of them with equal lane counts |
//! | `codecs` | what a cast does to a block |
//! | `compile` | has the compiler unroll a loop, or copy it for each value of a flag |
//! | `every_nth` | picks every n-th element, by shuffles |
//! | `folds` | brings each of many short rows down to one lane |
//! | `transposed` | gives each 32-bit lane a row of its own |
//! | `driver` | the loops that move bytes: alignment, tails, prefetching, streaming |
//!
//! A kernel gets its instruction set by being inlined into `Isa::vectorize`. Whatever stays out
//! of line is compiled for the baseline CPU and calls each intrinsic as a function, so every function
//! and closure that touches a register is `#[inline(always)]`. CI checks the disassembly for this.

#![no_std]
#![expect(missing_docs, reason = "internal, and public only so that the kernel crates can use it")]

/// A constant byte array whose entries come from an expression of their index.
#[macro_export]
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

pub mod block;
pub mod codecs;
pub mod compile;
#[expect(unsafe_code, reason = "the loops check bounds once, not once a register")]
pub mod driver;
pub mod every_nth;
pub mod folds;
#[expect(unsafe_code, reason = "intrinsics")]
pub mod isa;
pub mod lane;
mod sealed {
    /// For the traits whose constants tell the drivers how many bytes to move.
    pub trait Sealed {}
}
pub mod transposed;
pub mod vector;
