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
