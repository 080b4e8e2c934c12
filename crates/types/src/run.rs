//! The argument of every elementwise kernel.

use crate::{Output, Storage};

/// Contiguous elements and the place for their results. Each side holds exactly `count` elements.
#[derive(Debug)]
pub struct Run<'i, 'o> {
    /// The input.
    pub src: &'i [u8],
    /// How the input is stored.
    pub from: Storage,
    /// The output.
    pub dst: Output<'o>,
    /// How the output is stored.
    pub to: Storage,
    /// The number of elements.
    pub count: usize,
}

impl Run<'_, '_> {
    /// Cuts off the first `count` elements and returns them. Unless they are all, they end on a byte of both sides.
    #[inline(always)]
    pub fn take_front(&mut self, count: usize) -> Self {
        let (src, rest) = self.src.split_at(self.from.bytes(count));
        (self.src, self.count) = (rest, self.count - count);
        Self { src, dst: self.dst.take_front(self.to.bytes(count)), count, ..*self }
    }

    /// Returns all the elements, and leaves none.
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        core::mem::replace(self, Self { src: &[], dst: Output::new(&mut []), count: 0, ..*self })
    }
}
