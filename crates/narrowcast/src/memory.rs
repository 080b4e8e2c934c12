//! Outputs that start out uninitialised.
//!
//! This rests on one promise of the crate: an operator that returns `Ok` has written every byte of its
//! output, and only 0 or 1 where that output is Rust's `bool`. Checked mode tests the first half on
//! every call, by starting its two runs from different bytes.

use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::slice;

use narrowcast_types::Output;

use crate::{Error, Result, Slot};

/// The bytes of `slots`, for an operator to fill.
#[inline]
pub fn output<S: Slot>(slots: &mut [S]) -> Output<'_> {
    // SAFETY: the length is the same, and `Output` cannot uninitialise a byte. Every element type takes
    // any bits, except for `bool`, which the crate's promise covers.
    Output::uninit(unsafe { slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), size_of_val(slots)) })
}

/// Has `operator` fill `slots`, and returns them as elements.
#[inline(always)]
pub fn fill<S: Slot>(
    slots: &mut [S],
    operator: impl FnOnce(Output<'_>) -> Result<()>,
) -> Result<&mut [S::Element]> {
    operator(output(slots))?;
    // SAFETY: a slot is laid out as its element, and the operator has written them all.
    Ok(unsafe { slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) })
}

/// Has `operator` fill a new vector of `len` elements.
pub fn new_filled<T: crate::Element>(
    len: usize,
    operator: impl FnOnce(&mut [MaybeUninit<T>]) -> Result<()>,
) -> Result<Vec<T>> {
    let mut elements = reserve(len)?;
    operator(&mut elements.spare_capacity_mut()[..len])?;
    // SAFETY: the operator has written them all.
    unsafe { elements.set_len(len) };
    Ok(elements)
}

/// An empty vector with room for `len` items. Failure is an error, where `with_capacity` would abort.
pub fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items
        .try_reserve_exact(len)
        .map_err(|_| Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) })?;
    Ok(items)
}

/// The bytes of a tensor, aligned for any element. It is handed to users only once an operator has filled it.
#[derive(Clone)]
pub struct Buffer {
    words: Vec<MaybeUninit<u64>>,
    len: usize,
}

impl Buffer {
    pub fn unfilled(len: usize) -> Result<Self> {
        let mut words = reserve(len.div_ceil(8))?;
        // SAFETY: there is room, and the words may be uninitialised.
        unsafe { words.set_len(len.div_ceil(8)) };
        Ok(Self { words, len })
    }

    pub fn output(&mut self) -> Output<'_> {
        output(&mut self.words).take_front(self.len)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the words hold `len` bytes, and the buffer is read only after it was filled.
        unsafe { slice::from_raw_parts(self.words.as_ptr().cast(), self.len) }
    }
}
