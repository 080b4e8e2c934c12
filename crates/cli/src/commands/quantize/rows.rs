//! Reads some rows of a weight, for work in which its blocks play no part.

use std::ops::Range;

use anyhow::Result;
use narrowcast::TensorView;
use narrowcast_checkpoint::files::pieces::{Cutter, Piece, Stack};
use narrowcast_checkpoint::values::{Reader, Values};

use crate::commands::amax;
use crate::workers::{Buffers, Workers};

pub struct Rows<'a> {
    pub workers: &'a Workers,
    reader: Reader<'a>,
    first: usize,
    cutter: Cutter,
}

impl<'a> Rows<'a> {
    pub fn new(workers: &'a Workers, weight: &'a Values<'a>, rows: Range<usize>) -> Result<Self> {
        let grid = Stack { rows: rows.len(), ..Stack::of(&weight.spec().shape) };
        Ok(Self {
            workers,
            reader: weight.open()?,
            first: rows.start,
            cutter: weight.cut(grid, [1, 1], workers.room()),
        })
    }

    /// Hands `take` each piece and its values, with two spare buffers.
    pub fn each_piece<T: Default + Send>(
        &self,
        take: impl Fn(&Piece, &TensorView<'_>, [&mut Vec<u8>; 2]) -> Result<T> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        let work = |piece: &Piece, Buffers { values, codes, scales, spare }: &mut Buffers| {
            let piece =
                Piece { rows: piece.rows.start + self.first..piece.rows.end + self.first, ..piece.clone() };
            take(
                &piece,
                &self.reader.read(&self.workers.context, &piece, values, [codes, scales])?,
                [codes, spare],
            )
        };
        self.workers.each_piece(&self.cutter, work, merge)
    }

    /// Of the finite values.
    pub fn largest_magnitude(&self) -> Result<f32> {
        self.each_piece(|_, x, _| Ok(amax(&self.workers.context.stats(x)?) as f32), f32::max)
    }
}
