//! Where kernels put their results.

use core::mem::MaybeUninit;
use core::ops::Range;

/// Bytes that can be written but not read, so they need not be initialised.
///
/// Only initialised bytes can be written through it, so it can also stand for a `&mut [u8]`.
#[derive(Debug)]
pub struct Output<'a>(&'a mut [MaybeUninit<u8>]);

impl<'a> Output<'a> {
    /// Wraps initialised bytes.
    #[inline]
    #[expect(unsafe_code, reason = "the standard library has no safe write-only view")]
    pub fn new(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the layouts are equal, and no method of `Output` can make a byte uninitialised.
        Self(unsafe { &mut *(bytes as *mut [u8] as *mut [MaybeUninit<u8>]) })
    }

    /// Wraps bytes that may be uninitialised.
    #[inline]
    pub fn uninit(bytes: &'a mut [MaybeUninit<u8>]) -> Self {
        Self(bytes)
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its first byte, for reading what is known to have been written.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    /// The first byte's address. Write only initialised bytes through it.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    /// Borrows all of the bytes.
    #[inline]
    pub fn reborrow(&mut self) -> Output<'_> {
        Output(self.0)
    }

    /// Borrows some of the bytes.
    #[inline]
    pub fn slice(&mut self, range: Range<usize>) -> Output<'_> {
        Output(&mut self.0[range])
    }

    /// Cuts off the first `len` bytes and returns them.
    #[inline]
    pub fn take_front(&mut self, len: usize) -> Self {
        let (front, rest) = core::mem::take(&mut self.0).split_at_mut(len);
        self.0 = rest;
        Self(front)
    }

    /// Writes `bytes` at `offset`.
    #[inline(always)]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].write_copy_of_slice(bytes);
    }

    /// Sets every byte.
    #[inline]
    pub fn fill(&mut self, byte: u8) {
        self.0.fill(MaybeUninit::new(byte));
    }

    /// Clears the bytes, after which they can be read.
    #[inline]
    #[expect(unsafe_code, reason = "the standard library has no stable fill that returns the bytes")]
    pub fn into_zeroed(mut self) -> &'a mut [u8] {
        self.fill(0);
        // SAFETY: they have just been initialised.
        unsafe { self.0.assume_init_mut() }
    }
}

/// Where a reduction's results go.
#[derive(Debug)]
pub enum Sink<'a> {
    /// Into fresh bytes.
    Write(Output<'a>),
    /// Into earlier results, which take part in the reduction.
    Merge(&'a mut [u8]),
}

impl Sink<'_> {
    /// The bytes `range` of it.
    #[inline(always)]
    pub fn slice(&mut self, range: Range<usize>) -> Sink<'_> {
        match self {
            Self::Write(out) => Sink::Write(out.slice(range)),
            Self::Merge(results) => Sink::Merge(&mut results[range]),
        }
    }
}
