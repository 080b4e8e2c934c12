//! No code: the manifest is the point.
//!
//! Cargo compiles the kernels again, for minutes, whenever any crate below them gains or loses a feature. The benchmarks
//! and the unpublished fronts depend on this crate, which asks for the union, so they all share one build.

#![forbid(unsafe_code)]
