//! A crate with dependencies and no code.
//!
//! Cargo compiles the kernels again for each set of features of the crates below them, which takes minutes. This crate
//! asks for every such feature that any package of the workspace needs, so those that depend on it share one build.
//! The library itself does not, and its users pay nothing for it.
