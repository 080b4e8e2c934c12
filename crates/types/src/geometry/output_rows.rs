//! Equally long runs of bytes to be written, equally far apart.

use core::marker::PhantomData;
use core::ops::{Deref, Range};
use core::slice;

use super::Spacing;
use crate::Output;

/// Rows that can be written. What lies between them is never touched. It dereferences to its [`Spacing`].
#[derive(Debug)]
pub struct OutputRows<'a> {
    first: *mut u8,
    spacing: Spacing,
    borrow: PhantomData<Output<'a>>,
}

// SAFETY: it stands for a unique borrow of its rows, as `Output` does.
unsafe impl Send for OutputRows<'_> {}

impl Deref for OutputRows<'_> {
    type Target = Spacing;

    #[inline(always)]
    fn deref(&self) -> &Spacing {
        &self.spacing
    }
}

impl<'a> OutputRows<'a> {
    /// `out` cut into as many whole rows of `width` as fit.
    #[inline]
    pub fn dense(mut out: Output<'a>, width: usize) -> Self {
        let spacing = Spacing { count: out.len() / width, width, stride: width as isize };
        // SAFETY: the rows lie in `out`.
        unsafe { Self::from_raw(out.as_mut_ptr(), spacing) }
    }

    /// # Safety
    /// During `'a` the rows from `first` on can be written, and nothing else touches them.
    #[inline]
    pub unsafe fn from_raw(first: *mut u8, spacing: Spacing) -> Self {
        Self { first, spacing, borrow: PhantomData }
    }

    /// The bytes `range` of each row.
    #[inline]
    pub fn columns(&mut self, range: Range<usize>) -> OutputRows<'_> {
        assert!(range.start <= range.end && range.end <= self.width);
        let spacing = Spacing { width: range.len(), ..self.spacing };
        // SAFETY: they are part of these rows, which stay borrowed.
        unsafe { OutputRows::from_raw(self.first.wrapping_add(range.start), spacing) }
    }

    /// Cuts off the first `len` bytes of each row and returns them. The rows must not overlap.
    #[inline]
    pub fn take_columns(&mut self, len: usize) -> Self {
        assert!(len <= self.width && self.width <= self.stride.unsigned_abs());
        let front =
            Self { first: self.first, spacing: Spacing { width: len, ..self.spacing }, borrow: PhantomData };
        (self.first, self.spacing.width) = (self.first.wrapping_add(len), self.width - len);
        front
    }

    /// Where the first row starts. Write only initialised bytes through it.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.first
    }

    /// Row `index`.
    #[inline(always)]
    pub fn row(&mut self, index: usize) -> Output<'_> {
        assert!(index < self.count);
        let start = self.first.wrapping_offset(index as isize * self.stride);
        // SAFETY: every row can be written, and no other is borrowed meanwhile.
        Output::uninit(unsafe { slice::from_raw_parts_mut(start.cast(), self.width) })
    }
}
