//! Models, shards and tensors on disk.

pub mod folder;
pub mod format;
pub mod index;
pub mod input;
pub mod json;
pub mod listing;
pub mod model;
pub mod models;
pub mod names;
pub mod pieces;
pub mod pipeline;
pub mod replace;
pub mod tensor;
pub mod training;
pub mod unfinished;
pub mod variant;
