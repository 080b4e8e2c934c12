//! Backends: the scalar reference and the SIMD tables behind one interface, and the checks between them.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` instead.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod backend;
#[cfg(any(test, feature = "faulty"))]
pub mod faulty;
mod kernels;
mod palettes;
mod router;
mod self_test;
pub mod verify;

pub use backend::Backend;
pub use kernels::{Kernels, Run};
pub use narrowcast_simd::{LINE, Traffic, can_deal, float_env_is_default, with_default_float_env};
pub use palettes::Palettes;
pub use router::is_copy;
pub use self_test::self_test;
