//! Safetensors checkpoints, and the ways in which they store quantized weights.
//!
//! | module | job |
//! |---|---|
//! | `files` | models, shards and tensors on disk, read and written a piece at a time |
//! | `layouts` | how producers store quantized weights, and which weights can be quantized |
//! | `values` | any tensor as the values that it stands for, read a piece at a time |
//! | `plain` | a whole checkpoint as such tensors, by name |
//! | `load` | a checkpoint's tensors with their weights still quantized, each readable on its own |
//! | `save` | tensors in memory, written as one file |
//!
//! **Internal** to the command line, the Python package and the adapters. This crate has no stable API.

#![forbid(unsafe_code)]
#![expect(missing_docs, clippy::len_without_is_empty, reason = "nothing here is public to users")]

pub mod files;
pub mod layouts;
pub mod load;
pub mod plain;
pub mod save;
pub mod values;
