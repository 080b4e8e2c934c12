//! Tables with an entry for each element type. They take their length from the table of types.

use crate::{DTYPES, DType};

/// Something for each type. [`per_type!`](crate::per_type) fills one at compile time.
#[derive(Clone, Copy, Debug)]
pub struct PerType<T>(pub [T; DTYPES.len()]);

impl<T> PerType<T> {
    /// The entry for `dtype`.
    #[inline]
    pub const fn get(&self, dtype: DType) -> &T {
        &self.0[dtype as usize - 1]
    }
}

/// A constant [`PerType`] of options, from an expression of the type. A `const fn` cannot take a closure.
#[macro_export]
macro_rules! per_type {
    (|$dtype:ident| $entry:expr) => {{
        let (mut entries, mut index) = ([None; $crate::DTYPES.len()], 0);
        while index < entries.len() {
            let $dtype = $crate::DTYPES[index];
            entries[index] = $entry;
            index += 1;
        }
        $crate::PerType(entries)
    }};
}
