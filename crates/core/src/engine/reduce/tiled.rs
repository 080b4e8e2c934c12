//! Any reduction at all, a tile of results at a time.
//!
//! The inner axes form a block, which is read in place if it is dense and gathered if not. Its reduced
//! axes are folded one at a time, innermost first. The results of all the blocks that share them are
//! merged in a tile, and written out once.

use core::mem::swap;

use narrowcast_dispatch::Traffic;
use narrowcast_types::{Matrices, Output, Rows, Sink, Spacing};

use super::plan::{Axis, points};
use super::{Reducer, fill_with_identity};
use crate::engine::strided::Strided;
use crate::engine::{Axes, TILE, Tile};

/// A block is `step` indices of the axis `axis`, and all of the axes inside it.
struct Cut {
    axis: usize,
    step: usize,
    in_place: bool,
}

impl Cut {
    fn new(axes: &[Axis], size: usize) -> Self {
        let (dense, bytes) = Self::largest(axes, size, true);
        if bytes >= TILE / 2 { dense } else { Self::largest(axes, size, false).0 }
    }

    /// The largest block that fits, and its bytes. In place, only what the first fold leaves has to fit.
    fn largest(axes: &[Axis], size: usize, in_place: bool) -> (Self, usize) {
        let mut cut = Self { axis: axes.len() - 1, step: 1, in_place };
        let (mut bytes, mut room) = (size, TILE);
        for (index, axis) in axes.iter().enumerate().rev() {
            if in_place && axis.src != bytes as isize {
                break;
            }
            if in_place && axis.is_reduced() && room == TILE {
                room = TILE.saturating_mul(axis.len);
            }
            cut = Self { axis: index, step: axis.len.min(room / bytes), in_place };
            bytes *= cut.step;
            if cut.step < axis.len {
                break;
            }
        }
        (cut, bytes)
    }
}

impl Reducer<'_> {
    pub(super) fn by_tiles(self, mut out: Output<'_>) {
        let plan = self.plan;
        let cut = Cut::new(&plan.axes, self.size);
        let (outer, inner) = plan.axes.split_at(cut.axis);
        let those = |axes: &[Axis], reduced| {
            axes.iter().copied().filter(|axis| axis.is_reduced() == reduced).collect()
        };
        let (outer_kept, outer_reduced): (Axes<_>, Axes<_>) = (those(outer, false), those(outer, true));
        let (mut results, mut scratch) = (Tile::new(), [Tile::new(), Tile::new()]);
        let (whole, mut block) = (inner[0], Axes::from_slice(inner));
        let mut kept: Axes<_> = those(inner, false);

        for (src, dst) in points(&outer_kept, plan.src, plan.dst) {
            for first in (0..whole.len).step_by(cut.step) {
                block[0].len = cut.step.min(whole.len - first);
                if !whole.is_reduced() {
                    kept[0].len = block[0].len;
                }
                let results =
                    &mut results.0[..self.size * kept.iter().map(|axis| axis.len).product::<usize>()];
                // Blocks along a reduced axis share their results; those along a kept one do not.
                if first == 0 || !whole.is_reduced() {
                    fill_with_identity(self.ranker.ranking, Output::new(results));
                }
                for (start, _) in points(&outer_reduced, src + first * whole.src as usize, 0) {
                    // SAFETY: the block is the plan's inner axes, the first of them shortened, at a point of the
                    // others. `Cut` works in place only if those are dense.
                    unsafe { self.fold_block(start, &block, cut.in_place, &mut scratch, results) };
                }
                if first + cut.step >= whole.len || !whole.is_reduced() {
                    self.scatter(
                        results,
                        &kept,
                        dst.wrapping_add_signed(first as isize * whole.dst),
                        &mut out,
                    );
                }
            }
        }
    }

    /// Merges the block at `start` into `results`.
    ///
    /// # Safety
    /// Every point of the block is an element of the input. With `in_place`, they lie end to end.
    unsafe fn fold_block(
        self,
        start: usize,
        block: &[Axis],
        in_place: bool,
        scratch: &mut [Tile; 2],
        results: &mut [u8],
    ) {
        let [mut current, mut next] = scratch.each_mut();
        let mut len = self.size * block.iter().map(|axis| axis.len).product::<usize>();
        // SAFETY: as the caller promises.
        let mut source = in_place.then(|| unsafe { self.plan.input.elements(start..start + len) });
        if !in_place {
            // SAFETY: as the caller promises.
            let block =
                unsafe { Strided::new(self.plan.input, start, self.size, block.iter().map(Axis::of_input)) };
            let traffic: &Traffic<'_> = &self.traffic.with_cached_output();
            block.read(self.backend, 0..len / self.size, Output::new(&mut current.0[..len]), traffic);
        }
        let mut width = self.size;
        for axis in block.iter().rev() {
            if !axis.is_reduced() {
                width *= axis.len;
                continue;
            }
            let src = source.take().unwrap_or_else(|| &current.0[..len]);
            len /= axis.len;
            if len == results.len() {
                return self.fold_axis(src, axis.len, width, Sink::Merge(results));
            }
            self.fold_axis(src, axis.len, width, Sink::Write(Output::new(&mut next.0[..len])));
            swap(&mut current, &mut next);
        }
        self.fold_axis(source.unwrap_or_else(|| &current.0[..len]), 1, len, Sink::Merge(results));
    }

    /// Folds each `count` neighbouring runs of `width` bytes into one.
    fn fold_axis(self, src: &[u8], count: usize, width: usize, sink: Sink<'_>) {
        let groups = Rows::dense(src, count * width);
        if width == self.size {
            self.ranker.for_rows().rows(self.backend, groups, sink, self.traffic);
        } else {
            let rows = Spacing { count, width, stride: width as isize };
            let matrices = Matrices::new(src, 0, rows, groups.count, groups.stride);
            self.ranker.columns(self.backend, matrices, sink, self.traffic);
        }
    }

    /// Writes dense `results` to their places along the axes `kept`.
    fn scatter(self, results: &[u8], kept: &[Axis], dst: usize, out: &mut Output<'_>) {
        let (inner, outer) = kept.split_last().unwrap_or((&Axis::UNIT, &[]));
        for ((_, dst), run) in points(outer, 0, dst).zip(results.chunks_exact(inner.len * self.size)) {
            if inner.dst == self.size as isize {
                out.write(dst, run);
                continue;
            }
            for (index, element) in run.chunks_exact(self.size).enumerate() {
                out.write(dst.wrapping_add_signed(index as isize * inner.dst), element);
            }
        }
    }
}
