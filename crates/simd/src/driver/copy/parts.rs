//! Copies the wide parts of a split or a concatenation a row at a time, so that the whole tensor goes by in the order of memory.

use core::ptr;

use narrowcast_types::{OutputRows, Rows};

use super::gather::{is_for_vectors, move_wide_row};
use crate::driver::{Reader, enter};
use crate::isa::Isa;

/// The parts that take turns. Each is a stream that the hardware must follow.
const GROUP: usize = 8;

/// For each part, its rows and as many equally wide ones to copy them to. All parts have the same number.
pub type Parts<'a, 'b> = &'b mut dyn Iterator<Item = (Rows<'a>, OutputRows<'a>)>;

/// The next row of a part, and its place.
#[derive(Clone, Copy)]
struct Next {
    src: (*const u8, isize),
    dst: (*mut u8, isize),
    width: usize,
}

pub fn move_parts<S: Isa>(parts: Parts<'_, '_>, rows: usize, reader: Reader) {
    let mut group = [Next { src: (ptr::null(), 0), dst: (ptr::null_mut(), 0), width: 0 }; GROUP];
    loop {
        let mut count = 0;
        for (next, (src, mut dst)) in group.iter_mut().zip(&mut *parts) {
            assert!(src.count == rows && dst.count == rows && src.width == dst.width);
            *next = Next {
                src: (src.address(0), src.stride),
                dst: (dst.as_mut_ptr(), dst.stride),
                width: src.width,
            };
            count += 1;
        }
        // SAFETY: they describe so many rows, which stay borrowed.
        unsafe { move_group::<S>(&mut group[..count], rows, reader) };
        if count < GROUP {
            return;
        }
    }
}

/// # Safety
/// So many `rows` of each part can be read, and their places written.
#[inline(always)]
unsafe fn move_group<S: Isa>(group: &mut [Next], rows: usize, reader: Reader) {
    enter(
        #[inline(always)]
        move |isa: S| {
            for _ in 0..rows {
                for Next { src: (src, src_stride), dst: (dst, dst_stride), width } in &mut *group {
                    // SAFETY: as the caller promises.
                    unsafe {
                        if is_for_vectors(*width) {
                            move_wide_row(isa, *src, *dst, *width, reader);
                        } else {
                            dst.copy_from_nonoverlapping(*src, *width);
                        }
                    }
                    (*src, *dst) = (src.wrapping_offset(*src_stride), dst.wrapping_offset(*dst_stride));
                }
            }
        },
    );
}
