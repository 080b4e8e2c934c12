//! The memory of an owned tensor.

use alloc::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use alloc::vec::Vec;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;
use core::slice;

use bytemuck::checked::try_cast_slice;
use narrowcast_types::{Output, Storage};

use crate::{Element, Error, Result};

/// Bytes that are allocated as a `Vec` of their elements would be, so that they can become one. Outside `fill`, all of
/// them are initialised.
pub struct Buffer {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its bytes, as a `Vec` does.
unsafe impl Send for Buffer {}
// SAFETY: likewise.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// # Safety
    /// It is not read before all of `output` has been written.
    pub(super) unsafe fn uninit(len: usize, storage: Storage) -> Result<Self> {
        // Packed elements have no size of their own, and a complex number is aligned as its parts are, or more.
        let layout = Layout::from_size_align(len, storage.size().clamp(1, align_of::<u64>()));
        layout.ok().and_then(Self::allocate).ok_or(Error::OutOfMemory { bytes: len })
    }

    pub fn from_vec(bytes: Vec<u8>) -> Result<Self> {
        let layout = Layout::for_value(&bytes[..]);
        if bytes.is_empty() || bytes.capacity() != bytes.len() || !bytes.as_ptr().cast::<u64>().is_aligned() {
            let mut copy = Self::allocate(layout).ok_or(Error::OutOfMemory { bytes: bytes.len() })?;
            copy.output().write(0, &bytes);
            return Ok(copy);
        }
        // With no spare room, this is the layout that the vector was allocated with.
        Ok(Self { start: NonNull::from(bytes.leak()).cast(), layout })
    }

    fn allocate(layout: Layout) -> Option<Self> {
        if layout.size() == 0 {
            return Some(Self::default());
        }
        // SAFETY: the size is not zero.
        let buffer = Self { start: NonNull::new(unsafe { alloc(layout) })?, layout };
        // Programs read packed codes as words. The usual allocators align everything for those unasked.
        if buffer.start.cast::<u64>().is_aligned() {
            return Some(buffer);
        }
        Self::allocate(layout.align_to(align_of::<u64>()).ok()?)
    }

    pub fn output(&mut self) -> Output<'_> {
        // SAFETY: it owns so many bytes.
        Output::uninit(unsafe { slice::from_raw_parts_mut(self.start.as_ptr().cast(), self.layout.size()) })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it owns so many bytes, which its maker has had written.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.layout.size()) }
    }

    /// Its memory as a vector, if it was allocated as one of `T` is and holds valid ones. It is then left empty.
    pub fn take_vec<T: Element>(&mut self) -> Option<Vec<T>> {
        let len = try_cast_slice::<u8, T>(self.bytes()).ok()?.len();
        (len > 0 && Layout::array::<T>(len) == Ok(self.layout)).then(|| {
            let start = ManuallyDrop::new(core::mem::take(self)).start;
            // SAFETY: the global allocator gave it for this very layout, it holds so many `T`, and it has no other owner.
            unsafe { Vec::from_raw_parts(start.as_ptr().cast(), len, len) }
        })
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self { start: NonNull::<u64>::dangling().cast(), layout: Layout::new::<()>() }
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::allocate(self.layout).unwrap_or_else(|| handle_alloc_error(self.layout));
        copy.output().write(0, self.bytes());
        copy
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `allocate` got it with this layout.
            unsafe { dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}
