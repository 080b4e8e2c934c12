//! Models, shards and tensors on disk.

pub mod checkpoint;
pub mod folder;
pub mod header;
pub mod input;
pub mod json;
pub mod model;
pub mod pieces;
pub mod tensor;
pub mod unfinished;
pub mod variant;
