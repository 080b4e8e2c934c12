//! Turns stored scales and zero points, of any type and layout, into what the kernels take.

use core::ops::Range;

use narrowcast_dispatch::{Backend, Traffic, any_reaches, conversion};
use narrowcast_types::{Factors, Output, Run, Storage, TensorScale};

use super::grid::{Grid, Place};
use crate::engine::map::map_range;
use crate::engine::{TILE, Tile};
use crate::{DType, TensorView};

/// Factors held at a time.
pub const HELD: usize = TILE / 4;
const WIDE: Storage = Storage::onnx(DType::F32);

/// The factors of the blocks from `first` on, as the caller has them.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub scales: &'a TensorView<'a>,
    pub zeros: Option<&'a TensorView<'a>>,
    pub first: usize,
    /// The type that scales are rounded to on their way to f32.
    pub precision: DType,
    /// With one, the scales are codes of a byte.
    pub tensor_scale: Option<TensorScale>,
}

/// Scales, and then zero points.
#[repr(align(64))]
struct Planes([[f32; HELD]; 2]);

impl Planes {
    fn factors(&self, range: Range<usize>, group: usize, stored: &Stored<'_>) -> Factors<'_> {
        Factors { scales: &self.0[0][range.clone()], zeros: stored.zeros.map(|_| &self.0[1][range]), group }
    }
}

/// The factors of some neighbouring blocks.
pub struct Decoded {
    backend: Backend,
    planes: Planes,
    held: Range<usize>,
    /// A scale to look out for, and whether any so far has reached it.
    watch: Option<(f32, bool)>,
}

impl Decoded {
    pub fn new(backend: Backend) -> Self {
        Self::watching(backend, None)
    }

    /// It looks out for scales from `limit` on.
    pub fn watching(backend: Backend, limit: Option<f32>) -> Self {
        Self {
            backend,
            planes: Planes([[0.0; HELD]; 2]),
            held: 0..0,
            watch: limit.map(|limit| (limit, false)),
        }
    }

    pub fn has_reached_limit(&self) -> bool {
        matches!(self.watch, Some((_, true)))
    }

    /// The factors of `blocks`, or of as many as it can hold.
    pub fn get(&mut self, stored: &Stored<'_>, blocks: Range<usize>, group: usize) -> Factors<'_> {
        self.get_watched(stored, blocks, group).0
    }

    /// Like `get`, with [`has_reached_limit`](Self::has_reached_limit).
    pub fn get_watched(
        &mut self,
        stored: &Stored<'_>,
        blocks: Range<usize>,
        group: usize,
    ) -> (Factors<'_>, bool) {
        // Packed zero points are read from the start of a byte.
        let first = stored.first + ((blocks.start - stored.first) & !7);
        let end = blocks.end.min(first + HELD);
        if blocks.start < self.held.start || end > self.held.end {
            self.held = first..(first + HELD).min(stored.first + stored.scales.len());
            self.decode(stored, self.held.start - stored.first..self.held.end - stored.first);
            if let Some((limit, is_reached)) = &mut self.watch {
                *is_reached |= any_reaches(&self.planes.0[0][..self.held.len()], *limit);
            }
        }
        let own = blocks.start - self.held.start..end - self.held.start;
        (self.planes.factors(own, group, stored), self.has_reached_limit())
    }

    fn decode(&mut self, stored: &Stored<'_>, range: Range<usize>) {
        let (backend, count) = (self.backend, range.len());
        let [scales, zeros] =
            self.planes.0.each_mut().map(|plane| Output::new(bytemuck::cast_slice_mut(&mut plane[..count])));
        let read = |x: &TensorView<'_>, (out, to): (Output<'_>, Storage)| {
            map_range(
                backend,
                &conversion(x.dtype(), to.dtype()),
                x,
                range.clone(),
                (out, to),
                &Traffic::cached(),
            );
        };
        if let Some(stored_zeros) = stored.zeros {
            read(stored_zeros, (zeros, WIDE));
        }
        let is_rounded = stored.precision != DType::F32 && stored.precision != stored.scales.dtype();
        let factor =
            if let Some(TensorScale::Times(factor)) = stored.tensor_scale { Some(factor) } else { None };
        if !is_rounded && factor.is_none() {
            read(stored.scales, (scales, WIDE));
            if let Some(TensorScale::Over(divisor)) = stored.tensor_scale {
                self.planes.0[0][..count].iter_mut().for_each(|scale| *scale /= divisor);
            }
            return;
        }
        let from = if is_rounded { Storage::onnx(stored.precision) } else { stored.scales.storage };
        let staged = &mut Tile::new().0[..from.bytes(count)];
        read(stored.scales, (Output::new(staged), from));
        let run = Run { src: staged, from, dst: scales, to: WIDE, count };
        match factor {
            Some(scale) => backend.dequantize(
                run,
                Factors { scales: &[scale], zeros: None, group: HELD },
                &Traffic::cached(),
            ),
            None => conversion(from.dtype(), DType::F32).apply(backend, run, &Traffic::cached()),
        }
    }
}

/// A factor for each of some neighbouring elements, for blocks that are too short or too odd for the kernels.
pub struct Expanded {
    planes: Planes,
    /// Where they start and how many they are, if they lie in one band. Each of its rows has the same factors.
    held: Option<(Place, usize)>,
}

impl Expanded {
    pub fn new() -> Self {
        Self { planes: Planes([[0.0; HELD]; 2]), held: None }
    }

    /// The factors of `elements`, which are at most `HELD`.
    pub fn get(
        &mut self,
        grid: &Grid,
        stored: &Stored<'_>,
        decoded: &mut Decoded,
        elements: Range<usize>,
    ) -> Factors<'_> {
        let (start, len, width) = (grid.place(elements.start), elements.len(), grid.block_cols);
        let wanted = (elements.end <= grid.band(start.block).end * grid.cols).then_some((start, len));
        let mut done = if wanted.is_some() && wanted == self.held { len } else { 0 };
        while done < len {
            let Place { block, offset, rest_of_row } = grid.place(elements.start + done);
            let count = rest_of_row.min(len - done);
            let factors = decoded.get(stored, block..block + (offset + count).div_ceil(width), width);
            let count = count.min(factors.scales.len().saturating_mul(width) - offset);
            for (values, plane) in [factors.scales].into_iter().chain(factors.zeros).zip(&mut self.planes.0) {
                repeat_each(values, width, offset, &mut plane[done..done + count]);
            }
            done += count;
        }
        self.held = wanted;
        self.planes.factors(0..len, 1, stored)
    }
}

/// Fills `out` with each value `times` over, less the first `skipped` of those copies.
fn repeat_each(values: &[f32], times: usize, skipped: usize, out: &mut [f32]) {
    if times == 1 {
        return out.copy_from_slice(values);
    }
    let (head, rest) = out.split_at_mut(out.len().min(times - skipped));
    head.fill(values[0]);
    rest.chunks_mut(times).zip(&values[1..]).for_each(|(run, &value)| run.fill(value));
}
