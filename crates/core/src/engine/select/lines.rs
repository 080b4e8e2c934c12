//! Picks indices from each line of a tensor: in place if the lines are contiguous, and otherwise from copies.

use core::ops::Range;

use narrowcast_dispatch::{Backend, LINE, Traffic, Volume};
use narrowcast_types::{Output, Storage};

use super::write_indices;
use crate::engine::Engine;
use crate::engine::parallel::Workers;
use crate::engine::strided::Strided;
use crate::{Result, TensorView, allocate};

/// Elements from which a contiguous run is worth calls of its own.
const DIRECT_RUN: usize = 64;
/// Indices that are found before they are written, unless one line has more.
const FOUND: usize = 512;
/// Bytes of short contiguous lines that are copied at a time. They fit the scratch on the stack.
const FEW_LINES: usize = 8 << 10;
/// The fewest and the most bytes of strided lines that are copied at a time, unless a single line has more.
const STRIDED_LINES: [usize; 2] = [64 << 10, 16 << 20];

/// An operator that picks `k` indices from each line, best first.
pub trait Picker: Sync {
    fn k(&self) -> usize;
    /// The entries of scratch that it needs for lines of at most `len`.
    fn room(&self, backend: Backend, len: usize) -> usize;
    /// Fills `found` for the lines that lie end to end in `src`.
    fn pick(
        &self,
        backend: Backend,
        src: &[u8],
        scratch: &mut [u128],
        found: &mut [u64],
        traffic: &Traffic<'_>,
    );
}

/// Where the results of some lines go.
pub struct Picks<'a> {
    pub indices: (Output<'a>, Storage),
    /// The elements at those indices, if they are wanted; and whether they are Rust's `bool`.
    pub values: Option<(Output<'a>, bool)>,
}

impl Picks<'_> {
    fn take_front(&mut self, count: usize, size: usize) -> Self {
        let (indices, to) = &mut self.indices;
        let values =
            self.values.as_mut().map(|(values, is_bool)| (values.take_front(count * size), *is_bool));
        Self { indices: (indices.take_front(to.bytes(count)), *to), values }
    }
}

/// The lines of a tensor that is not empty, and what picks from them.
pub struct Lines<'a> {
    backend: Backend,
    picker: &'a dyn Picker,
    x: &'a Strided<'a>,
    count: usize,
    /// Elements in a line, and bytes in an element.
    len: usize,
    size: usize,
    /// How many lines are copied at a time. It is 0 if they are read in place.
    copied: usize,
    volume: Volume,
}

impl<'a> Lines<'a> {
    /// `runs` are those of `x`. They are borrowed, because moving them would copy a kilobyte.
    pub fn new(
        engine: Engine<'_>,
        picker: &'a dyn Picker,
        x: &TensorView<'a>,
        runs: &'a Strided<'a>,
    ) -> Self {
        let (len, size) = (x.shape()[x.shape().len() - 1], x.storage.size());
        let bytes = match runs.run_len() {
            run if run >= len && run >= DIRECT_RUN.min(x.len()) => 0,
            run if run >= len => FEW_LINES,
            // Neighbouring lines may share their cache lines, so enough are copied to use those up.
            _ => len.saturating_mul(LINE).clamp(STRIDED_LINES[0], STRIDED_LINES[1]),
        };
        let (count, volume) = (x.len() / len, engine.volume_of(x, 0));
        let copied = if bytes == 0 { 0 } else { (bytes / size / len).clamp(1, count) };
        Self { backend: engine.backend, picker, x: runs, count, len, size, copied, volume }
    }

    pub fn fill(&self, engine: Engine<'_>, mut picks: Picks<'_>) -> Result<()> {
        let (k, scratch_len) = (self.picker.k(), self.scratch_len());
        let Some(workers) = engine.workers(self.volume) else {
            return allocate::with_scratch(scratch_len, |scratch| {
                self.run(scratch, 0..self.count, picks);
                Ok(())
            });
        };
        // Cutting a line pays only if its pieces are much longer than what is picked from each.
        if self.copied == 0 && self.count < workers.pieces() && self.len / workers.pieces() / 8 >= k {
            return self.in_pieces(workers, picks);
        }
        let per_piece = self.count.div_ceil(workers.pieces());
        let pieces = (0..self.count).step_by(per_piece).map(|first| {
            let lines = first..self.count.min(first + per_piece);
            (lines.clone(), picks.take_front(lines.len() * k, self.size))
        });
        workers.share_with_scratch(scratch_len, pieces, |scratch, (lines, picks)| {
            self.run(scratch, lines, picks)
        })
    }

    /// Lines whose indices are found before they are written.
    fn batch(&self) -> usize {
        (FOUND / self.picker.k()).clamp(1, self.count)
    }

    /// Entries for the picker and for what it finds, then one to align those, and then the copied lines.
    fn scratch_len(&self) -> usize {
        let entries =
            self.picker.room(self.backend, self.len).saturating_add(self.batch() * self.picker.k() / 2 + 2);
        entries
            .saturating_mul(size_of::<u128>())
            .saturating_add((self.copied * self.len).saturating_mul(self.size))
    }

