//! Which elements share a scale. Per tensor, per axis, blocked and tiled are all one kind of grid.

use core::ops::Range;

use narrowcast_types::{Grouping, Scheme, Storage};

/// Matrices that lie end to end, cut into blocks. Blocks are numbered in row-major order, as scales are stored.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    matrices: usize,
    rows: usize,
    pub cols: usize,
    block_rows: usize,
    pub block_cols: usize,
    /// Blocks down and across a matrix. A row of blocks is a *band*.
    down: usize,
    pub across: usize,
}

/// Where an element lies.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub block: usize,
    /// Its column within the block.
    pub offset: usize,
    /// Elements from it to the end of the row.
    pub rest_of_row: usize,
}

impl Grid {
    /// Blocks may be larger than a matrix. Rows are joined wherever that leaves the blocks as they are.
    pub fn new(matrices: usize, [rows, cols]: [usize; 2], [block_rows, block_cols]: [usize; 2]) -> Self {
        let (block_rows, block_cols) = (block_rows.min(rows).max(1), block_cols.min(cols).max(1));
        if block_rows > 1 && block_cols == cols {
            return Self::new(1, [matrices, rows * cols], [1, block_rows * cols]);
        }
        let (matrices, rows, cols) = match block_rows {
            1 if cols.is_multiple_of(block_cols) => (1, 1, matrices * rows * cols),
            _ => (matrices, rows, cols),
        };
        let (down, across) = (rows.div_ceil(block_rows), cols.div_ceil(block_cols));
        Self { matrices, rows, cols, block_rows, block_cols, down, across }
    }

    /// Blocks of `len` along one axis of a tensor.
    pub fn along(shape: &[usize], axis: usize, len: usize) -> Self {
        match (shape[..axis].iter().product(), shape[axis + 1..].iter().product()) {
            (outer, 1) => Self::new(1, [outer, shape[axis]], [1, len]),
            (outer, inner) => Self::new(outer, [shape[axis], inner], [len, 1]),
        }
    }

    /// One block of `len` elements.
    pub fn whole(len: usize) -> Self {
        Self::new(1, [1, len], [1, len])
    }

    /// So many tensors with this grid, end to end.
    pub fn repeated(self, count: usize) -> Self {
        Self::new(self.matrices * count, [self.rows, self.cols], [self.block_rows, self.block_cols])
    }

    pub fn blocks(&self) -> usize {
        self.matrices * self.down * self.across
    }

    /// Elements in a whole block.
    pub fn block_len(&self) -> usize {
        self.block_rows * self.block_cols
    }

    /// Elements after which the pattern of blocks repeats along a row: a row if its last block is partial, and
    /// otherwise a block.
    pub fn period(&self) -> usize {
        if self.cols.is_multiple_of(self.block_cols) { self.block_cols } else { self.cols }
    }

    /// The blocks as groups, if each lies in one piece whose `codes` are whole bytes.
    pub fn grouping(&self, scheme: Scheme, tensor_scale: Option<f32>, codes: Storage) -> Option<Grouping> {
        let fits = self.block_rows == 1 && codes.is_whole(self.block_cols) && codes.is_whole(self.cols);
        fits.then_some(Grouping { scheme, tensor_scale: tensor_scale.unwrap_or(1.0), group: self.block_cols })
    }

    pub fn place(&self, element: usize) -> Place {
        let (row, col) = (element / self.cols, element % self.cols);
        let band = row / self.rows * self.down + row % self.rows / self.block_rows;
        Place {
            block: band * self.across + col / self.block_cols,
            offset: col % self.block_cols,
            rest_of_row: self.cols - col,
        }
    }

    /// The rows of the band that holds `block`, counted through all matrices.
    pub fn band(&self, block: usize) -> Range<usize> {
        let band = block / self.across;
        let (before, top) = (band / self.down * self.rows, band % self.down * self.block_rows);
        before + top..before + self.rows.min(top + self.block_rows)
    }

    /// How many whole rows of whole blocks, at the start of `elements`, lie in the band of their first `block`. It is at least 1.
    pub fn rows_alike(&self, block: usize, elements: &Range<usize>) -> usize {
        if self.block_rows == 1
            || !elements.start.is_multiple_of(self.cols)
            || self.period() != self.block_cols
        {
            return 1;
        }
        (self.band(block).end.min(elements.end / self.cols) - elements.start / self.cols).max(1)
    }

    /// The first element of `block`. Past the last block, it is the number of elements.
    pub fn start(&self, block: usize) -> usize {
        self.band(block).start * self.cols + block % self.across * self.block_cols
    }

    /// The elements of a stripe, or of some blocks in a row.
    pub fn elements(&self, blocks: &Range<usize>) -> Range<usize> {
        self.start(blocks.start)..self.start(blocks.end)
    }

    /// Cuts `blocks` into stripes of about `len` elements, or more. A stripe's elements lie end to end, and start
    /// at a multiple of eight, so that packed codes start on a byte.
    pub fn stripes(self, blocks: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
        let (step, unit) = self.stripe_step(len);
        let mut start = blocks.start;
        core::iter::from_fn(move || {
            let mut ends = (start + step..blocks.end).step_by(unit);
            let stripe = start..ends.find(|&end| self.start(end).is_multiple_of(8)).unwrap_or(blocks.end);
            start = stripe.end;
            (!stripe.is_empty()).then_some(stripe)
        })
    }

    /// The most blocks in one of those stripes.
    pub fn longest_stripe(&self, len: usize) -> usize {
        let (step, unit) = self.stripe_step(len);
        let is_aligned = self.cols.is_multiple_of(8) && (unit > 1 || self.block_cols.is_multiple_of(8));
        // The lengths of the blocks repeat after so many, and eight repeats hold a multiple of eight elements.
        let period = if self.block_rows > 1 {
            self.down * self.across
        } else {
            self.period().div_ceil(self.block_cols)
        };
        step.saturating_add(if is_aligned { 0 } else { period.saturating_mul(8) }).min(self.blocks())
    }

    /// The usual number of blocks in a stripe, and the number of which that must be a multiple.
    fn stripe_step(&self, len: usize) -> (usize, usize) {
        let unit = if self.block_rows > 1 { self.across } else { 1 };
        ((len / (unit * self.block_len())).max(1) * unit, unit)
    }
}
