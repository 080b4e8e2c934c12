//! The kernels of Cast, and the route through them for each pair of types.
//!
//! The choice is a `const fn`. A call whose types are known at compile time finds its route in a `const`,
//! and so links the kernels of that pair alone.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

mod by_table;
mod floats;
mod integers;
mod route;

pub use route::{find_route, route};
