//! Copying rows, by which every family reads and writes strided tensors.

use narrowcast_kernels_copy::{COPY_ROWS, SCATTER_ROWS};
use narrowcast_types::{Matrices, Output, OutputRows, Rows};

use crate::{Backend, Fault, Traffic};

impl Backend {
    /// Copies the rows of all the matrices end to end, and so fills `dst`.
    #[inline]
    pub fn copy_rows<'o>(self, matrices: &Matrices<'_>, mut dst: Output<'o>, traffic: &Traffic<'o>) {
        match self.tier {
            _ if self.has(Fault::Copy) => dst.fill(0),
            Some(tier) => COPY_ROWS.get(tier)(matrices, dst, traffic),
            None => narrowcast_scalar::copy_rows(*matrices, dst),
        }
    }

    /// Copies each row to the same row of `dst`. They are as many and as wide, and not empty.
    #[inline]
    pub fn scatter_rows(self, rows: Rows<'_>, dst: OutputRows<'_>, traffic: &Traffic<'_>) {
        match self.tier {
            Some(tier) => SCATTER_ROWS.get(tier)(&rows.into(), dst, traffic.reads_ahead()),
            None => narrowcast_scalar::scatter_rows(rows, dst),
        }
    }
}
