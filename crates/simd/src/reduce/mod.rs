//! The maximum of a run, of each row and of each column, in any order of the elements; and statistics.
//!
//! Taking an element twice does not change a maximum, so ragged ends are covered by overlapping loads.

mod columns;
pub mod derived;
pub mod order;
mod rows;
mod run;
mod short_rows;
pub mod survey;

use narrowcast_types::{Matrices, Output, Rows, Sink};

use self::order::Order;
use crate::driver::Traffic;
use crate::isa::Isa;
use crate::vector::Vector;

/// The kernels for one order. No input may be empty.
#[derive(Debug)]
pub struct MaxKernels {
    /// The code of the maximum of all the elements.
    pub all: fn(&[u8], &Traffic) -> u64,
    /// The maximum of each row. The stride is not negative.
    pub rows: fn(&Rows<'_>, &mut Sink<'_>, &Traffic),
    /// The maximum of each column of each matrix. The stride is not negative.
    pub columns: fn(&Matrices<'_>, &mut Sink<'_>, &Traffic),
}

impl MaxKernels {
    pub(crate) const fn of<S: Isa, O: Order<S>>() -> &'static Self {
        const {
            &Self {
                all: run::max_all::<S, O>,
                rows: rows::max_rows::<S, O>,
                columns: columns::max_columns::<S, O>,
            }
        }
    }
}

/// Hands over `keys` as the results from byte `offset`, as far as `end`.
#[inline(always)]
fn deliver<S: Isa, O: Order<S>>(keys: Vector<S, O::Key>, sink: &mut Sink<'_>, offset: usize, end: usize) {
    let (keys, out) = match sink {
        Sink::Write(out) => (keys, out.slice(offset..end)),
        Sink::Merge(results) => {
            let earlier = Vector::load_partial(keys.isa, &results[offset..end]);
            (O::max(keys, O::key(earlier)), Output::new(&mut results[offset..end]))
        }
    };
    O::value(keys).store_partial(out);
}
