//! Copies the wide parts of a split or a concatenation a row at a time, so that the whole tensor goes by in the order of memory.

use core::marker::PhantomData;
use core::ptr;

use narrowcast_types::{OutputRows, Rows};

use super::gather::{is_for_vectors, move_wide_row};
use crate::driver::{Reader, enter};
use crate::isa::Isa;

/// The rows of a part, and as many equally wide ones to copy them to.
pub struct Part<'a> {
    src: (*const u8, isize),
    dst: (*mut u8, isize),
    count: usize,
    width: usize,
    /// Whether it suits [`move_wide_row`]. The first row stands for all, since asking for each would show.
    by_vectors: bool,
    borrow: PhantomData<(Rows<'a>, OutputRows<'a>)>,
}

impl<'a> Part<'a> {
    /// It has no rows.
    pub const NONE: Self = Self {
        src: (ptr::null(), 0),
        dst: (ptr::null_mut(), 0),
        count: 0,
        width: 0,
        by_vectors: false,
        borrow: PhantomData,
    };

    #[inline(always)]
    pub fn new(src: Rows<'a>, mut dst: OutputRows<'a>) -> Self {
        assert!(src.count == dst.count && src.width == dst.width);
        let (count, width, borrow) = (src.count, src.width, PhantomData);
        let (src, dst) = ((src.address(0), src.stride), (dst.as_mut_ptr(), dst.stride));
        Self { src, dst, count, width, by_vectors: is_for_vectors(src.0, dst.0, width), borrow }
    }
}

/// For parts that have equally many rows.
pub fn move_parts<S: Isa>(parts: &mut [Part<'_>], reader: Reader) {
    let rows = parts.first().map_or(0, |part| part.count);
    assert!(parts.iter().all(|part| part.count == rows));
    enter(
        #[inline(always)]
        move |isa: S| {
            for row in 0..rows {
                for &Part { src: (src, src_stride), dst: (dst, dst_stride), width, by_vectors, .. } in &*parts
                {
                    // SAFETY: the part has this row on both sides, and borrows them. One that goes by vectors is wide enough.
                    unsafe {
                        let (src, dst) =
                            (src.offset(row as isize * src_stride), dst.offset(row as isize * dst_stride));
                        if by_vectors {
                            move_wide_row(isa, src, dst, width, reader);
                        } else {
                            dst.copy_from_nonoverlapping(src, width);
                        }
                    }
                }
            }
        },
    );
}
