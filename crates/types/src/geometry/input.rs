//! The memory that a tensor lies in.

use core::marker::PhantomData;
use core::ops::Range;
use core::slice;

/// A buffer in which either all bytes can be borrowed, or only those of some tensor's elements.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    start: *const u8,
    len: usize,
    has_gaps: bool,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: it stands for shared borrows of bytes.
unsafe impl Send for Input<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Input<'_> {}

impl<'a> Input<'a> {
    /// A buffer without gaps.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), has_gaps: false, borrow: PhantomData }
    }

    /// A buffer of which only the elements are ever borrowed.
    ///
    /// # Safety
    /// During `'a`, all of `buffer` stays mapped for reading, and nothing writes to the elements.
    #[inline]
    pub unsafe fn with_gaps(buffer: *const [u8]) -> Self {
        Self { start: buffer.cast(), len: buffer.len(), has_gaps: true, borrow: PhantomData }
    }

    /// All the bytes, unless there are gaps among them.
    #[inline]
    pub fn whole(self) -> Option<&'a [u8]> {
        // SAFETY: without gaps, it was made from this slice.
        (!self.has_gaps).then(|| unsafe { slice::from_raw_parts(self.start, self.len) })
    }

    /// Some of the bytes. It panics if they lie outside the buffer.
    ///
    /// # Safety
    /// No gap lies in `range`.
    #[inline]
    pub unsafe fn elements(self, range: Range<usize>) -> &'a [u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in the buffer, and the caller promises the rest.
        unsafe { slice::from_raw_parts(self.start.add(range.start), range.len()) }
    }

    #[inline]
    pub(super) fn address(self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset)
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        self.len
    }
}
