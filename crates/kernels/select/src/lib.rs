//! The kernels of ArgMax, ArgMin and TopK. Each is compiled for each width, and takes the type as constants.
//!
//! `rows` finds the first extreme along a row in the commonest types. For the others, and for the last extreme, a
//! reduction has found its value already, and `equal` only looks for its place. Down columns, `columns` carries an index
//! beside each extreme. `top` gathers what beats the k-th best value so far.
//!
//! **Internal.** This crate has no stable API; depend on `narrowcast` or `narrowcast-core` instead.

#![no_std]
#![forbid(unsafe_code)]

/// The table of the kernel `$entry`, for the signed lanes that are as wide as an unpacked element of `$dtype`.
macro_rules! by_width {
    ($dtype:expr, $kernel:ty, $entry:ident $(, $type:ty)*) => {
        match $dtype.bits() {
            ..=8 => narrowcast_simd::static_by_tier!($kernel, $entry::<_, i8 $(, $type)*>()),
            16 => narrowcast_simd::static_by_tier!($kernel, $entry::<_, i16 $(, $type)*>()),
            32 => narrowcast_simd::static_by_tier!($kernel, $entry::<_, i32 $(, $type)*>()),
            _ => narrowcast_simd::static_by_tier!($kernel, $entry::<_, i64 $(, $type)*>()),
        }
    };
}

mod codes;
mod columns;
mod equal;
mod keys;
mod long_rows;
mod ranks;
mod rows;
mod scan;
mod short_rows;
mod top;

pub use self::columns::ColumnSearch;
pub use self::equal::EqualSearch;
pub use self::rows::RowSearch;
pub use self::top::TopSearch;
