//! Equally shaped sets of rows, equally far apart.

use super::{Input, Rows, Spacing};

/// Matrices that can be read.
#[derive(Clone, Copy, Debug)]
pub struct Matrices<'a> {
    first: Rows<'a>,
    count: usize,
    stride: isize,
}

impl<'a> Matrices<'a> {
    /// `count` matrices of `bytes`, `stride` apart from `start` on. It panics if a row lies outside.
    #[inline]
    pub fn new(bytes: &'a [u8], start: usize, rows: Spacing, count: usize, stride: isize) -> Self {
        // SAFETY: a slice has no gaps.
        unsafe { Self::of_elements(Input::new(bytes), start, rows, count, stride) }
    }

    /// Like [`new`](Self::new), in a buffer that may have gaps.
    ///
    /// # Safety
    /// No gap lies in any row.
    #[inline]
    pub unsafe fn of_elements(
        input: Input<'a>,
        start: usize,
        rows: Spacing,
        count: usize,
        stride: isize,
    ) -> Self {
        // If the lowest row and the highest lie in the buffer, all do. The products are under 2^127.
        let down = rows.count.saturating_sub(1) as i128 * rows.stride as i128;
        let across = count.saturating_sub(1) as i128 * stride as i128;
        let (below, above) =
            (down.min(0).saturating_add(across.min(0)), down.max(0).saturating_add(across.max(0)));
        let room = input.len() as i128 - start as i128 - rows.width as i128;
        assert!(below >= -(start as i128) && above <= room, "a row lies outside its buffer");
        Self { first: Rows { input, start, spacing: rows }, count, stride }
    }

    /// The number of matrices.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    /// From one matrix's start to the next.
    #[inline(always)]
    pub fn stride(&self) -> isize {
        self.stride
    }

    /// The shape of each matrix.
    #[inline(always)]
    pub fn rows(&self) -> Spacing {
        self.first.spacing
    }

    /// Bytes in all rows together, unless they are too many to count.
    #[inline(always)]
    pub fn byte_len(&self) -> Option<usize> {
        self.first.count.checked_mul(self.first.width)?.checked_mul(self.count)
    }

    /// Matrix `index`.
    #[inline(always)]
    pub fn matrix(&self, index: usize) -> Rows<'a> {
        assert!(index < self.count);
        Rows {
            start: self.first.start.wrapping_add_signed(self.stride.wrapping_mul(index as isize)),
            ..self.first
        }
    }

    /// At most `limit` rows of each matrix, from row `first` on.
    #[inline]
    pub fn window(&self, first: usize, limit: usize) -> Self {
        Self { first: self.first.window(first, limit), ..*self }
    }

    /// The same bytes, with each matrix as a single row if its rows lie end to end.
    #[inline]
    pub fn with_rows_joined(&self) -> Self {
        if self.first.is_dense() {
            Self { first: self.first.every(0, 1, 1, self.first.count), ..*self }
        } else {
            *self
        }
    }

    /// If the matrices lie side by side, the one wide matrix that they form.
    #[inline]
    pub fn side_by_side(&self) -> Option<Rows<'a>> {
        (self.stride == self.first.width as isize).then(|| Rows {
            spacing: Spacing { width: self.count * self.first.width, ..self.first.spacing },
            ..self.first
        })
    }
}

impl<'a> From<Rows<'a>> for Matrices<'a> {
    #[inline]
    fn from(first: Rows<'a>) -> Self {
        Self { first, count: 1, stride: 0 }
    }
}
