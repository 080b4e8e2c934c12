//! The loops over whole tensors: from shapes, strides and threads to calls of the kernels.
//!
//! Arguments arrive checked. Only a refused allocation can fail, and all come before the first write.
//!
//! The `unsafe` here marks two promises: that a [`Job`](crate::fill::Job) writes all of its output, and that rows
//! handed to a kernel lie on a tensor's elements and not on the gaps between them.

#[cfg(feature = "split")]
pub mod concat;
#[cfg(feature = "split")]
pub mod cuts;
#[cfg(feature = "quantize")]
pub mod difference;
#[cfg(feature = "quantize")]
pub mod gather;
#[cfg(feature = "gguf")]
pub mod gguf;
mod map;
#[cfg(feature = "pack")]
pub mod pack;
mod parallel;
#[cfg(feature = "product")]
pub mod product;
#[cfg(feature = "quantize")]
pub mod quantized;
#[cfg(feature = "reduce")]
pub mod reduce;
mod runs;
#[cfg(feature = "quantize")]
pub mod scale;
mod scatter;
#[cfg(feature = "select")]
pub mod select;
#[cfg(feature = "split")]
pub mod split;
#[cfg(feature = "stats")]
pub mod stats;
#[cfg(feature = "stochastic")]
pub mod stochastic;
mod strided;
#[cfg(any(feature = "stats", feature = "stochastic"))]
mod window;

use core::ops::Range;

use narrowcast_dispatch::{Backend, Policy, Traffic, Volume};
use narrowcast_types::Output;
use smallvec::SmallVec;

pub use self::map::{Map, MapSlice, copy_for, map_range, repack};
pub use self::scatter::Places;
use crate::{MAX_RANK, TensorView};

/// What an operator runs on.
#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub backend: Backend,
    pub executor: Option<parallel::Pool<'a>>,
    /// See [`Volume::multiplier`].
    pub multiplier: usize,
    pub policy: Policy,
}

impl Engine<'_> {
    fn volume(self, bytes: usize) -> Volume {
        Volume { bytes, multiplier: self.multiplier, policy: self.policy }
    }

    /// What an operator moves that reads all of `x`. A broadcast tensor can have more bytes than memory.
    fn volume_of(self, x: &TensorView<'_>, written: usize) -> Volume {
        self.volume((x.len().saturating_mul(x.storage.bits()) / 8).saturating_add(written))
    }
}

/// Something for each axis, on the stack at any rank, so that no loop can fail half way.
pub type Axes<T> = SmallVec<[T; MAX_RANK]>;

/// Runs this long are worth a kernel call each. Shorter ones are gathered into a tile first.
const DIRECT_RUN: usize = 256;

/// Fills an output with the results of a range of elements, which starts at a multiple of eight.
pub type Stretch<'a> = dyn for<'o> Fn(Range<usize>, Output<'o>, &Traffic<'o>) + Sync + 'a;

/// Bytes of scratch that sit comfortably in the first-level cache.
const TILE: usize = 4096;

#[repr(align(64))]
struct Tile<const LEN: usize = TILE>([u8; LEN]);

impl Tile {
    fn new() -> Self {
        Self([0; TILE])
    }
}
