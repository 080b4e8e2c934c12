//! Elementwise operators over any layout.

use core::ops::Range;

use narrowcast_dispatch::{Backend, LINE, Run, Traffic, is_copy};
use narrowcast_types::{Matrices, Output, Rows, Storage};

use super::gather::Strided;
use super::parallel::Team;
use super::{Engine, TILE, Tile, bytes_moved};
use crate::{CastOptions, IsInfOptions, TensorView};

/// Runs this long are worth a kernel call each. Shorter ones are gathered into a tile first.
const DIRECT_RUN: usize = 256;

#[derive(Clone, Copy)]
pub enum Elementwise {
    Cast(CastOptions),
    IsInf(IsInfOptions),
    IsNan,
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
            Self::IsNan => "IsNaN",
        }
    }

    #[inline(always)]
    pub fn apply(self, backend: Backend, run: Run<'_>, traffic: &Traffic) {
        match self {
            Self::Cast(options) => backend.cast(run, options, traffic),
            Self::IsInf(options) => backend.is_inf(run, options, traffic),
            Self::IsNan => backend.kernels.is_nan(run, traffic),
            Self::Copy => backend.kernels.copy_rows(Rows::one(run.src).into(), run.dst, traffic),
        }
    }

    fn only_copies(self, from: Storage, to: Storage) -> bool {
        match self {
            Self::Cast(_) => is_copy(from.dtype(), to.dtype()),
            Self::IsInf(_) | Self::IsNan => false,
            Self::Copy => true,
        }
    }
}

pub fn map(engine: Engine<'_>, op: Elementwise, x: &TensorView<'_>, out: Output<'_>, to: Storage) {
    let bytes = bytes_moved(x, out.len());
    let backend = engine.backend;
    let run = |(range, out)| map_range(backend, op, x, range, (out, to), &Traffic::of(bytes));
    match engine.team(bytes) {
        Some(team) => team.share(stretches(x.len(), stretch_len(team, x.len()), out, to), run),
        None => run((0..x.len(), out)),
    }
}

/// Elements in one thread's piece. The multiple makes pieces whole cache lines, even of 1-bit codes.
pub fn stretch_len(team: Team<'_>, count: usize) -> usize {
    count.div_ceil(team.pieces()).next_multiple_of(512)
}

/// Cuts `count` elements into ranges of `len`, each with its part of `out`.
pub fn stretches(
    count: usize,
    len: usize,
    mut out: Output<'_>,
    to: Storage,
) -> impl Iterator<Item = (Range<usize>, Output<'_>)> {
    (0..count).step_by(len).map(move |start| {
        let len = len.min(count - start);
        (start..start + len, out.take_front(to.bytes(len)))
    })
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
    if x.is_transposed() && !to.is_packed() {
        return map_transposed(backend, op, (&x, from), range, (out, to));
    }
    if op.only_copies(from, to) {
        return x.read(backend, range, out, traffic);
    }
    // Each call ends in a line half written, and streaming around many of those costs more than it saves.
    let cached = traffic.cached_output();
    let per_call = if x.run_len() >= DIRECT_RUN { x.run_len() } else { TILE / from.size() };
    let traffic = if to.bytes(per_call) >= TILE / 2 { traffic } else { &cached };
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
            x.read(backend, range.start..range.start + count, gathered, &cached);
            (&tile.0[..], count)
        };
        let (src, dst) = (&src[..count * from.size()], out.take_front(to.bytes(count)));
        op.apply(backend, Run { src, from, dst, to, count }, traffic);
        range.start += count;
    }
}

/// Works on a block of several rows at a time, so that each cache line of the source is fetched once.
#[inline(never)]
fn map_transposed(
    backend: Backend,
    op: Elementwise,
    (x, from): (&Strided<'_>, Storage),
    mut range: Range<usize>,
    (mut out, to): (Output<'_>, Storage),
) {
    let (mut block, traffic) = ([0; DIRECT_RUN * LINE], &Traffic::of(0));
    while !range.is_empty() {
        let rows = x.next_rows(range.clone());
        let row_len = rows.first.count;
        let mut out = out.take_front(to.bytes(rows.count * row_len));
        for column in (0..row_len).step_by(DIRECT_RUN) {
            let piece = Matrices { first: rows.first.window(column, DIRECT_RUN), ..rows };
            let count = piece.first.count;
            let block = &mut block[..rows.count * from.bytes(count)];
            backend.kernels.copy_rows(piece, Output::new(block), traffic);
            for (row, src) in block.chunks_exact(from.bytes(count)).enumerate() {
                let start = row * row_len + column;
                let dst = out.slice(to.bytes(start)..to.bytes(start + count));
                op.apply(backend, Run { src, from, dst, to, count }, traffic);
            }
        }
        range.start += rows.count * row_len;
    }
}