    fn carve<'s>(&self, scratch: &'s mut [u8]) -> (&'s mut [u128], &'s mut [u64], &'s mut [u8]) {
        let (entries, copies) = scratch.split_at_mut(scratch.len() - self.copied * self.len * self.size);
        let (room, found) =
            bytemuck::pod_align_to_mut(entries).1.split_at_mut(self.picker.room(self.backend, self.len));
        (room, bytemuck::cast_slice_mut(found), copies)
    }

    fn run(&self, scratch: &mut [u8], lines: Range<usize>, picks: Picks<'_>) {
        match self.copied {
            0 => Traffic::scope(self.volume, |traffic| self.run_under(scratch, lines, picks, traffic)),
            _ => self.run_under(scratch, lines, picks, &Traffic::cached()),
        }
    }

    fn run_under<'o>(
        &self,
        scratch: &mut [u8],
        mut lines: Range<usize>,
        mut picks: Picks<'o>,
        traffic: &Traffic<'o>,
    ) {
        let (&Self { backend, len, size, .. }, k) = (self, self.picker.k());
        let (room, found, copies) = self.carve(scratch);
        let cached = &Traffic::cached();
        while !lines.is_empty() {
            let src = if self.copied == 0 {
                let (run, count) = self.x.rest_of_run(lines.start * len);
                &run[..count.min(lines.len() * len) * size]
            } else {
                let elements = lines.start * len..lines.end.min(lines.start + self.copied) * len;
                let copies = &mut copies[..elements.len() * size];
                self.x.read(backend, elements, Output::new(copies), &Traffic::cached());
                copies
            };
            for src in src.chunks(self.batch() * len * size) {
                let found = &mut found[..src.len() / (len * size) * k];
                self.picker.pick(backend, src, room, found, traffic);
                // Each piece may end in a line half written, and streaming around that repays only a long one.
                let writing = if found.len() > FOUND / 2 { traffic } else { cached };
                self.deliver(src, found, picks.take_front(found.len(), size), writing);
            }
            lines.start += src.len() / (len * size);
        }
    }

    /// For a few long lines. The picks of all a line's pieces, in order, form a short line with the same winners.
    fn in_pieces(&self, workers: Workers<'_>, mut picks: Picks<'_>) -> Result<()> {
        let (&Self { backend, len, size, .. }, k, pieces) = (self, self.picker.k(), workers.pieces());
        let line = |index: usize| &self.x.rest_of_run(index * len).0[..len * size];
        let start_of = |piece: usize| if piece == pieces { len } else { piece * (len / pieces) };
        let mut winners = allocate::repeat(0, self.count * pieces * k)?;
        let tasks =
            winners.chunks_mut(k).enumerate().map(|(task, found)| (task / pieces, task % pieces, found));
        workers.share_with_scratch(self.scratch_len(), tasks, |scratch, (index, piece, found)| {
            let src = &line(index)[start_of(piece) * size..start_of(piece + 1) * size];
            self.picker.pick(backend, src, self.carve(scratch).0, found, &Traffic::reading(self.volume));
            found.iter_mut().for_each(|found| *found += start_of(piece) as u64);
        })?;
        let mut finalists = allocate::repeat(0, pieces * k * size)?;
        allocate::with_scratch(self.scratch_len(), |scratch| {
            let (room, found, _) = self.carve(scratch);
            for (index, winners) in winners.chunks(pieces * k).enumerate() {
                copy_elements(line(index), winners, size, Output::new(&mut finalists), false);
                self.picker.pick(backend, &finalists, room, &mut found[..k], &Traffic::cached());
                found[..k].iter_mut().for_each(|found| *found = winners[*found as usize]);
                self.deliver(line(index), &found[..k], picks.take_front(k, size), &Traffic::cached());
            }
            Ok(())
        })
    }

    /// Hands over what was `found` in the lines `src`.
    fn deliver<'o>(
        &self,
        src: &[u8],
        found: &[u64],
        Picks { indices, values }: Picks<'o>,
        traffic: &Traffic<'o>,
    ) {
        write_indices(self.backend, (bytemuck::cast_slice(found), size_of::<u64>()), indices, traffic);
        if let Some((mut values, is_bool)) = values {
            for (line, found) in src.chunks(self.len * self.size).zip(found.chunks(self.picker.k())) {
                copy_elements(line, found, self.size, values.take_front(found.len() * self.size), is_bool);
            }
        }
    }
}

/// Fills `out` with the elements of `line` at `indices`. Rust's `bool` gets only 0 and 1.
fn copy_elements(line: &[u8], indices: &[u64], size: usize, mut out: Output<'_>, is_bool: bool) {
    for &index in indices {
        let element = &line[index as usize * size..][..size];
        out.take_front(size).write(0, if is_bool && element[0] > 1 { &[1] } else { element });
    }
}
