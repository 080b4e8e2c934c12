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

/// What to ask of the system, and how far into that the block lies. Bytes get odd addresses, as they may from an arena.
fn padded(layout: Layout) -> (Layout, usize) {
    let skipped = usize::from(layout.align() == 1);
    (
        Layout::from_size_align(layout.size() + skipped, layout.align()).expect("no test asks for so much"),
        skipped,
    )
}

#[expect(unsafe_code, reason = "an allocator")]
// SAFETY: everything that is not refused is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if REFUSED.get() == Some(REQUESTS.replace(REQUESTS.get() + 1)) {
            return std::ptr::null_mut();
        }
        let (layout, skipped) = padded(layout);
        // SAFETY: as the caller promises.
        let start = unsafe { System.alloc(layout) };
        if start.is_null() { start } else { start.wrapping_add(skipped) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let (layout, skipped) = padded(layout);
        // SAFETY: this is what `alloc` got from the system.
        unsafe { System.dealloc(pointer.sub(skipped), layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_tensor_of_bytes_is_aligned_for_words_under_any_allocator() -> narrowcast::Result<()> {
    let bytes = std::hint::black_box(Box::new([0u8; 8]));
    assert_eq!(bytes.as_ptr().addr() % 2, 1, "the allocator is as awkward as it should be");
    let codes =
        narrowcast::cast(&[1f32; 16][..].into(), narrowcast::DType::I4, narrowcast::CastOptions::new())?;
    assert_eq!(bytemuck::cast_slice::<u8, u64>(codes.clone().as_bytes()), [0x1111_1111_1111_1111]);
    assert_eq!(codes.into_bytes(), [0x11; 8]);
    Ok(())
}
