//! Models, shards and tensors on disk.

pub mod header;
pub mod json;
pub mod model;
pub mod pieces;
pub mod tensor;
