//! What the operators ask of the allocator. This needs its own binary, to replace that.

mod none;
mod refused;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// How many requests this thread has made.
    static REQUESTS: Cell<usize> = const { Cell::new(0) };
    /// The number of the request to refuse.
    static REFUSED: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Counting;

#[expect(unsafe_code, reason = "an allocator")]
// SAFETY: everything that is not refused is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if REFUSED.get() == Some(REQUESTS.replace(REQUESTS.get() + 1)) {
            return std::ptr::null_mut();
        }
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;
