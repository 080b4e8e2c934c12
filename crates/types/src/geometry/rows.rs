//! Equally long runs of bytes, equally far apart.

use core::ops::{Deref, Range};
use core::slice;

use super::{Input, Matrices};

/// The shape of some rows.
#[derive(Clone, Copy, Debug)]
pub struct Spacing {
    /// The number of rows.
    pub count: usize,
    /// Bytes in a row.
    pub width: usize,
    /// From one row's start to the next.
    pub stride: isize,
}

/// Rows that can be read. It dereferences to its [`Spacing`].
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub(super) input: Input<'a>,
    /// Where the first row starts.
    pub(super) start: usize,
    pub(super) spacing: Spacing,
}

impl Deref for Rows<'_> {
    type Target = Spacing;

    #[inline(always)]
    fn deref(&self) -> &Spacing {
        &self.spacing
    }
}

impl<'a> Rows<'a> {
    /// Rows of `bytes`, from `start` on. It panics if one lies outside.
    #[inline]
    pub fn new(bytes: &'a [u8], start: usize, spacing: Spacing) -> Self {
        Matrices::new(bytes, start, spacing, 1, 0).matrix(0)
    }

    /// `bytes` as a single row.
    #[inline]
    pub fn one(bytes: &'a [u8]) -> Self {
        Self {
            input: Input::new(bytes),
            start: 0,
            spacing: Spacing { count: 1, width: bytes.len(), stride: 0 },
        }
    }

    /// `bytes` cut into as many whole rows of `width` as fit.
    #[inline]
    pub fn dense(bytes: &'a [u8], width: usize) -> Self {
        Self {
            spacing: Spacing { count: bytes.len() / width, width, stride: width as isize },
            ..Self::one(bytes)
        }
    }

    /// Whether the rows lie end to end.
    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        self.stride == self.width as isize
    }

    /// Where row `index` starts, or would start if there were so many.
    #[inline(always)]
    pub fn address(&self, index: usize) -> *const u8 {
        self.input.address(self.offset(index))
    }

    /// From the start of the first row to the end of the buffer. Gaps count, so they may not all be borrowed.
    #[inline(always)]
    pub fn bytes_to_end(&self) -> usize {
        self.input.len().saturating_sub(self.start)
    }

    /// Row `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [u8] {
        assert!(index < self.count);
        // SAFETY: every row can be read.
        unsafe { slice::from_raw_parts(self.address(index), self.width) }
    }

    /// At most `limit` rows, from row `first` on.
    #[inline(always)]
    pub fn window(&self, first: usize, limit: usize) -> Self {
        let count = limit.min(self.count.saturating_sub(first));
        Self { start: self.offset(first), spacing: Spacing { count, ..self.spacing }, ..*self }
    }

    /// The bytes `range` of each row.
    #[inline(always)]
    pub fn columns(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.width);
        let spacing = Spacing { width: range.len(), ..self.spacing };
        Self { start: self.start.wrapping_add(range.start), spacing, ..*self }
    }

    /// `count` rows that start `step` rows apart, from row `first` on. Each spans `joined` rows, which must
    /// then lie end to end.
    #[inline(always)]
    pub fn every(&self, first: usize, step: usize, count: usize, joined: usize) -> Self {
        let end = first as u128 + count.saturating_sub(1) as u128 * step as u128 + joined as u128;
        assert!(end <= self.count as u128 && (joined == 1 || self.is_dense()));
        let spacing =
            Spacing { count, width: joined * self.width, stride: self.stride.wrapping_mul(step as isize) };
        Self { start: self.offset(first), spacing, ..*self }
    }

    /// All rows as one slice, if they lie end to end.
    #[inline(always)]
    pub fn as_run(&self) -> Option<&'a [u8]> {
        match self.count {
            0 => Some(&[]),
            1 => Some(self.row(0)),
            count if self.is_dense() => Some(self.every(0, 1, 1, count).row(0)),
            _ => None,
        }
    }

    /// A slice that holds all rows and what lies between them, and where the first row starts in it. It may
    /// reach past them on both sides. There is none if gaps may lie between the rows.
    #[inline(always)]
    pub fn surroundings(&self) -> Option<(&'a [u8], usize)> {
        match self.input.whole() {
            Some(bytes) => Some((bytes, self.start)),
            None if self.count > 1 && self.stride == -(self.width as isize) => {
                let last = self.count - 1;
                // SAFETY: every row can be read, and backwards they lie end to end.
                let run = unsafe { slice::from_raw_parts(self.address(last), self.count * self.width) };
                Some((run, last * self.width))
            }
            None => self.as_run().map(|run| (run, 0)),
        }
    }

    #[inline(always)]
    fn offset(&self, index: usize) -> usize {
        self.start.wrapping_add_signed(self.stride.wrapping_mul(index as isize))
    }
}
