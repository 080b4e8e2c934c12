//! Cuts very long rows into parts, which are searched as rows of their own.

use narrowcast_simd::driver::STREAMS;
use narrowcast_simd::isa::{Isa, LINE};
use narrowcast_simd::lane::Lane;
use narrowcast_simd::vector::Vector;
use narrowcast_types::Rows;

use super::narrow::{Candidate, NUMBERED};
use crate::keys::MANY;

/// Rows, each cut into equally wide parts. The last part overlaps the one before it.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    rows: &'a Rows<'a>,
    /// From a part's index to its row's.
    shift: u32,
    pub width: usize,
}

impl<'a> Parts<'a> {
    /// A row that is cut at all has a part for each stream.
    #[inline(always)]
    pub fn of<S: Isa>(rows: &'a Rows<'a>) -> Self {
        match rows.width.div_ceil(NUMBERED * MANY * S::BYTES) {
            1 => Self { rows, shift: 0, width: rows.width },
            fewest => {
                let count = fewest.max(STREAMS).next_power_of_two();
                Self { rows, shift: count.ilog2(), width: rows.width.div_ceil(count).next_multiple_of(LINE) }
            }
        }
    }

    #[inline(always)]
    pub fn are_whole_rows(self) -> bool {
        self.shift == 0
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.rows.count << self.shift
    }

    #[inline(always)]
    pub fn get<S: Isa, T: Lane>(self, index: usize, key: Vector<S, T>) -> Candidate<'a, S, T> {
        let (row, part) = (index >> self.shift, index % (1 << self.shift));
        let start = (part * self.width).min(self.rows.width - self.width);
        Candidate { row, start, bytes: &self.rows.row(row)[start..][..self.width], key }
    }
}
