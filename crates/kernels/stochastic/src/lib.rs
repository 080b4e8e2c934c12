//! The kernels of stochastic rounding. One makes 16 random bits for each element, and the others round f32 with them.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod random;
mod round;
mod targets;

pub use self::random::fill_random;
pub use self::round::{RoundKernel, rounding_to};
