//! The input or the output of a kernel that is not one contiguous run. Everything here counts bytes.
//!
//! Between the elements of a strided tensor there may be gaps that belong to someone else, who may be writing
//! to them. A slice over the whole tensor would borrow those too. So these types hold a pointer, and keep
//! their fields private: each proves that its rows can be used, and every method preserves that.

mod input;
mod matrices;
mod output_rows;
mod rows;

pub use input::Input;
pub use matrices::Matrices;
pub use output_rows::OutputRows;
pub use rows::{Rows, Spacing};
