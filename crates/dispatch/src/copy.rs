//! Copying rows, by which every family reads strided tensors.

use narrowcast_kernels_copy::COPY_ROWS;
use narrowcast_types::{Matrices, Output};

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
}
