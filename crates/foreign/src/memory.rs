//! Allocations that give `Error::OutOfMemory` where the standard library's would abort the host.
//!
//! A binding uses these wherever its caller controls the size of an allocation, or the number of them.

use std::alloc::{Layout, alloc};
use std::fmt::{self, Display, Write};

use narrowcast::{Error, Result};
use smallvec::SmallVec;

/// A `Vec` or a `SmallVec`.
pub trait List: Default {
    /// What it holds.
    type Item;

    /// Makes room for exactly `more` further items.
    fn make_room(&mut self, more: usize) -> Result<()>;

    /// Appends `item`.
    fn try_push(&mut self, item: Self::Item) -> Result<()>;

    /// Appends `items`, up to the first failure among them.
    #[inline]
    fn try_extend<E: From<Error>>(
        &mut self,
        items: impl IntoIterator<Item = Result<Self::Item, E>>,
    ) -> Result<(), E> {
        let items = items.into_iter();
        self.make_room(items.size_hint().0)?;
        for item in items {
            self.try_push(item?)?;
        }
        Ok(())
    }
}

macro_rules! list_methods {
    () => {
        type Item = T;

        #[inline]
        fn make_room(&mut self, more: usize) -> Result<()> {
            if more <= self.capacity() - self.len() {
                return Ok(());
            }
            self.try_reserve_exact(more).map_err(|_| refused::<T>(self.len().saturating_add(more)))
        }

        #[inline]
        fn try_push(&mut self, item: T) -> Result<()> {
            if self.len() == self.capacity() {
                self.make_room(self.len().max(1))?;
            }
            self.push(item);
            Ok(())
        }
    };
}

impl<T> List for Vec<T> {
    list_methods!();
}

impl<T, const N: usize> List for SmallVec<[T; N]> {
    list_methods!();
}

fn refused<T>(count: usize) -> Error {
    Error::OutOfMemory { bytes: count.saturating_mul(size_of::<T>()) }
}

/// A list of `items`.
#[inline]
pub fn collect<L: List>(items: impl IntoIterator<Item = L::Item>) -> Result<L> {
    try_collect(items.into_iter().map(Ok))
}

/// A list of `items`, or the first failure among them.
#[inline]
pub fn try_collect<L: List, E: From<Error>>(
    items: impl IntoIterator<Item = Result<L::Item, E>>,
) -> Result<L, E> {
    let mut list = L::default();
    list.try_extend(items)?;
    Ok(list)
}

/// `len` default values.
pub fn defaults<T: Default>(len: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.make_room(len)?;
    list.resize_with(len, T::default);
    Ok(list)
}

/// `value` on the heap.
pub fn boxed<T>(value: T) -> Result<Box<T>> {
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: the size is not zero.
    let place = unsafe { alloc(Layout::new::<T>()) }.cast::<T>();
    if place.is_null() {
        return Err(refused::<T>(1));
    }
    // SAFETY: the global allocator gave this place for a `T`, as `Box` requires.
    unsafe {
        place.write(value);
        Ok(Box::from_raw(place))
    }
}

/// The text of `value`, cut short where memory runs out. A failure is described before its call has freed anything.
pub fn message(value: impl Display) -> String {
    struct Text(String);

    impl Write for Text {
        fn write_str(&mut self, part: &str) -> fmt::Result {
            self.0.try_reserve(part.len()).map_err(|_| fmt::Error)?;
            self.0.write_str(part)
        }
    }

    let mut text = Text(String::new());
    let _ = write!(text, "{value}");
    text.0
}
