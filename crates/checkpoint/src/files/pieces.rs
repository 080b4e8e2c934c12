//! Cuts tensors into pieces of bounded size, so that memory does not grow with them.

use std::ops::Range;

/// Elements in a piece, where blocks allow: its buffers then stay in a core's own caches.
pub const USUAL: usize = 1 << 17;

/// Any tensor, as matrices that lie end to end.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    pub matrices: usize,
    pub rows: usize,
    pub cols: usize,
}

/// A rectangle in one matrix.
#[derive(Clone, Debug)]
pub struct Piece {
    pub matrix: usize,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Stack {
    /// By the last two axes.
    pub fn of(shape: &[usize]) -> Self {
        match *shape {
            [ref outer @ .., rows, cols] => Self { matrices: outer.iter().product(), rows, cols },
            _ => Self::flat(shape.iter().product()),
        }
    }

    pub fn flat(len: usize) -> Self {
        Self { matrices: 1, rows: 1, cols: len }
    }

    /// With an element for each block.
    pub fn in_blocks(self, [height, width]: [usize; 2]) -> Self {
        Self { rows: self.rows.div_ceil(height), cols: self.cols.div_ceil(width), ..self }
    }

    /// The runs of neighbouring elements that make up `piece`.
    pub fn runs(self, piece: &Piece) -> impl Iterator<Item = Range<usize>> {
        let first = (piece.matrix * self.rows + piece.rows.start) * self.cols + piece.cols.start;
        let (count, len) = if piece.cols.len() == self.cols {
            (1, piece.len())
        } else {
            (piece.rows.len(), piece.cols.len())
        };
        (0..count).map(move |row| first + row * self.cols..first + row * self.cols + len)
    }
}

impl Piece {
    /// All of a grid that is one row.
    pub fn flat(len: usize) -> Self {
        Self { matrix: 0, rows: 0..1, cols: 0..len }
    }

    pub fn len(&self) -> usize {
        self.rows.len() * self.cols.len()
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows.len(), self.cols.len()]
    }

    /// The blocks that it touches.
    pub fn in_blocks(&self, [height, width]: [usize; 2]) -> Self {
        let blocks = |range: &Range<usize>, len| range.start / len..range.end.div_ceil(len);
        Self { matrix: self.matrix, rows: blocks(&self.rows, height), cols: blocks(&self.cols, width) }
    }

    pub fn transposed(&self) -> Self {
        Self { matrix: self.matrix, rows: self.cols.clone(), cols: self.rows.clone() }
    }
}

/// A way to cut a grid, given its blocks and the most elements in a piece.
pub type Cut = fn(Stack, [usize; 2], usize) -> Cutter;

/// Along each axis a piece is whole blocks; or, if a block is larger than a piece can be, part of one.
pub struct Cutter {
    matrices: usize,
    axes: [Axis; 2],
}

impl Cutter {
    /// No piece has over `room` elements, which is a power of two from [`USUAL`] up.
    pub fn new(grid: Stack, [height, width]: [usize; 2], room: usize) -> Self {
        let (height, width) = (height.min(grid.rows).max(1), width.min(grid.cols).max(1));
        let least_rows = if height * width <= room { height } else { 1 };
        // Whole rows are read and written in one call.
        let wanted_cols = if least_rows * grid.cols <= room {
            grid.cols.next_multiple_of(width)
        } else {
            room / least_rows
        };
        let across = Axis::new(grid.cols, width, wanted_cols);
        let down = Axis::new(grid.rows, height, least_rows.max(USUAL / across.step));
        Self { matrices: grid.matrices, axes: [down, across] }
    }

    /// Into tall, narrow pieces, whose transposes have long rows. A piece may hold part of a block that spans an axis.
    pub fn tall(grid: Stack, [height, width]: [usize; 2], room: usize) -> Self {
        // 32 codes of any width fill whole bytes.
        let (height, width) =
            (if height < grid.rows { height } else { 1 }, if width < grid.cols { width } else { 32 });
        Self::new(grid, [(room / width / height).max(1) * height, width], room)
    }

    /// Into as many whole rows as there is room for. Each column of a matrix that is stored transposed takes a read of
    /// its own, so this makes those reads long.
    pub fn deep(grid: Stack, [height, width]: [usize; 2], room: usize) -> Self {
        Self::new(grid, [height * (room / grid.cols.max(1) / height).max(1), width], room)
    }

    /// For a tensor with no blocks. Each piece starts on a byte, even of packed codes.
    pub fn flat(len: usize) -> Self {
        Self { matrices: 1, axes: [Axis::new(1, 1, 1), Axis::new(len, 1, USUAL)] }
    }

    pub fn count(&self) -> usize {
        self.matrices * self.axes[0].count() * self.axes[1].count()
    }

    /// Some indices in a partial block have no piece.
    pub fn piece(&self, index: usize) -> Option<Piece> {
        let [down, across] = &self.axes;
        let (band, column) = (index / across.count(), index % across.count());
        let piece = Piece {
            matrix: band / down.count(),
            rows: down.range(band % down.count()),
            cols: across.range(column),
        };
        (piece.len() > 0).then_some(piece)
    }
}

/// Spans of whole blocks, each cut into steps. Unless a block is too large, a span is one step.
struct Axis {
    len: usize,
    span: usize,
    step: usize,
}

impl Axis {
    fn new(len: usize, block: usize, wanted: usize) -> Self {
        let span = (wanted / block).max(1) * block;
        Self { len, span, step: span.min(wanted.max(1)) }
    }

    fn count(&self) -> usize {
        self.len.div_ceil(self.span) * self.span.div_ceil(self.step)
    }

    fn range(&self, index: usize) -> Range<usize> {
        let steps = self.span.div_ceil(self.step);
        let span_start = index / steps * self.span;
        let start = span_start + index % steps * self.step;
        start..(start + self.step).min(span_start + self.span).min(self.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_bounded_and_cover_each_element_once() {
        for shape in [[1, 0, 5], [2, 3, 300_000], [1, 1000, 1500], [3, 200, 1024], [1, 400_000, 2]] {
            for block in [[1, 32], [128, 128], [1, usize::MAX], [usize::MAX; 2], [700, 700], [usize::MAX, 32]]
            {
                for cut in [Cutter::new, Cutter::tall, Cutter::deep] {
                    let (grid, mut seen) = (Stack::of(&shape), vec![0u8; shape.iter().product()]);
                    let cutter = cut(grid, block, USUAL);
                    for piece in (0..cutter.count()).filter_map(|index| cutter.piece(index)) {
                        assert!(piece.len() <= USUAL, "{piece:?} of {shape:?} in {block:?}");
                        for (range, len, block) in
                            [(&piece.rows, grid.rows, block[0]), (&piece.cols, grid.cols, block[1])]
                        {
                            let is_whole_blocks =
                                range.start % block == 0 && (range.end % block == 0 || range.end == len);
                            assert!(is_whole_blocks || range.start / block == (range.end - 1) / block);
                        }
                        grid.runs(&piece).flatten().for_each(|element| seen[element] += 1);
                    }
                    assert!(seen.iter().all(|&times| times == 1), "{shape:?} in {block:?}");
                }
            }
        }
    }
}
