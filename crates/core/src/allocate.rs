//! Allocation that can fail. The standard library's would abort the process when memory is refused.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem::MaybeUninit;

use narrowcast_types::Output;
use smallvec::SmallVec;

use crate::{Error, Result};

/// An empty vector with room for `len` items.
pub fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| refused::<T>(len))?;
    Ok(items)
}

/// `len` copies of an item whose clones allocate nothing.
pub fn repeat<T: Clone>(item: T, len: usize) -> Result<Vec<T>> {
    let mut items = reserve(len)?;
    items.resize(len, item);
    Ok(items)
}

/// Has `work` use `len` zeroed bytes, which are on the stack if they are few.
pub fn with_scratch<R>(len: usize, work: impl FnOnce(&mut [u8]) -> Result<R>) -> Result<R> {
    let mut stack = [MaybeUninit::uninit(); 16 << 10];
    let mut heap;
    work(match stack.get_mut(..len) {
        Some(stack) => Output::uninit(stack).into_zeroed(),
        None => {
            heap = repeat(0, len)?;
            &mut heap
        }
    })
}

pub fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    items.try_reserve(1).map_err(|_| refused::<T>(items.len() + 1))?;
    items.push(item);
    Ok(())
}

/// Collects up to the first error.
pub fn collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = reserve(items.len())?;
    for item in items {
        all.push(item?);
    }
    Ok(all)
}

/// A copy of `items`, which needs no allocation if they are at most `N`.
#[inline(always)]
pub fn small_copy<T: Copy + Default, const N: usize>(items: &[T]) -> Result<SmallVec<[T; N]>> {
    #[cold]
    fn on_heap<T: Copy>(items: &[T]) -> Result<Vec<T>> {
        let mut copy = reserve(items.len())?;
        copy.extend_from_slice(items);
        Ok(copy)
    }
    if items.len() > N {
        return on_heap(items).map(SmallVec::from_vec);
    }
    // A copy of a variable length would be a call, and moving its result would wait for its narrow stores.
    let padded = core::array::from_fn(|index| items.get(index).copied().unwrap_or_default());
    Ok(SmallVec::from_buf_and_len(padded, items.len()))
}

/// Makes room for `string` to be replaced by one of `len` bytes, and leaves its text as it is.
pub fn make_room(string: &mut String, len: usize) -> Result<()> {
    string.try_reserve_exact(len.saturating_sub(string.len())).map_err(|_| refused::<u8>(len))
}

fn refused<T>(len: usize) -> Error {
    Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) }
}
