//! From shapes and strides to calls of the kernels. Arguments arrive checked, and nothing here fails.

mod gather;
mod map;
mod parallel;
mod reduce;
pub mod scale;
mod split;
mod stats;
mod window;

pub use map::{Elementwise, map, map_range};
pub use parallel::Engine;
pub use reduce::{max_of_run, reduce};
pub use split::split;
pub use stats::stats;

use crate::TensorView;

/// What an operator moves that reads all of `x`. A broadcast tensor can have more bytes than memory.
fn bytes_moved(x: &TensorView<'_>, written: usize) -> usize {
    (x.len().saturating_mul(x.storage.bits()) / 8).saturating_add(written)
}

/// Bytes of scratch that sit comfortably in the first-level cache.
const TILE: usize = 4096;

#[repr(align(64))]
struct Tile([u8; TILE]);

impl Tile {
    fn new() -> Self {
        Self([0; TILE])
    }
}
