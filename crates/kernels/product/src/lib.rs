//! The kernels of `prepare` and `linear`. `narrowcast_types::product` describes the layout that joins the two.
//!
//! A product goes span by span. `factors` widens a span's scales, whatever their kind, so the other kernels differ
//! only in their codes. One row of activations is multiplied straight from the panel. For many rows, the span is first
//! decoded into a tile, and one kernel serves every format.
//!
//! | module | job |
//! |---|---|
//! | `prepare` | moves codes and scales into panels; it needs no instruction set |
//! | `factors`, `planes` | decode scales, and codes of under a byte |
//! | `float`, `int8` | the two kinds of activations: their kernels, and the walk through a panel |
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod factors;
mod float;
mod int8;
mod lanes;
mod planes;
pub mod prepare;
mod spans;

pub use self::float::{FloatKernels, FloatSpan};
pub use self::int8::{Int8Kernels, RoundedSpan};
pub use self::lanes::Lanes;
pub use self::spans::{SpanBytes, Strip};
