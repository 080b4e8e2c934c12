//! Elementwise operators over any layout.

use core::ops::Range;

use narrowcast_dispatch::{Backend, Run, Traffic, is_copy};
use narrowcast_types::{Output, Rows, Storage};

use super::gather::Strided;
use super::{TILE, Tile};
use crate::{CastOptions, IsInfOptions, TensorView};

/// Runs this long are worth a kernel call each. Shorter ones are gathered into a tile first.
const DIRECT_RUN: usize = 256;

#[derive(Clone, Copy)]
pub enum Elementwise {
    Cast(CastOptions),
    IsInf(IsInfOptions),
    /// The bytes as they are, for any type that is not packed.
    Copy,
}

impl Elementwise {
    /// A copy; or into Rust's `bool` a cast, which turns every other byte into 1.
    pub fn copy(into_rust_bool: bool) -> Self {
        if into_rust_bool { Self::Cast(CastOptions::new()) } else { Self::Copy }
    }

    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Self::Cast(_) | Self::Copy => "Cast",
            Self::IsInf(_) => "IsInf",
        }
    }

    #[inline]
    fn apply(self, backend: Backend, run: Run<'_>, traffic: &Traffic) {
        match self {
            Self::Cast(options) => backend.kernels.cast(run, options, traffic),
            Self::IsInf(options) => backend.kernels.is_inf(run, options, traffic),
            Self::Copy => backend.kernels.copy_rows(Rows::one(run.src).into(), run.dst, traffic),
        }
    }

    fn only_copies(self, from: Storage, to: Storage) -> bool {
        match self {
            Self::Cast(_) => is_copy(from.dtype(), to.dtype()),
            Self::IsInf(_) => false,
            Self::Copy => true,
        }
    }
}

#[inline]
pub fn map_run(backend: Backend, op: Elementwise, run: Run<'_>) {
    let traffic = Traffic::of(run.src.len() + run.dst.len());
    op.apply(backend, run, &traffic);
}

pub fn map(backend: Backend, op: Elementwise, x: &TensorView<'_>, out: Output<'_>, to: Storage) {
    let traffic = Traffic::of(x.len().saturating_mul(x.storage.bits()) / 8 + out.len());
    map_range(backend, op, x, 0..x.len(), (out, to), &traffic);
}

/// Maps the elements `range`, which starts at a multiple of eight so that packed codes start on a byte.
pub fn map_range(
    backend: Backend,
    op: Elementwise,
    x: &TensorView<'_>,
    mut range: Range<usize>,
    (mut out, to): (Output<'_>, Storage),
    traffic: &Traffic,
) {
    let from = x.storage;
    if let Some(bytes) = x.contiguous_bytes() {
        let src = &bytes[from.bytes(range.start)..from.bytes(range.end)];
        return op.apply(backend, Run { src, from, dst: out, to, count: range.len() }, traffic);
    }
    let x = Strided::of(x);
    if op.only_copies(from, to) {
        return x.read(backend, range, out, traffic);
    }
    let mut tile = Tile::new();
    while !range.is_empty() {
        let in_place = x.rest_of_run(range.start);
        let available = range.len().min(in_place.len() / from.size());
        let (src, count) = if available >= DIRECT_RUN {
            // A packed output must be left on a byte boundary.
            (in_place, if to.is_packed() { available & !7 } else { available })
        } else {
            // Where runs are long, gather only as far as needed to get into the next one.
            let wanted =
                if x.run_len() >= DIRECT_RUN { available.next_multiple_of(8) } else { TILE / from.size() };
            let count = range.len().min(wanted);
            let gathered = Output::new(&mut tile.0[..count * from.size()]);
            x.read(backend, range.start..range.start + count, gathered, &traffic.cached_output());
            (&tile.0[..], count)
        };
        let (src, dst) = (&src[..count * from.size()], out.take_front(to.bytes(count)));
        op.apply(backend, Run { src, from, dst, to, count }, traffic);
        range.start += count;
    }
}
