//! The two-dimensional pieces that kernels work on. Everything here counts bytes.

/// Equally long runs of bytes, equally far apart.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    /// The buffer. It may reach past the rows on both sides, and kernels may read all of it.
    pub bytes: &'a [u8],
    /// Where the first row starts.
    pub start: usize,
    /// The number of rows.
    pub count: usize,
    /// Bytes in a row.
    pub width: usize,
    /// From one row's start to the next.
    pub stride: isize,
}

impl<'a> Rows<'a> {
    /// `bytes` as a single row.
    #[inline]
    pub fn one(bytes: &'a [u8]) -> Self {
        Self { bytes, start: 0, count: 1, width: bytes.len(), stride: 0 }
    }

    /// `bytes` cut into rows of `width`.
    pub fn dense(bytes: &'a [u8], width: usize) -> Self {
        Self { bytes, start: 0, count: bytes.len() / width, width, stride: width as isize }
    }

    /// Where row `index` starts.
    #[inline]
    pub fn offset(&self, index: usize) -> usize {
        self.start.wrapping_add_signed(self.stride.wrapping_mul(index as isize))
    }

    /// Row `index`.
    #[inline]
    pub fn row(&self, index: usize) -> &'a [u8] {
        &self.bytes[self.offset(index)..][..self.width]
    }

    /// At most `limit` rows, from row `first` on.
    #[inline]
    pub fn window(&self, first: usize, limit: usize) -> Self {
        Self { start: self.offset(first), count: limit.min(self.count - first), ..*self }
    }
}

/// Equally shaped sets of rows, equally far apart.
#[derive(Clone, Copy, Debug)]
pub struct Matrices<'a> {
    /// The first matrix.
    pub first: Rows<'a>,
    /// The number of matrices.
    pub count: usize,
    /// From one matrix's start to the next.
    pub stride: isize,
}

impl<'a> Matrices<'a> {
    /// Matrix `index`.
    #[inline]
    pub fn matrix(&self, index: usize) -> Rows<'a> {
        Rows {
            start: self.first.start.wrapping_add_signed(self.stride.wrapping_mul(index as isize)),
            ..self.first
        }
    }
}

impl<'a> From<Rows<'a>> for Matrices<'a> {
    fn from(first: Rows<'a>) -> Self {
        Self { first, count: 1, stride: 0 }
    }
}
